"""The hidden modulefiles that take the place of names which were retired or renamed.

A module system unloads a module by reading its file again. Without one, a shell that had loaded
the name could not even `module purge`.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.model.names import module_names_collide
from envbuild.publish.default_markers import TCL_COOKIE, is_off_limits, lmod_rc_file, with_lines
from envbuild.publish.deployment import Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.edits import (
    ALL_VARIANTS_TREE,
    NAMED_TREES,
    SYSTEMS,
    Edit,
    Placement,
    read_text,
)
from envbuild.util.files import walk

KEPT_SECONDS = 90 * 24 * 3600
_MARK = "envbuild: a name that is gone\n"
_FIRST_LINE = {"lmod": f"-- {_MARK}", "tcl": f"#%Module\n# {_MARK}"}
_HIDE_IN_LUA = 'hide_version("NAME") -- ' + _MARK
_HIDE_IN_TCL = {
    "lmod": "hide-version NAME ;# " + _MARK,
    # module-hide a/1 would also hide a/1.2, in any tree. Modules has had it since 4.6.
    "tcl": "catch {set alike 0; foreach tree [split $::env(MODULEPATH) :]"
    " {incr alike [llength [glob -nocomplain -directory $tree NAME NAME.*]]};"
    " if {$alike < 2} {module-hide NAME}} ;# " + _MARK,
}


class TreePhases(NamedTuple):
    """Edits to the trees, in an order that lets every listed module load at any moment.

    Old tombstones are cleared, the trees get their `main` edits, the names that go are hidden, and
    then tombstones replace those.
    """

    clearing: list[Edit]
    main: list[Edit]
    hiding: list[Edit]
    tombstones: list[Edit]


def is_tombstone(file: Path) -> bool:
    with suppress(OSError):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as opened:
                return _MARK.encode() in opened.read(64)
    return False


def with_tombstones(root: Path, placements: Sequence[Placement], edits: list[Edit]) -> TreePhases:
    """Turn each removal of a name into a tombstone, and clear those that a new name needs gone."""
    phases = TreePhases([], list(edits), [], [])
    for folder, cause in _folders(root, placements).items():
        own = {_name(folder, e.path): e for e in edits if _is_modulefile(folder, e.path)}
        taken = [name for name, edit in own.items() if not edit.removes]
        old = {_name(folder, file): file for file in _tombstones(folder)}
        kept = []
        for name, file in old.items():
            is_old = time.time() - file.stat().st_mtime > KEPT_SECONDS
            if is_old or not _may_stand(root, folder, name, taken, edits):
                phases.clearing.append(cause.tree_edit(file))
            else:
                kept.append(name)
        new = [
            name
            for name, edit in own.items()
            if edit.removes and _may_stand(root, folder, name, taken, edits)
        ]
        if is_off_limits(_rc_file(folder)):  # Then nothing can be hidden.
            continue
        phases.clearing.extend(_hiding(folder, cause, kept))
        phases.hiding.extend(_hiding(folder, cause, [*kept, *new], always=True) if new else ())
        for name in new:
            phases.main.remove(own[name])
            phases.tombstones.append(_tombstone(root, folder, name, own[name], placements))
    return phases


def _folders(root: Path, placements: Sequence[Placement]) -> dict[Path, Placement]:
    """Map each directory that users put on their module path to a placement that it serves."""
    return {
        root / tree / system: placement
        for placement in placements
        for tree in (
            ALL_VARIANTS_TREE,
            *(f"{name}/{placement.stack.target.label}" for name in NAMED_TREES.values()),
        )
        for system in SYSTEMS
    }


def _rc_file(folder: Path) -> Path:
    return lmod_rc_file(folder) if folder.name == "lmod" else folder / ".modulerc"


def _is_modulefile(folder: Path, path: Path) -> bool:
    return path.is_relative_to(folder) and not path.name.startswith(".")


def _name(folder: Path, file: Path) -> str:
    return str(file.relative_to(folder)).removesuffix(SYSTEMS[folder.name])


def _tombstones(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        files = (Path(e.path) for _, e in walk(folder) if e.is_file(follow_symlinks=False))
        return [file for file in files if not file.name.startswith(".") and is_tombstone(file)]
    return []


def _may_stand(root: Path, folder: Path, name: str, taken: list[str], edits: list[Edit]) -> bool:
    """Whether a name may have a tombstone.

    It may not if a new name collides with it, or if it was staged and is published, since testers
    have both trees and the tombstone would hide the published module.
    """
    if any(module_names_collide(name, other) for other in taken):
        return False
    tree, *rest = folder.relative_to(root).parts
    if tree != NAMED_TREES[Slot.STAGED]:
        return True
    published = root.joinpath(NAMED_TREES[Slot.CURRENT], *rest, name + SYSTEMS[folder.name])
    edit = next((edit for edit in edits if edit.path == published), None)
    return edit.removes if edit else not os.path.islink(published)


def _hiding(
    folder: Path, cause: Placement, names: list[str], *, always: bool = False
) -> Iterator[Edit]:
    """Yield the edit that hides just these names. The site's own lines in the file stay."""
    file = _rc_file(folder)
    is_lua = file.suffix == ".lua"
    start, hide = ("", _HIDE_IN_LUA) if is_lua else (TCL_COOKIE, _HIDE_IN_TCL[folder.name])
    old = read_text(file) or start
    theirs = "".join(line for line in old.splitlines(True) if not line.endswith(_MARK))
    lines = [hide.replace("NAME", name) for name in sorted(names)]
    text = with_lines(theirs, lines) if lines else theirs
    if always or text != old:
        yield cause.tree_edit(file, text=None if text == start else text)


def _tombstone(
    root: Path, folder: Path, name: str, removal: Edit, placements: Sequence[Placement]
) -> Edit:
    """Turn the removal of a name into the edit that writes its tombstone."""
    from envbuild.activation.modulefiles import render_tombstone

    placement = next(
        placement for placement in placements if placement.deployment.path == removal.owner
    )
    tree = folder.relative_to(root).parts[0]
    slot = Slot.STAGED if tree == NAMED_TREES[Slot.STAGED] else Slot.CURRENT
    # Unloading must leave the family that loading joined.
    stack = recorded_stack(placement.deployment, slot) or placement.stack
    texts = render_tombstone(
        stack, placement.deployment.variant, name, has_family=tree != ALL_VARIANTS_TREE
    )
    return removal._replace(text=_FIRST_LINE[folder.name] + texts[folder.name])
