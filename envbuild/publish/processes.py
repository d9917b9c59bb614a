"""The processes of this host, and the paths that they use."""

import os
import re
import time
from collections.abc import Sequence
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
    # Its start time and command line, which tell it from a later holder of its id.
    identity: bytes

    def uses(self, directory: Path) -> bool:
        paths = {os.fsencode(path) for path in (directory, os.path.realpath(directory))}
        return any(re.search(re.escape(path) + rb"(?![\w.-])", self.mentions) for path in paths)


def running_processes(known: Sequence[Process] = ()) -> list[Process]:
    """Return this host's processes. Those that are `known` are not read again."""
    earlier, found = {(process.pid, process.identity): process for process in known}, []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or /proc hides it.
            identity = _start_ticks(folder) + b"\0" + (folder / "cmdline").read_bytes()
            found.append(earlier.get((int(folder.name), identity)) or _process(folder, identity))
    return found


def owner_and_start(pid: int) -> tuple[int, float]:
    """Return a process's user and the Unix time of its start. Raises `OSError` if it has ended."""
    folder = Path(f"/proc/{pid}")
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return folder.stat().st_uid, booted + int(_start_ticks(folder)) / os.sysconf("SC_CLK_TCK")


def _start_ticks(folder: Path) -> bytes:
    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    if len(fields) < 20:
        raise ProcessLookupError(folder.name)
    return fields[19]


def _process(folder: Path, identity: bytes) -> Process:
    uid, name = folder.stat().st_uid, (folder / "comm").read_text(errors="replace").strip()
    parts, is_opaque = [identity], False
    try:
        parts += [(folder / file).read_bytes() for file in ("environ", "maps")]
        for link in ("cwd", *(f"fd/{number}" for number in os.listdir(folder / "fd"))):
            with suppress(OSError):
                parts.append(os.readlink(os.fsencode(folder / link)))
    except PermissionError:
        is_opaque = True
    name = name if name.isprintable() else "?"
    return Process(int(folder.name), uid, name, b"\0".join(parts), is_opaque, identity)
