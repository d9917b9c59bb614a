"""Looking at paths that may lie on a file server which has stopped answering."""

import errno
import os
import threading
from pathlib import Path
from queue import Empty, SimpleQueue

_FIRST_WAIT_SECONDS = 15.0
_LEAST_WAIT_SECONDS = 0.05


class PathProbe:
    """Looks at paths with a time limit.

    Each path that does not answer halves the limit, so that many cannot add up to a hang.
    """

    def __init__(self) -> None:
        self._wait = _FIRST_WAIT_SECONDS
        self._silent: set[Path] = set()

    def stat(self, path: Path) -> os.stat_result:
        """Return `os.stat(path)`, or raise `TimeoutError` if that does not answer."""
        answers: SimpleQueue[os.stat_result | OSError] = SimpleQueue()

        def ask() -> None:
            try:
                answers.put(os.stat(path))
            except OSError as error:
                answers.put(error)

        timeout = TimeoutError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT), str(path))
        if path in self._silent:
            raise timeout
        # An executor would wait for its thread at exit.
        threading.Thread(target=ask, daemon=True).start()
        try:
            answer = answers.get(timeout=self._wait)
        except Empty:
            self._silent.add(path)
            self._wait = max(self._wait / 2, _LEAST_WAIT_SECONDS)
            raise timeout from None
        if isinstance(answer, OSError):
            raise answer
        return answer
