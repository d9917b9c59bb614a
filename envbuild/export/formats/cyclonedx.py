"""A CycloneDX bill of materials."""

import os

from envbuild.export.format import Export, Format
from envbuild.export.sbom import sbom_text
from envbuild.export.sbom_facts import ImageFacts, shipped_distributions
from envbuild.model.image import ARCHIVE_TRANSPORTS, is_path_of_base


def _render(export: Export) -> str:
    facts = export.image or ImageFacts(
        shipped_distributions(export.fetcher, export.stored.lock), _declared_base(export)
    )
    return sbom_text(export.stored, export.lock, facts)


def _declared_base(export: Export) -> str | None:
    """As an image that is built from this lock would name it."""
    if not (base := export.stored.stack.image.base):
        return None
    transport, _, rest = base.partition(":")
    if rest.startswith("//"):
        return rest[2:]
    if transport in ARCHIVE_TRANSPORTS:
        return os.path.basename(rest)
    return os.path.basename(base) if is_path_of_base(base) else base


FORMAT = Format(_render)
