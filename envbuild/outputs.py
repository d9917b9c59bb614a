"""Refusing an output path where writing would destroy something."""

import os
from pathlib import Path

from envbuild.errors import BadInput, abridge
from envbuild.lock.stored import StoredLock
from envbuild.util.files import SCRATCH_PREFIX

_MAX_LINK_HOPS = 40


def output_file(path: Path, stored: StoredLock) -> Path:
    """The file to replace. A link stays, and the file that it leads to is written."""
    if path.is_dir():
        raise BadInput(f"{path} is a directory", hint="give -o the name of a file")
    if (path.exists() and not path.is_file()) or _names_a_stream(path):
        # Outputs are renamed into place, which would replace a device or a pipe.
        raise BadInput(f"{path} is not a regular file", hint="give -o the name of a file")
    if stored.directory and path.resolve() in [
        (stored.directory / name).resolve() for name in stored.files
    ]:
        raise BadInput(f"{path} is part of the lock itself", hint="give -o another path")
    return path.resolve()


def _names_a_stream(path: Path) -> bool:
    """/dev/stdout passes for a regular file while the shell redirects it to one."""
    for _ in range(_MAX_LINK_HOPS):
        folder = Path(os.path.realpath(path.parent))
        if folder.is_relative_to("/proc"):
            return True
        if not path.is_symlink():
            return False
        path = folder / os.readlink(path)
    return True


def check_unused_directory(path: Path, what: str) -> None:
    """Accept a directory that does not exist, or that holds nothing of anyone's."""
    if not os.path.lexists(path):
        return
    hint = "give -o a new or empty directory"
    if not path.is_dir():
        raise BadInput(f"{path} is not a directory", hint=hint)
    names = [n for n in os.listdir(path) if n != "lost+found" and not n.startswith(SCRATCH_PREFIX)]
    if names:
        raise BadInput(
            f"{path} is not {what} that envbuild wrote: it holds {abridge(sorted(names), 3)}",
            hint=hint,
        )
