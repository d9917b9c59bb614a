"""`envbuild export`: the lock in another tool's format."""

from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, abridge, suggest
from envbuild.export.conda_files import environment_text, explicit_text
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import with_resolved_urls
from envbuild.lock import condalock
from envbuild.lock.stored import StoredLock
from envbuild.outputs import output_file
from envbuild.util.files import write_file

FORMATS = ("explicit", "environment", "conda-lock", "cyclonedx")


class Exported(NamedTuple):
    format: str
    path: str | None
    text: str


def export(fetcher: Fetcher, stored: StoredLock, format: str, output: Path | None) -> Exported:
    if format not in FORMATS:
        raise BadInput(f"unknown export format '{format}'", hint=suggest(format, FORMATS))
    file = output_file(output, stored) if output else None
    text = _render(fetcher, stored, format)
    if output and file:
        write_file(file, text)
        if format == "conda-lock" and not output.name.endswith(("-lock.yml", "-lock.yaml")):
            fetcher.reporter.warning("micromamba reads a lock only if its name ends in -lock.yml")
    return Exported(format, str(output) if output else None, text)


def _render(fetcher: Fetcher, stored: StoredLock, format: str) -> str:
    lock = with_resolved_urls(fetcher, stored.lock)
    if format == "conda-lock":
        return condalock.render(lock)
    if format == "environment":
        return environment_text(lock, fetcher.channels.pypi_index)
    if format == "explicit":
        if lock.pip:
            fetcher.reporter.warning(
                f"conda installs no pip packages from an explicit file: {abridge(sorted(lock.pip))}"
                " are listed as comments, for `pip install --no-deps`"
            )
        return explicit_text(lock)
    from envbuild.export.sbom import sbom_text  # Its library takes a while to import.

    return sbom_text(stored, lock)
