"""`envbuild import`: another tool's file becomes a recipe in the workspace."""

import re
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from envbuild.config.channels import load_channels
from envbuild.config.recipe_book import read_recipe
from envbuild.config.workspace import bundled_directory
from envbuild.errors import BadInput, DownloadFailed, Place
from envbuild.importers import tidying, wmlce
from envbuild.importers.availability import Index, Offer
from envbuild.importers.channel_names import name_channels, report_channels
from envbuild.importers.draft import Draft, Note, render
from envbuild.importers.port import port
from envbuild.importers.reading import read_draft
from envbuild.importers.to_opence import propose_opence
from envbuild.knowledge.platforms import SUBDIRS, parse_arch
from envbuild.model.keys import Origin
from envbuild.operations.context import Context
from envbuild.util import nodes
from envbuild.util.files import safe_name, write_file
from envbuild.util.text import CONFIG_LIMIT

# A file of such a name is told apart by its directory.
_COMMON_NAMES = ("environment", "requirements", "conda-lock", "pyproject", "meta", "spec-file")


class Imported(NamedTuple):
    recipe: str
    path: str
    format: str
    notes: list[Note]


def import_file(
    context: Context,
    file: Path,
    *,
    name: str | None = None,
    port_to: str | None = None,
    force: bool = False,
) -> Imported:
    """Write the recipe. Only `port_to` reads channels, and only those in channels.yaml."""
    arch = None if port_to is None else parse_arch(port_to)
    draft = read_draft(context.files.path(file), context.files.directory)
    name = _default_name(draft) if name is None else safe_name(name, "recipe")
    _refine(context, draft, arch)
    path = _write(context, draft, name, force)
    return Imported(name, str(path), draft.format, draft.notes)


def _refine(context: Context, draft: Draft, arch: str | None) -> None:
    name_channels(
        draft, context.files.channels, load_channels([bundled_directory() / "channels.yaml"])
    )
    draft.origin = tidying.find_origin(draft)
    tidying.drop_other_systems(draft)
    tidying.replace_dead_names(draft)
    if arch:
        port(
            draft, arch, context.files.channels, cache(partial(_open_index, context, SUBDIRS[arch]))
        )
    else:
        tidying.settle_builds(draft)
        if wmlce.is_wmlce(draft):
            propose_opence(draft)
            if not tidying.find_cuda(draft) and (cuda := wmlce.cuda_of(draft)):
                draft.cuda = [cuda]
                draft.note("WML CE", "key", f'cuda: "{cuda}", which its packages are built for')
    if not draft.opence:
        tidying.infer_keys(draft)
    tidying.report_overlaps(draft)
    report_channels(draft, context.files.channels)


def _open_index(context: Context, subdir: str, reference: str) -> Index | str:
    from envbuild.solve.conda.pool import Indexes

    if reference.partition("/")[0] not in context.files.channels.entries:
        return "channels.yaml does not name it"
    try:
        pool = Indexes(context.fetcher).pool([context.files.channels.resolve(reference)], subdir)
    except (DownloadFailed, BadInput) as error:
        return " ".join(error.message.split())
    if not pool.present:
        return f"it has no index for {subdir}"

    @cache
    def offers(name: str) -> list[Offer]:
        return [Offer(str(record.version), tuple(record.depends)) for record in pool.records(name)]

    return offers


def _default_name(draft: Draft) -> str:
    stem = draft.file.stem.removesuffix(".conda-lock")
    folder = draft.file.parent.name if stem.lower() in _COMMON_NAMES else ""
    for candidate in (draft.name, folder, stem):
        if name := re.sub(r"[^A-Za-z0-9_.+-]+", "-", candidate).strip("-.+")[:128]:
            return name
    return "imported"


def _write(context: Context, draft: Draft, name: str, force: bool) -> Path:
    folder = context.files.directory / "recipes"
    paths = [folder / f"{name}.yaml", folder / f"{name}.yml"]
    path = next((path for path in paths if path.exists()), paths[0])
    text = render(draft)
    if len(text.encode()) > CONFIG_LIMIT:
        raise BadInput("it lists more than a recipe can hold", place=draft.place())
    try:
        read_recipe(nodes.parse(text, str(path)), Origin(folder, context.files.directory))
    except BadInput as error:
        message = f"it gives no valid recipe: {error.message}"
        raise BadInput(message, place=draft.place(), hint=error.hint) from None
    if not path.exists():
        if context.files.recipes.has(name):
            draft.note(name, "note", "here this replaces the bundled recipe of that name")
    elif path.samefile(draft.file):
        raise BadInput(
            "the recipe would replace the file itself", place=draft.place(), hint="give --name"
        )
    elif path.is_file() and path.read_bytes() == text.encode():
        return path
    elif not force:
        raise BadInput(
            f"the recipe '{name}' already exists, with other content",
            place=Place(str(path)),
            hint="give another --name, or --force to replace it",
        )
    write_file(path, text)
    return path
