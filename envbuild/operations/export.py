"""`envbuild export`: the lock in another tool's format."""

from pathlib import Path
from typing import NamedTuple

from envbuild.export.format import Export
from envbuild.export.formats import load_format
from envbuild.fetch.packages import with_resolved_urls
from envbuild.image.sif import Sif
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.outputs import output_file, writing_to
from envbuild.util.files import write_file


class Exported(NamedTuple):
    format: str
    path: str | None
    text: str


def export(
    context: Context, source: StoredLock | Sif, format: str, output: Path | None
) -> Exported:
    declared, fetcher = load_format(format), context.fetcher
    if isinstance(source, Sif):
        stored, facts, inputs = source.stored_lock, source.facts, [source.path]
    else:
        stored, facts, inputs = source, None, []
    file = output_file(output, stored, context.files, inputs) if output else None
    lock = with_resolved_urls(fetcher, stored.lock)
    text = declared.render(Export(stored, lock, fetcher, output, facts))
    if file:
        with writing_to(file):
            write_file(file, text)
    return Exported(format, str(output) if output else None, text)
