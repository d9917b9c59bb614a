"""Files that a root holds in reserve, so that `rollback` and `retire` work when it is full."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envbuild.install.permissions import Modes

_DIRECTORY = ".reserve"
# Twice what either command makes at once: claims, links, records and modulefiles.
_FILES = 32
_SIZE = 4096


def fill_reserve(root: Path, modes: Modes | None = None) -> None:
    """Make as much of the reserve as there is room for. It is only made anew with `modes`."""
    folder = root / _DIRECTORY
    with suppress(OSError):
        if modes:
            modes.make_directories(folder)
        # A full root may have had an inode for a file, and no block.
        whole = {file.name for file in folder.iterdir() if file.stat().st_size >= _SIZE}
        for name in sorted({str(number) for number in range(_FILES)} - whole):
            (folder / name).unlink(missing_ok=True)
            # A filesystem that compresses would give zeros no block.
            (folder / name).write_bytes(hashlib.shake_128(name.encode()).digest(_SIZE))
            (folder / name).chmod(0o644)
            with suppress(PermissionError):  # A group may have a quota of its own.
                os.chown(folder / name, -1, folder.stat().st_gid)


@contextmanager
def spending_reserve(root: Path) -> Iterator[None]:
    """Free the reserve's blocks and inodes for the block, and take back what it leaves."""
    for file in (root / _DIRECTORY).glob("*"):
        with suppress(OSError):
            file.unlink()
    try:
        yield
    finally:
        fill_reserve(root)
