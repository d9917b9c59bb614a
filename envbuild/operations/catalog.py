"""`envbuild catalog`: writing the pages that tell users what is published."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.catalog.pages import SUFFIXES, StackPage, render_pages
from envbuild.errors import BadInput, abridge, suggest
from envbuild.lock.diff import Change, changes
from envbuild.operations.context import Context
from envbuild.outputs import check_outside_environments, writing_to
from envbuild.publish.published import Publication, publications
from envbuild.slurm.batch import mpi_plugin
from envbuild.slurm.resources import Resources, directives
from envbuild.util.files import hash_file, json_text, read_cached_json, stays_inside, write_file

FORMAT = 1
# Lists the pages that were written, with their hashes, so that no other file is ever replaced.
_MANIFEST = ".envbuild-catalog.json"


class Catalog(NamedTuple):
    """A catalogue that was written, and its number of `stacks`."""

    directory: str
    format: str
    index_file: str
    stacks: int


def catalog(context: Context, output: Path, format: str, title: str | None) -> Catalog:
    """Write an index, and a page for each published stack, into `output`."""
    if format not in SUFFIXES:
        raise BadInput(f"unknown catalogue format '{format}'", hint=suggest(format, SUFFIXES))
    if not context.root.is_dir():
        raise BadInput(f"there is no root {context.root}", hint="name it with --root")
    pages = [_page(publication) for publication in publications(context.root, context.reporter)]
    _write(output, render_pages(pages, format, title or "Software stacks"))
    return Catalog(str(output), format, str(output / f"index.{SUFFIXES[format]}"), len(pages))


def _page(publication: Publication) -> StackPage:
    stack, stored = publication.stack, publication.stored_lock
    resources = Resources(gpus_per_node=1 if stack.accelerator.is_gpu else None, time="1:00:00")
    plugin, since = mpi_plugin(stored.lock), publication.since
    program = "python train.py" if "python" in stored.lock.conda else "./program"
    return StackPage(
        stack=stack,
        variant=str(stored.variant),
        lock=stored.lock,
        module=publication.module,
        module_tree=str(publication.module_tree),
        activate=str(publication.deployment.link / "activate.sh"),
        job_directives=directives(resources, stack.target.slurm),
        job_command=f"srun --mpi={plugin} {program}" if plugin else f"srun {program}",
        published=time.strftime("%Y-%m-%d", time.gmtime(since)) if since else None,
        changes=_last_changes(publication),
    )


def _last_changes(publication: Publication) -> list[Change] | None:
    """Return the package changes of the last update, if there was one.

    Settings and channel addresses are not shown to users.
    """
    with suppress(BadInput):
        if publication.previous:
            found = changes(publication.previous.stored_lock.lock, publication.stored_lock.lock)
            return [c for c in found if c.manager in ("conda", "pip") and c.kind != "moved"]
    return None


def _write(output: Path, texts: dict[str, str]) -> None:
    """Write the pages, and remove those of earlier runs that are no longer needed.

    The directory may hold a site's own docs, so other files and edited pages are never touched.
    """
    check_outside_environments(output)
    if output.exists() and not output.is_dir():
        raise BadInput(f"{output} is not a directory")
    listed = read_cached_json(output / _MANIFEST).get("pages", {})
    present = [
        path for path in {*listed, *texts} if stays_inside(path) and (output / path).exists()
    ]
    ours = {path for path in present if hash_file(output / path) in listed.get(path, ())}
    if theirs := sorted((texts.keys() & present) - ours):
        raise BadInput(
            f"{output} holds edited pages, or pages of your own: {abridge(theirs)}",
            hint="move them away, or give -o another directory",
        )
    new = {path: [hashlib.sha256(text.encode()).hexdigest()] for path, text in texts.items()}
    # Both hashes count while the pages are replaced, so that a run that is killed can be repeated.
    both = {path: [*listed.get(path, ()), *new.get(path, ())] for path in {*ours, *new}}
    with writing_to(output):
        write_file(output / _MANIFEST, json_text({"format": FORMAT, "pages": both}))
        for path, text in texts.items():
            write_file(output / path, text)
        for path in ours - texts.keys():
            (output / path).unlink()
        write_file(output / _MANIFEST, json_text({"format": FORMAT, "pages": new}))
