"""Default markers: the line that tells a module system which version `module load NAME` gives.

The site may keep its own settings in the same file, so envbuild tags its line and edits only that.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.model.stack import Stack
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.edits import (
    ALL_VARIANTS_TREE,
    NAMED_TREES,
    SYSTEMS,
    Edit,
    Placement,
    read_link,
    read_text,
)

TCL_COOKIE = "#%Module\n"


class _Syntax(NamedTuple):
    """How one kind of file names a default. `sets_a_default` matches anyone's line that does.

    `line` takes the folder and the version, which hold nothing that either language escapes.
    """

    start: str
    line: str
    tag: str
    sets_a_default: str


_TCL_TAG = " ;# set by envbuild"
_TCL_DEFAULT = r"^(?!\s*#).*(ModulesVersion|module-version\b.*\bdefault\b)"
# By the file's name, in Lmod's order of preference.
_SYNTAX = {
    ".modulerc.lua": _Syntax(
        "",
        'module_version("{folder}/{version}", "default")',
        " -- set by envbuild",
        r"""^(?!\s*--).*module_version\b.*["']default["']""",
    ),
    ".modulerc": _Syntax(
        TCL_COOKIE, "module-version {folder}/{version} default", _TCL_TAG, _TCL_DEFAULT
    ),
    ".version": _Syntax(TCL_COOKIE, 'set ModulesVersion "{version}"', _TCL_TAG, _TCL_DEFAULT),
}


def lmod_rc_file(folder: Path) -> Path:
    """Return the file of settings that Lmod reads in a folder.

    It reads only one, so a new file could hide the site's.
    """
    files = [folder / name for name in _SYNTAX]
    return next(filter(os.path.lexists, files), files[0])


def is_off_limits(file: Path) -> bool:
    """Whether a site's file cannot take a line of ours: it lies elsewhere, or cannot be read."""
    return os.path.islink(file) or (os.path.exists(file) and read_text(file) is None)


class DefaultMarker:
    """The file that names the default in a folder of versions, for one module system.

    `version` is what envbuild's line names, if there is one. The other lines are the site's.
    """

    def __init__(self, tree: Path, system: str, folder: str) -> None:
        place, is_lmod = tree / system / folder, system == "lmod"
        self.path = lmod_rc_file(place) if is_lmod else place / ".version"
        self._syntax, self._folder = _SYNTAX[self.path.name], folder
        self._text = self._sites_text = read_text(self.path) or ""
        # Environment Modules reads both files.
        self._beside = "" if is_lmod else read_text(place / ".modulerc") or ""
        self.version: str | None = None
        parts = self._syntax.line.format(folder=folder, version="\0").split("\0")
        line = r"([\w.+-]+)".join(map(re.escape, parts))
        found = re.search(rf"^{line}{re.escape(self._syntax.tag)}\n", self._text, re.M)
        # Earlier releases wrote the whole file, with no tag, and for Lmod only in Lua.
        whole = re.fullmatch(rf"{line}\n", self._text.removeprefix(self._syntax.start))
        if whole and is_lmod == (self.path.suffix == ".lua"):
            found = whole if _was_our_default(tree, place / (whole[1] + SYSTEMS[system])) else None
        if found and not os.path.islink(self.path):
            self.version, self._sites_text = found[1], self._text.replace(found[0], "", 1)

    @property
    def is_the_sites(self) -> bool:
        """Whether the site has chosen a default itself, or may have."""
        return bool(self._sites_lines()) or is_off_limits(self.path)

    @property
    def sites_file(self) -> Path:
        """The file in which the site has chosen a default."""
        is_beside = re.search(_TCL_DEFAULT, self._beside, re.M)
        return self.path.with_name(".modulerc") if is_beside else self.path

    def contradicts(self, version: str) -> bool:
        """Whether the site's own choice keeps `version` from being the default."""
        names_it = re.compile(rf"(?<![\w.+-]){re.escape(version)}(?![\w.+-])")
        return self.is_the_sites and not any(map(names_it.search, self._sites_lines()))

    def _sites_lines(self) -> list[str]:
        """Return the site's own lines that set a default."""
        lines = [*self._sites_text.splitlines(), *self._beside.splitlines()]
        return [line for line in lines if re.search(self._syntax.sets_a_default, line)]

    def edits(self, cause: Placement, version: str | None) -> Iterator[Edit]:
        """Yield the edit that makes `version` the default, or none. The site's choice stands."""
        rest = self._sites_text
        if version is None or self.is_the_sites:
            if self.version:
                is_empty = rest == self._syntax.start
                yield cause.tree_edit(self.path, text=None if is_empty else rest)
        elif version != self.version:
            line = self._syntax.line.format(folder=self._folder, version=version)
            line += f"{self._syntax.tag}\n"
            yield cause.tree_edit(self.path, text=with_lines(rest or self._syntax.start, [line]))
        else:  # An edit that changes nothing, so that another placement's removal yields to it.
            yield cause.tree_edit(self.path, text=self._text)


def _was_our_default(tree: Path, module: Path) -> bool:
    """Whether envbuild would have marked this module. A site writes the very same line by hand."""
    link = read_link(module)
    if link is None or tree.name == ALL_VARIANTS_TREE:
        return link is not None
    deployment = Deployment(Path(os.path.normpath(module.parent / link)).parent)
    slot = Slot.STAGED if tree.parent.name == NAMED_TREES[Slot.STAGED] else Slot.CURRENT
    stack = recorded_stack(deployment, slot)
    return stack is not None and claims_default(stack)


def claims_default(stack: Stack) -> bool:
    """Whether a stack wants its module to be the default among those of the same name."""
    return stack.module.default or (stack.module.name is None and stack.is_default)


def markers(tree: Path, folder: str) -> list[DefaultMarker]:
    """Return a folder's marker for each module system."""
    return [DefaultMarker(tree, system, folder) for system in SYSTEMS]


def with_lines(text: str, lines: list[str]) -> str:
    """Append whole lines to a text, whose own last line may lack its end."""
    return text + "\n" * (bool(text) and not text.endswith("\n")) + "".join(lines)
