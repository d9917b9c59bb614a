"""The directories of usage records. Their files are users', so nothing in one is trusted."""

import errno
import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.model.usage import (
    FORMAT,
    ROOT_USAGE,
    Use,
    closed_part,
    deployment_key,
    generation_key,
)
from envbuild.publish.processes import owner_and_start
from envbuild.report import Reporter

KEPT_SECONDS = 365 * 24 * 3600
_NAME = re.compile(rf"{FORMAT}\.((\w+)-\w+)\.({'|'.join(Use)})\.(.*)", re.S)
_READ_BYTES = 4096


class Record(NamedTuple):
    path: Path
    generation: str
    use: Use
    who: str
    uid: int
    time: float

    def subject(self) -> str:
        """Its first line, or "" if that cannot be had or shown."""
        line = os.fsdecode(self._start()).partition("\n")[0]
        return line if line.isprintable() else ""

    def shells(self) -> set[int] | None:
        """The process ids of a load record, or None unless it has one for every load."""
        text = self._start()
        is_whole = len(text) < _READ_BYTES and re.fullmatch(rb"(\d+\n)+", text)
        return set(map(int, text.split())) if is_whole else None

    def has_a_living_shell(self) -> bool:
        """Whether a shell of this host that the record names is older than its last change."""
        for pid in re.findall(rb"^(\d{1,9})\n", self._start(), re.M):
            with suppress(OSError):
                uid, started = owner_and_start(int(pid))
                # A later holder of the id started after it. A second allows for coarse clocks.
                if uid == self.uid and started <= self.path.lstat().st_ctime + 1:
                    return True
        return False

    def _start(self) -> bytes:
        with suppress(OSError):
            file = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                return os.read(file, _READ_BYTES)
            finally:
                os.close(file)
        return b""


class UsageRecords:
    """Lists each directory once, until it is told to `forget`.

    `closed` are those that exist and that this user may not list, so that anyone may be in them.
    """

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._listed: dict[str, dict[str, list[Path]]] = {}
        self.closed: set[str] = set()

    def forget(self, usage: str | None) -> None:
        self._listed.pop(usage or "", None)

    def of_deployment(self, usage: str | None, deployment: Path) -> list[Record]:
        if usage is None:
            return []
        if usage not in self._listed:
            self._listed[usage] = self._list(usage)
        return _records(self._listed[usage].get(deployment_key(deployment), []))

    def of_generation(self, usage: str | None, generation: Path) -> list[Record]:
        key = generation_key(generation)
        return [r for r in self.of_deployment(usage, generation.parent) if r.generation == key]

    def remove_outdated(self) -> None:
        """A layer's record stays, since a layer may lie unused for years."""
        since = time.time() - KEPT_SECONDS
        for paths in (each for listed in self._listed.values() for each in listed.values()):
            for record in _records(paths):
                if record.time < since and record.use is not Use.LAYER:
                    with suppress(OSError):
                        record.path.unlink()

    def _list(self, usage: str) -> dict[str, list[Path]]:
        paths: dict[str, list[Path]] = {}
        # Records that were written before the closed part was made lie beside it.
        whole = Path(usage).parent if Path(usage).name.startswith(".closed-") else None
        for folder in filter(None, (Path(usage), whole)):
            try:
                names = os.listdir(folder)
            except PermissionError:
                self.closed.add(usage)
                continue
            except OSError as error:
                # A root of an earlier release has none until something is published in it.
                if folder.name != ROOT_USAGE or error.errno != errno.ENOENT:
                    reason = error.strerror
                    self._reporter.warning(f"cannot read the usage records in {folder}: {reason}")
                continue
            for found in filter(None, map(_NAME.fullmatch, names)):
                paths.setdefault(found[2], []).append(folder / found[0])
        return paths


def _records(paths: list[Path]) -> list[Record]:
    records = []
    for path in paths:
        with suppress(OSError):
            if (found := _NAME.fullmatch(path.name)) and stat.S_ISREG(
                (facts := path.lstat()).st_mode
            ):
                # Its owner can set any time, except that of the last change.
                at = max(min(facts.st_mtime, facts.st_ctime), 0)
                records.append(Record(path, found[1], Use(found[3]), found[4], facts.st_uid, at))
    return records


def make_root_directory(root: Path) -> None:
    """Make the root's own usage directory, if it is missing."""
    with suppress(OSError):  # It is another admin's, or there is no room.
        (root / ROOT_USAGE).mkdir(0o700, exist_ok=True)
        _close(root / ROOT_USAGE, root)


def close_to_users(usage: str, root: Path) -> None:
    """See to it that only admins can list the records that go to a target's own directory."""
    with suppress(OSError):
        facts = os.stat(usage)
        if not (facts.st_mode & stat.S_IROTH and facts.st_mode & stat.S_IWOTH):
            return
        # One that holds other files too, as /tmp does, is not envbuild's to change.
        is_for_records = all(_NAME.fullmatch(n) or n.startswith(".") for n in os.listdir(usage))
        if is_for_records and os.geteuid() in (0, facts.st_uid):
            _close(Path(usage), root)
        else:
            part = closed_part(usage, os.geteuid())
            part.mkdir(0o700, exist_ok=True)
            if not part.is_symlink() and part.lstat().st_uid == os.geteuid():
                _close(part, root)


def _close(folder: Path, root: Path) -> None:
    """Let anyone add a file, and only those who can write to the root list them."""
    site = next(path for path in (root, *root.parents) if path.exists()).stat()
    with suppress(PermissionError):  # This user is not in the root's group.
        if folder.stat().st_gid != site.st_gid:
            os.chown(folder, -1, site.st_gid)
    has_admin_group = site.st_mode & 0o022 == 0o020 and folder.stat().st_gid == site.st_gid
    mode = 0o1773 if has_admin_group else 0o1733
    if stat.S_IMODE(folder.stat().st_mode) != mode:
        folder.chmod(mode)
