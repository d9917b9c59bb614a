"""`envbuild export`: the lock in another tool's format."""

from pathlib import Path
from typing import NamedTuple

from envbuild.export.formats import Export, find_format
from envbuild.fetch.packages import with_resolved_urls
from envbuild.image.sif import Sif
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.outputs import output_file, writing_to
from envbuild.util.files import write_file


class Exported(NamedTuple):
    """The result of `export`. `path` is None where the text was not written to a file."""

    format: str
    path: str | None
    text: str


def export(
    context: Context, source: StoredLock | Sif, format: str, output: Path | None
) -> Exported:
    """Render a lock, or the lock in a SIF file, and write it to `output` if that is given."""
    render, fetcher = find_format(format), context.fetcher
    if isinstance(source, Sif):
        stored, facts, inputs = source.stored_lock, source.facts, [source.path]
    else:
        stored, facts, inputs = source, None, []
    file = output_file(output, stored, context.files, inputs) if output else None
    lock = with_resolved_urls(fetcher, stored.lock)
    text = render(Export(stored, lock, fetcher, output, facts))
    if file:
        with writing_to(file):
            write_file(file, text)
    return Exported(format, str(output) if output else None, text)
