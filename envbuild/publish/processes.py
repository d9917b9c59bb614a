"""The processes of this host, and the paths that they use."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    """`mentions` joins its command line, variables, mapped and open files and directory.

    Of another user's process, only root may see more than the command line.
    """

    pid: int
    uid: int
    name: str
    mentions: bytes
    is_opaque: bool

    def uses(self, directory: Path) -> bool:
        paths = {os.fsencode(path) for path in (directory, os.path.realpath(directory))}
        return any(re.search(re.escape(path) + rb"(?![\w.-])", self.mentions) for path in paths)


def running_processes() -> list[Process]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or /proc hides it.
            found.append(_process(folder))
    return found


def _process(folder: Path) -> Process:
    uid, name = folder.stat().st_uid, (folder / "comm").read_text(errors="replace").strip()
    parts, is_opaque = [(folder / "cmdline").read_bytes()], False
    try:
        parts += [(folder / file).read_bytes() for file in ("environ", "maps")]
        for link in ("cwd", *(f"fd/{number}" for number in os.listdir(folder / "fd"))):
            with suppress(OSError):
                parts.append(os.readlink(os.fsencode(folder / link)))
    except PermissionError:
        is_opaque = True
    name = name if name.isprintable() else "?"
    return Process(int(folder.name), uid, name, b"\0".join(parts), is_opaque)
