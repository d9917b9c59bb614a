"""The line that makes a version its module's default, in a file that the site may write too."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.publish.edits import Edit, read_text
from envbuild.publish.entries import SYSTEMS, Entry

TCL_COOKIE = "#%Module\n"


class _Syntax(NamedTuple):
    """`line` takes the folder and the version, which hold nothing that either language escapes."""

    file: str
    start: str
    line: str
    tag: str
    sets_a_default: str


_SYNTAX = {
    "lmod": _Syntax(
        ".modulerc.lua",
        "",
        'module_version("{folder}/{version}", "default")',
        " -- set by envbuild",
        r"""^(?!\s*--).*module_version\b.*["']default["']""",
    ),
    "tcl": _Syntax(
        ".version",
        TCL_COOKIE,
        'set ModulesVersion "{version}"',
        " ;# set by envbuild",
        r"^(?!\s*#).*(ModulesVersion|module-version\b.*\bdefault\b)",
    ),
}


class Marker:
    """One module system's file in a folder of versions. Only one line in it is envbuild's.

    `version` is what that line names.
    """

    def __init__(self, tree: Path, system: str, folder: str) -> None:
        self._syntax, self._folder = _SYNTAX[system], folder
        self.path = tree / system / folder / self._syntax.file
        self._text = self._rest = read_text(self.path) or ""
        self.version: str | None = None
        parts = self._syntax.line.format(folder=folder, version="\0").split("\0")
        line = r"([\w.+-]+)".join(map(re.escape, parts))
        found = re.search(rf"^{line}{re.escape(self._syntax.tag)}\n", self._text, re.M)
        # Earlier releases wrote the whole file, with no tag.
        whole = re.fullmatch(rf"{line}\n", self._text.removeprefix(self._syntax.start))
        if whole and not _is_a_sites_module(self.path.with_name(whole[1] + SYSTEMS[system])):
            found = whole
        if found and not self.path.is_symlink():
            self.version, self._rest = found[1], self._text.replace(found[0], "", 1)

    @property
    def is_the_sites(self) -> bool:
        """Whether the site has chosen a default itself, or links the file from elsewhere."""
        return bool(self._sites_lines()) or os.path.islink(self.path)

    def contradicts(self, version: str) -> bool:
        """Whether the site's own choice keeps `version` from being the default."""
        names_it = re.compile(rf"(?<![\w.+-]){re.escape(version)}(?![\w.+-])")
        return self.is_the_sites and not any(map(names_it.search, self._sites_lines()))

    def _sites_lines(self) -> list[str]:
        lines = self._rest.splitlines()
        return [line for line in lines if re.search(self._syntax.sets_a_default, line)]

    def edits(self, cause: Entry, version: str | None) -> Iterator[Edit]:
        """Make `version` the default, or with None no version. The site's choice stands."""
        rest = self._rest
        if version is None or self.is_the_sites:
            if self.version:
                is_empty = rest == self._syntax.start
                yield cause.tree_edit(self.path, text=None if is_empty else rest)
        elif version != self.version:
            line = self._syntax.line.format(folder=self._folder, version=version)
            line += f"{self._syntax.tag}\n"
            yield cause.tree_edit(self.path, text=with_lines(rest or self._syntax.start, [line]))
        else:  # It takes part all the same, so that another entry's removal yields to it.
            yield cause.tree_edit(self.path, text=self._text)


def _is_a_sites_module(file: Path) -> bool:
    return os.path.isfile(file) and not file.is_symlink()


def markers(tree: Path, folder: str) -> list[Marker]:
    return [Marker(tree, system, folder) for system in SYSTEMS]


def with_lines(text: str, lines: list[str]) -> str:
    """Append whole lines to a text, whose own last line may lack its end."""
    return text + "\n" * (bool(text) and not text.endswith("\n")) + "".join(lines)
