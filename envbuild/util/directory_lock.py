"""Mutual exclusion from mkdir and rename alone, since parallel filesystems often lack flock.

A lock is a directory that holds one file, named after its owner. Renaming a directory onto one
that is not empty fails, so one contender wins. A dead owner's lock is broken by removing that
owner's file, which can never remove the file of a later owner.
"""

import errno
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from envbuild.errors import InstallFailed
from envbuild.util.files import digest_of, make_directories, remove

HEARTBEAT_SECONDS = 10.0
SILENCE_SECONDS = 120.0
_POLL_SECONDS = 0.05


class DirectoryLock:
    """A lock that this process took, and may lose if it stalls for minutes."""

    def __init__(self, token: Path) -> None:
        self._token = token

    def confirm(self) -> None:
        """Raise if the lock was lost. Call it before a step that only the owner may take."""
        if not self._token.exists():
            raise InstallFailed(
                f"another process took over {self._token.parent.parent} while this one stalled",
                hint="run the command again",
            )


@contextmanager
def directory_lock(
    path: Path, on_wait: Callable[[str], None] | None = None, *, tidies: bool = True
) -> Iterator[DirectoryLock]:
    """Hold the lock `path`, waiting for a living owner to finish.

    `on_wait` is called once, with a description of that owner. If it `tidies`, it removes the bids
    that killed contenders left beside the lock.
    """
    pid = os.getpid()
    name = f"{os.uname().nodename}@{_machine()}@{pid}@{_start_time(pid)}@{os.urandom(4).hex()}"
    heard: dict[str, tuple[int, float]] = {}
    while not _try_to_take(path, name):
        if (owner := _living_owner(path, heard)) is None:
            continue
        if on_wait:
            on_wait(owner)
            on_wait = None
        time.sleep(_POLL_SECONDS)
    released = threading.Event()
    threading.Thread(target=_keep_alive, args=(path / name, released), daemon=True).start()
    try:
        if tidies:
            _remove_lost_bids(path)
        yield DirectoryLock(path / name)
    finally:
        released.set()
        with suppress(OSError):
            (path / name).unlink()
            path.rmdir()


def is_locked(path: Path) -> bool:
    """Return whether a living process holds the lock. A dead owner's lock is broken."""
    return _living_owner(path, {}) is not None


def _try_to_take(path: Path, name: str) -> bool:
    """Take the lock if it is free, and return whether it was."""
    bid = path.with_name(f"{path.name}-{name}")
    try:
        make_directories(path.parent)
        bid.mkdir()
        (bid / name).touch()
        # Whoever may write beside the lock must be able to break it.
        bid.chmod(path.parent.stat().st_mode & 0o2777)
        bid.rename(path)
    except OSError as error:
        was_cleared_away = error.errno == errno.ENOENT and not os.path.lexists(path.parent)
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST) and not was_cleared_away:
            raise
        return False
    finally:
        remove(bid)
    return True


def _remove_lost_bids(path: Path) -> None:
    for lost in path.parent.glob(f"{path.name}-*@*"):
        if _has_died(lost.name):
            with suppress(PermissionError):  # Another user's bid, which blocks nobody.
                remove(lost)


def _living_owner(path: Path, heard: dict[str, tuple[int, float]]) -> str | None:
    """Describe the owner, or break the lock of one that is gone and return None.

    `heard` keeps each owner's last heartbeat, and when this process first saw it.
    """
    with suppress(FileNotFoundError):
        for name in os.listdir(path):
            beat = (path / name).stat().st_mtime_ns
            if heard.get(name, (None,))[0] != beat:
                heard[name] = (beat, time.monotonic())
            # Clocks differ between nodes, so only a much longer age counts without watching.
            silent = (
                time.monotonic() - heard[name][1] > SILENCE_SECONDS
                or time.time() - beat / 1e9 > 30 * SILENCE_SECONDS
            )
            host, machine, pid, *_ = [*name.split("@"), "", ""]
            if not (_has_died(name) if machine == _machine() else silent):
                return f"process {pid} on {host}"
            (path / name).unlink()
    return None


def _has_died(name: str) -> bool:
    """Return whether the owner `name` was a process of this machine that has ended."""
    _, machine, pid, started, *_ = [*name.split("@"), "", "", ""]
    if machine != _machine() or not pid.isdigit():
        return False
    if now := _start_time(int(pid)):
        return now != started
    try:
        os.kill(int(pid), 0)  # /proc may hide other users' processes.
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


def _keep_alive(token: Path, released: threading.Event) -> None:
    while not released.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(token)


@cache
def _machine() -> str:
    """Return an id for the space in which this process's id has a meaning."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return digest_of(boot, os.readlink("/proc/self/ns/pid"))[:12]
    except OSError:
        return digest_of(os.uname().nodename)[:12]


def _start_time(pid: int) -> str:
    """Return when a process started, which tells it from a later one with the same id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "zombie" if fields[0] == "Z" else fields[19]
