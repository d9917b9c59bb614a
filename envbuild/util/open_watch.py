"""Learning which files any process on this host opens, by inotify."""

import ctypes
import os
from collections.abc import Iterable

_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000


class OpenWatch:
    """Watches files, and directories with the files that lie directly in them.

    A path that cannot be watched counts as opened.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._libc = ctypes.CDLL(None)
        self._inotify: int = self._libc.inotify_init1(os.O_CLOEXEC)
        mask = ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
        self._watches: dict[str, int] = {}
        for path in paths:
            self._watches[path] = self._libc.inotify_add_watch(
                self._inotify, os.fsencode(path), mask
            )

    def stop(self) -> set[str]:
        """Stop watching, and return the paths that were opened."""
        # A watch ends at its first event, so one that can still be removed has seen none.
        untouched = set()
        for watch in set(self._watches.values()):
            if self._libc.inotify_rm_watch(self._inotify, watch) == 0:
                untouched.add(watch)
        if self._inotify >= 0:
            os.close(self._inotify)
        return {path for path, watch in self._watches.items() if watch not in untouched}
