"""The `modulefiles` tree, which names each environment by its recipe and variant."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.model.stack import parse_variant_name
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.default_markers import markers
from envbuild.publish.edits import Edit
from envbuild.publish.entries import MODULE_TREE, SYSTEMS, Entry, modulefile

_IN_GENERATION = {"lmod": "module.lua", "tcl": "module.tcl"}


def variant_links(root: Path, entry: Entry) -> Iterator[Edit]:
    """They lead through `current`, so one swap publishes the modulefiles too."""
    deployment = entry.deployment
    is_reworded = _is_reworded(entry)
    for system, suffix in SYSTEMS.items():
        source = deployment.link / STATE_DIRECTORY / _IN_GENERATION[system]
        if is_reworded:
            source = modulefile(deployment, entry.slot, system)
        path = root / MODULE_TREE / system / f"{deployment.name}{suffix}"
        if entry.generation or path.is_symlink():
            yield entry.tree_edit(path, to=source if entry.generation else None)


def variant_defaults(root: Path, entry: Entry) -> Iterator[Edit]:
    """All targets share this tree. An entry that yields leaves another target's default."""
    variant, label = entry.deployment.variant, entry.stack.target.label
    for marker in markers(root / MODULE_TREE, entry.deployment.recipe):
        old = marker.version
        if entry.generation is None:
            if old == variant:
                yield from marker.edits(entry, None)
        elif entry.stack.is_default and (
            old is None or not entry.yields_default or parse_variant_name(old, label)
        ):
            yield from marker.edits(entry, variant)


def _is_reworded(entry: Entry) -> bool:
    """Whether the generation's own modulefile no longer tells users all that they should hear."""
    with suppress(BadInput):  # A generation that is yet to be built has the words of its lock.
        if entry.generation:
            built, stack = Prefix(entry.generation).stored_lock.stack, entry.stack
            is_ending = bool(built.end_of_life or stack.end_of_life)
            return is_ending or built.description != stack.description
    return False
