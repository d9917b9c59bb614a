"""Telling a download that trickles from one that is only slow.

A time limit on each read never ends a trickle, and one on the whole would end a large file.
"""

import os
import re
import shutil
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from envbuild.errors import DownloadFailed
from envbuild.util.processes import run_program

LEAST_BYTES, WINDOW_SECONDS = 600, 30.0
# With fewer arrivals it was a silence, which has a limit of its own.
_LEAST_ARRIVALS = 4
# A program may go on to other work, and keep a connection that only answers pings.
_IDLE_SECONDS = 15


class TooSlow(Exception):
    """A download trickles.

    It is no OSError, which HTTP libraries would take for a cut connection.
    """


class Pace:
    """Counts what arrives of one download, to tell when it trickles."""

    def __init__(self) -> None:
        self._bytes, self._seconds, self._arrivals = 0, 0.0, 0

    def trickles(self, size: int, waited: float) -> bool:
        """Count `size` bytes that took `waited` seconds, and return whether that is too slow."""
        self._bytes += size
        self._seconds += waited
        self._arrivals += 1
        if self._bytes >= LEAST_BYTES:
            self._bytes, self._seconds, self._arrivals = 0, 0.0, 0
        return self._seconds > WINDOW_SECONDS and self._arrivals >= _LEAST_ARRIVALS


def too_slow() -> str:
    """Return the words that describe the limit."""
    return f"too slow: it sent under {LEAST_BYTES} bytes in {WINDOW_SECONDS:g} s"


def git_settings() -> dict[str, str]:
    """Return the variables that give git the same limit.

    It gets twice as long, since its server is quiet while it packs.
    """
    return {
        "GIT_HTTP_LOW_SPEED_LIMIT": str(round(LEAST_BYTES / WINDOW_SECONDS)),
        "GIT_HTTP_LOW_SPEED_TIME": str(round(2 * WINDOW_SECONDS)),
    }


class ProgramPace:
    """Applies the limit to a program that has none, by the kernel's count for its connections."""

    def __init__(self) -> None:
        self._pace, self._last_arrival = Pace(), time.monotonic()
        self._received: dict[str, int] = {}

    def watch(self, pid: int) -> None:
        """Raise `DownloadFailed` if the program's downloads trickle. Call it every few seconds."""
        news: Counter[str] = Counter()
        for peer, inode, received in _connections(pid):
            news[peer] += int(received) - self._received.get(inode, 0)
            self._received[inode] = int(received)
        if not (news := +news):
            return
        now = time.monotonic()
        waited, self._last_arrival = now - self._last_arrival, now
        if waited > _IDLE_SECONDS:
            self._pace, waited = Pace(), 0
        if self._pace.trickles(news.total(), waited):
            raise DownloadFailed(
                f"cannot fetch Python packages: the server at {min(news)} is {too_slow()}",
                hint="try again later, or name another index under `pypi:` in channels.yaml",
            )


def _connections(pid: int) -> list[tuple[str, str, str]]:
    """Return the peer, inode and bytes received of each of a process's TCP connections.

    A host without `ss` shows none.
    """
    own = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                own.update(re.findall(r"^socket:\[(\d+)\]", os.readlink(descriptor)))
    program = shutil.which("ss") or shutil.which("ss", path="/usr/sbin:/sbin:/usr/bin:/bin")
    if not (own and program):
        return []
    listed = run_program([program, "-tine"], timeout=10).stdout
    pattern = r"(?m)^(?:\S+ +){4}(\S+) .*\bino:(\d+).*\n\s.*\bbytes_received:(\d+)"
    return [found for found in re.findall(pattern, listed) if found[1] in own]
