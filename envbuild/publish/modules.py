"""The `modulefiles` tree, which names each environment by its recipe and variant."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.edits import Edit, read_text
from envbuild.publish.entries import SYSTEMS, Entry, modulefile

MODULE_TREE = "modulefiles"
_IN_GENERATION = {"lmod": "module.lua", "tcl": "module.tcl"}
_CHOICES = r"(-py[\d.]+)?-(cpu|cuda[\d.]+)"


def variant_links(root: Path, entry: Entry) -> Iterator[Edit]:
    """They lead through `current`, so one swap publishes the modulefiles too."""
    deployment = entry.deployment
    is_reworded = _is_reworded(entry)
    for system, suffix in SYSTEMS.items():
        source = deployment.link / STATE_DIRECTORY / _IN_GENERATION[system]
        if is_reworded:
            source = modulefile(deployment, entry.slot, system)
        path = root / MODULE_TREE / system / f"{deployment.name}{suffix}"
        yield entry.tree_edit(path, to=source if entry.generation else None)


def variant_defaults(root: Path, entry: Entry) -> Iterator[Edit]:
    """All targets share this tree. An entry that yields leaves another target's default."""
    from envbuild.activation.modulefiles import default_markers

    recipe, variant = entry.deployment.recipe, entry.deployment.variant
    target = re.sub(f"{_CHOICES}$", "", variant)
    same_target = rf'[/" {{]{re.escape(target)}{_CHOICES}["}}\n]'
    for name, text in default_markers(recipe, variant).items():
        marker = root / MODULE_TREE / name
        old = read_text(marker)
        if entry.generation is None:
            if old == text:
                yield entry.tree_edit(marker)
        elif entry.stack.is_default and (
            old is None or not entry.yields_default or re.search(same_target, old)
        ):
            yield entry.tree_edit(marker, text=text)


def _is_reworded(entry: Entry) -> bool:
    """Whether the generation's own modulefile no longer tells users all that they should hear."""
    with suppress(BadInput):  # A generation that is yet to be built has the words of its lock.
        if entry.generation:
            built, stack = Prefix(entry.generation).stored_lock.stack, entry.stack
            is_ending = bool(built.end_of_life or stack.end_of_life)
            return is_ending or built.description != stack.description
    return False
