"""Usage records: the files that users leave when they load a generation, or build on it.

Activation, `job` and `extend` write them (see `model/usage.py`). This module reads them, and sets
up their directories. The files are users', so nothing in one is trusted.
"""

import errno
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.model.usage import (
    FORMAT,
    ROOT_USAGE,
    Use,
    closed_part,
    deployment_key,
    generation_key,
    usage_directory_of,
    writing_directory,
)
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util.ration import Ration

KEPT_SECONDS = 365 * 24 * 3600
_NAME = re.compile(rf"{FORMAT}\.((\w+)-\w+)\.({'|'.join(Use)})\.(.*)", re.S)
_READ_BYTES = 4096
# The longest tick, in seconds, of filesystems whose times have fractions, and of the others.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0


class UsageRecord(NamedTuple):
    """One record. `generation` is that generation's key, and `time` is a Unix time."""

    path: Path
    generation: str
    use: Use
    who: str
    uid: int
    time: float

    def subject(self) -> str:
        """Return the first line, which names the job or the layer, or "" if it is not printable."""
        line = os.fsdecode(self._start()).partition("\n")[0]
        return line if line.isprintable() else ""

    def shells(self) -> set[int] | None:
        """Return the process ids in a load record, or None unless it has one for every load."""
        text = self._start()
        is_whole = len(text) < _READ_BYTES and re.fullmatch(rb"(\d+\n)+", text)
        return set(map(int, text.split())) if is_whole else None

    def noted_shells(self) -> list[int]:
        """Return the process ids that can be read from a load record, even a damaged one."""
        return [int(pid) for pid in re.findall(rb"^(\d{1,9})\n", self._start(), re.M)]

    def _start(self) -> bytes:
        """Return the start of the file, without following a link or waiting on a pipe."""
        with suppress(OSError):
            file = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                return os.read(file, _READ_BYTES)
            finally:
                os.close(file)
        return b""


class UsageRecords:
    """The records in any usage directories. Each is listed once, unless `look_again` is called.

    `closed` are the directories that this user may not list, so they may hold any record.
    """

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._listings: dict[str, _Listing] = {}
        self.closed: set[str] = set()

    def look_again(self, usage: str | None) -> None:
        """List a directory again, if it may have gained a record."""
        if usage in self._listings:
            self._listings[usage].refresh()

    def of_deployment(self, usage: str | None, deployment: Path) -> list[UsageRecord]:
        return _records(chain.from_iterable(self._by_generation(usage, deployment).values()))

    def of_generation(self, usage: str | None, generation: Path) -> list[UsageRecord]:
        paths = self._by_generation(usage, generation.parent)
        return _records(paths.get(generation_key(generation), []))

    def remove_outdated(self) -> None:
        """Remove the year-old records among those listed. A layer's stays: it may lie unused."""
        since = time.time() - KEPT_SECONDS
        for listing in self._listings.values():
            for by_generation in listing.paths.values():
                for record in _records(chain.from_iterable(by_generation.values())):
                    if record.time < since and record.use is not Use.LAYER:
                        with suppress(OSError):
                            record.path.unlink()

    def _by_generation(self, usage: str | None, deployment: Path) -> dict[str, list[Path]]:
        if usage is None:
            return {}
        if usage not in self._listings:
            self._listings[usage] = _Listing(usage, self._reporter, self.closed)
        return self._listings[usage].paths.get(deployment_key(deployment), {})


class _Listing:
    """The `paths` of one directory's records, by their deployment's and then generation's key.

    The directory is added to `closed` if this user may not list it.
    """

    def __init__(self, usage: str, reporter: Reporter, closed: set[str]) -> None:
        self._usage, self._reporter, self._closed = usage, reporter, closed
        self._folders = [Path(usage)]
        # Records that were written before the closed part was made lie beside it.
        if Path(usage).name.startswith(".closed-"):
            self._folders.append(Path(usage).parent)
        self.paths: dict[str, dict[str, list[Path]]] = {}
        self._ration = Ration()
        self._times: list[int] = []
        self._settles_at, self._is_settled = 0.0, False
        self.refresh()

    def refresh(self) -> None:
        """List the directory, unless its time shows that the last listing still holds.

        A second change within one tick of the filesystem's clock leaves that time alone, so only a
        listing made after the tick is trusted. Some parallel filesystems show the time late, so
        the directory is also listed as often as a ration allows.
        """
        times = list(map(_change_time, self._folders))
        if times != self._times:
            has_fine_clock = all(each % 1_000_000_000 for each in times)
            self._settles_at = monotonic() + (_FINE_TICK if has_fine_clock else _COARSE_TICK)
        elif self._is_settled and not self._ration.is_due:
            return
        self._times, self._is_settled = times, monotonic() > self._settles_at
        with self._ration.spending():
            self.paths = {}
            for folder in self._folders:
                for found in filter(None, map(_NAME.fullmatch, self._names_in(folder))):
                    by_generation = self.paths.setdefault(found[2], {})
                    by_generation.setdefault(found[1], []).append(folder / found[0])

    def _names_in(self, folder: Path) -> list[str]:
        try:
            return os.listdir(folder)
        except PermissionError:
            self._closed.add(self._usage)
        except OSError as error:
            # A root of an earlier release has none until something is published in it.
            if folder.name != ROOT_USAGE or error.errno != errno.ENOENT:
                reason = error.strerror
                self._reporter.warning(f"cannot read the usage records in {folder}: {reason}")
        return []


def _change_time(folder: Path) -> int:
    """Return when a directory last changed, in nanoseconds, or 0 if it cannot be read."""
    with suppress(OSError):
        opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # NFS then asks its server.
        try:
            return os.fstat(opened).st_ctime_ns
        finally:
            os.close(opened)
    return 0


def _records(paths: Iterable[Path]) -> list[UsageRecord]:
    """Return the records at those of the paths that are regular files."""
    records = []
    for path in paths:
        with suppress(OSError):
            name, facts = _NAME.fullmatch(path.name), path.lstat()
            if name and stat.S_ISREG(facts.st_mode):
                # Its owner can set any time, except that of the last change.
                at = max(min(facts.st_mtime, facts.st_ctime), 0)
                records.append(UsageRecord(path, name[1], Use(name[3]), name[4], facts.st_uid, at))
    return records


def usage_directory(generation: Path) -> str | None:
    """Return where a generation's users leave their records, if anywhere."""
    with suppress(BadInput):
        stored = Prefix(generation).stored_lock
        usage = usage_directory_of(generation, stored.stack, stored.variant)
        return writing_directory(usage, generation)
    return None


def make_usage_directory(root: Path) -> None:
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
