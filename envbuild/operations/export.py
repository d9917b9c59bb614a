"""`envbuild export`: the lock in another tool's format."""

from pathlib import Path
from typing import NamedTuple

from envbuild.export.format import Export
from envbuild.export.formats import load_format
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import with_resolved_urls
from envbuild.lock.stored import StoredLock
from envbuild.outputs import output_file
from envbuild.util.files import write_file


class Exported(NamedTuple):
    format: str
    path: str | None
    text: str


def export(fetcher: Fetcher, stored: StoredLock, format: str, output: Path | None) -> Exported:
    declared = load_format(format)
    file = output_file(output, stored) if output else None
    lock = with_resolved_urls(fetcher, stored.lock)
    text = declared.render(Export(stored, lock, fetcher, output))
    if file:
        write_file(file, text)
    return Exported(format, str(output) if output else None, text)
