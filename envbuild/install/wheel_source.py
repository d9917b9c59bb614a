"""Reading a wheel as leniently as pip does, and giving its scripts their interpreter."""

import csv
import io
import re
import shlex
import stat
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import Distribution, EntryPoint
from typing import Any, BinaryIO, cast

from installer.sources import WheelContentElement, WheelFile

from envbuild.model.requirements import canonical_name

_LONGEST_SHEBANG = 127  # Before Linux 5.1.
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")


class _EntryPoints(Distribution):
    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str:
        return self._text

    def locate_file(self, path: Any) -> Any:
        return path


class LenientWheel(WheelFile):
    """The archive says what is installed, whatever RECORD lists and the file name claims."""

    python = "python"

    @cached_property
    def dist_info_dir(self) -> str:
        tops = {name.partition("/")[0] for name in self._zipfile.namelist()}
        found = [name for name in tops if name.endswith(".dist-info")]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} .dist-info directories, not one")
        if not canonical_name(found[0]).startswith(canonical_name(self.distribution)):
            raise ValueError(f"{found[0]} is another distribution's")
        return found[0]

    @cached_property
    def _scripts(self) -> dict[str, EntryPoint]:
        name = "entry_points.txt"
        text = super().read_dist_info(name) if name in self.dist_info_filenames else ""
        return {p.name: p for p in _EntryPoints(text).entry_points if p.group in _SCRIPT_GROUPS}

    def read_dist_info(self, filename: str) -> str:
        if filename != "entry_points.txt":
            return super().read_dist_info(filename)
        if broken := [name for name, point in self._scripts.items() if ":" not in point.value]:
            raise ValueError(f"the entry point '{broken[0]}' names no function")
        lines = (f"{name} = {p.module}:{p.attr}" for name, p in self._scripts.items())
        return "\n".join(["[console_scripts]", *lines])

    @property
    def has_sound_record(self) -> bool:
        if "RECORD" not in self.dist_info_filenames:
            return False
        text = self._zipfile.read(f"{self.dist_info_dir}/RECORD").decode(errors="replace")
        try:
            return all(len(row) in (0, 3) for row in csv.reader(text.splitlines()))
        except csv.Error:
            return False

    def get_contents(self) -> Iterator[WheelContentElement]:
        for member in self._zipfile.infolist():
            top, _, rest = member.filename.partition("/")
            is_data = top.endswith(".data") and bool(rest)
            is_script = is_data and rest.startswith("scripts/")
            wrapped = re.sub(r"(?i)(\.exe|-script\.py|\.pya)$", "", rest.removeprefix("scripts/"))
            if member.is_dir() or (is_script and wrapped in self._scripts):
                continue
            mode = member.external_attr >> 16
            path = f"{self.data_dir}/{rest}" if is_data else member.filename
            with self._zipfile.open(member) as opened:
                stream = cast(BinaryIO, opened)
                if is_script and cast(io.BufferedReader, opened).peek(8).startswith(b"#!python"):
                    stream = io.BytesIO(_with_interpreter(opened.read(), self.python))
                yield (path, "", ""), stream, is_script or bool(stat.S_ISREG(mode) and mode & 0o111)


def _with_interpreter(script: bytes, python: str) -> bytes:
    body, shebang = script.partition(b"\n")[2], f"#!{python}\n".encode()
    if len(shebang) <= _LONGEST_SHEBANG and not re.search(r"\s", python):
        return shebang + body
    # After a form feed, `#` starts a comment for Python and not for sh. The usual string in its
    # place would hide the script's docstring, and break `from __future__`.
    launch = f'\f# 2>/dev/null; exec {shlex.quote(python)} "$0" "$@"\n'.encode()
    first, newline, rest = body.partition(b"\n")
    if re.match(rb"#.*coding[:=]", first):  # It counts in the first two lines only.
        return b"#!/bin/sh\n" + first + newline + launch + rest
    return b"#!/bin/sh\n" + launch + body
