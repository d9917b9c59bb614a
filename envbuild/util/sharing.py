"""Directories that a group shares. What is made in one stays open to it, whatever the umask."""

import os
import stat
import threading
from contextlib import suppress
from pathlib import Path

_SHARED = stat.S_ISGID | stat.S_IRWXG
# Another thread must not meet a new directory before it has its mode.
_making = threading.RLock()


def is_shared(directory: Path) -> bool:
    """Whether it is setgid, and its group may write to it."""
    return os.stat(directory).st_mode & _SHARED == _SHARED


def share_like_parent(path: Path, *, writable: bool = False) -> None:
    """In a shared directory, let the group fill a new directory, or read a new file."""
    if is_shared(path.parent):
        mode = path.stat().st_mode
        for_file = stat.S_IRGRP | (stat.S_IWGRP if writable else 0)
        wanted = mode | (_SHARED if stat.S_ISDIR(mode) else for_file)
        if wanted != mode:
            path.chmod(stat.S_IMODE(wanted))


def make_directories(path: Path) -> None:
    """As `mkdir -p`, except that sharing is passed down."""
    with _making:
        if not path.is_dir():
            make_directories(path.parent)
            with suppress(FileExistsError):
                path.mkdir()
                share_like_parent(path)
