"""A CycloneDX bill of materials."""

from envbuild.export.format import Export, Format
from envbuild.export.sbom import sbom_text


def _render(export: Export) -> str:
    return sbom_text(export.stored, export.lock)


FORMAT = Format(_render)
