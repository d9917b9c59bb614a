"""The processes of this host, as /proc shows them, and the directories that they use."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.util.ration import Ration

PROC = Path("/proc")
# One name in a path, up to the first character that may end the path.
_NAME = re.compile(rb"/([\w.-]+)")


class RunningProcess(NamedTuple):
    """One process.

    `mentions` joins its command line, variables, mapped and open files and directory. It
    `is_opaque` if only the command line can be read, as with another user's.
    """

    pid: int
    uid: int
    name: str
    mentions: bytes
    is_opaque: bool
    # Its start time and command line, which tell it from a later holder of its id.
    identity: bytes

    def mentions_path(self, path: bytes) -> bool:
        return re.search(re.escape(path) + rb"(?![\w.-])", self.mentions) is not None


class HostProcesses:
    """This host's processes, indexed by the names in the paths that they mention.

    Neither a question nor `look_again` takes longer on a host with more processes.
    """

    def __init__(self) -> None:
        self._by_pid: dict[int, RunningProcess] = {}
        self._by_name: defaultdict[bytes, set[int]] = defaultdict(set)
        self._count_by_user: Counter[int] = Counter()
        self._opaque_by_user: Counter[int] = Counter()
        self._ration = Ration()
        self._last_pid = _last_pid()
        self._look_at_all()

    def using(self, directory: Path) -> list[RunningProcess]:
        """Return the processes that mention a directory, or anything in it."""
        pids: set[int] = set()
        for path in {os.fsencode(path) for path in (directory, os.path.realpath(directory))}:
            names = _NAME.findall(path)
            suspects = self._by_name.get(names[-1], ()) if names else self._by_pid
            pids.update(pid for pid in suspects if self._by_pid[pid].mentions_path(path))
        return [self._by_pid[pid] for pid in sorted(pids)]

    def shows_all_of(self, uid: int) -> bool:
        """Whether all of a user's processes can be seen, with the files that they use."""
        if os.geteuid() in (0, uid):
            return True
        sees_others = len(self._by_pid) > self._count_by_user[os.geteuid()]
        return sees_others and not self._opaque_by_user[uid]

    def look_again(self) -> None:
        """Take in every process that has started since the last look.

        Linux hands out ids in order, so only the ids since then are tried. An older process that
        has ended or become another program shows only in a look at all, and those are rationed.
        """
        before, now = self._last_pid, _last_pid()
        self._last_pid = now
        are_few = before and now and 0 <= now - before <= len(self._by_pid)
        if self._ration.is_due or not are_few:
            self._look_at_all()
            return
        for pid in range(before + 1, now + 1):
            if _is_process(pid):
                self._look_at(pid)

    def _look_at_all(self) -> None:
        with self._ration.spending():
            listed = {int(folder.name) for folder in PROC.glob("[0-9]*")}
            for pid in self._by_pid.keys() - listed:
                self._drop(pid)
            for pid in listed:
                self._look_at(pid)

    def _look_at(self, pid: int) -> None:
        """Read a process, unless it is known and still runs the same command."""
        folder = PROC / str(pid)
        with suppress(OSError):  # It has ended, or /proc hides it.
            identity = start_ticks(folder) + b"\0" + (folder / "cmdline").read_bytes()
            if pid not in self._by_pid or self._by_pid[pid].identity != identity:
                self._add(_read_process(folder, identity))

    def _add(self, process: RunningProcess) -> None:
        if process.pid in self._by_pid:
            self._drop(process.pid)
        self._by_pid[process.pid] = process
        self._count_by_user[process.uid] += 1
        self._opaque_by_user[process.uid] += process.is_opaque
        for name in set(_NAME.findall(process.mentions)):
            self._by_name[name].add(process.pid)

    def _drop(self, pid: int) -> None:
        process = self._by_pid.pop(pid)
        self._count_by_user[process.uid] -= 1
        self._opaque_by_user[process.uid] -= process.is_opaque
        for name in _NAME.findall(process.mentions):
            self._by_name[name].discard(pid)


def start_ticks(folder: Path) -> bytes:
    """Return when a process started, in clock ticks since the host booted."""
    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    if len(fields) < 20:
        raise ProcessLookupError(folder.name)
    return fields[19]


def _last_pid() -> int:
    """Return the id that the newest process or thread was given, or 0 if Linux does not tell."""
    with suppress(OSError, ValueError):
        return int((PROC / "sys/kernel/ns_last_pid").read_bytes())
    return 0


def _is_process(pid: int) -> bool:
    """Whether an id is a process's. /proc answers for threads too, though it lists none."""
    with suppress(OSError):
        return b"\nTgid:\t%d\n" % pid in (PROC / f"{pid}/status").read_bytes()
    return False


def _read_process(folder: Path, identity: bytes) -> RunningProcess:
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
    return RunningProcess(int(folder.name), uid, name, b"\0".join(parts), is_opaque, identity)
