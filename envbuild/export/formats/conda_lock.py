"""conda-lock's own file, with no placeholder left in it."""

from envbuild.export.format import Export, Format
from envbuild.lock import condalock


def _render(export: Export) -> str:
    if export.output and not export.output.name.endswith(("-lock.yml", "-lock.yaml")):
        export.fetcher.reporter.warning(
            "micromamba reads a lock only if its name ends in -lock.yml"
        )
    return condalock.render(export.lock)


FORMAT = Format(_render)
