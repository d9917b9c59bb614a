"""The upper layer of an overlay: what one script wrote, and how it moves into the prefix."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.files import remove, walk

SCRATCH = f"{STATE_DIRECTORY}/.overlay"


def can_copy_up(directories: Iterable[Path]) -> bool:
    """Whether an overlay could write to these directories' files.

    A user namespace knows one user and one group, and cannot write the files of others.
    """
    mine = (os.geteuid(), os.getegid())
    return all((facts.st_uid, facts.st_gid) == mine for facts in map(os.stat, directories))


def prepare(prefix: Path) -> None:
    """Make the overlay's own directories in the prefix."""
    for name in ("upper", "work"):
        (prefix / SCRATCH / name).mkdir(parents=True)
    (prefix / SCRATCH / "upper").chmod(stat.S_IMODE(prefix.stat().st_mode))


def merge(prefix: Path) -> set[str]:
    """Move what the script wrote into the prefix, and return the paths that changed.

    Renaming a file over a hard link leaves the store's file alone.
    """
    changed: set[str] = set()
    for path, entry in walk(prefix / SCRATCH / "upper"):
        target, facts = prefix / path, entry.stat(follow_symlinks=False)
        was_directory = target.is_dir() and not target.is_symlink()
        if stat.S_ISDIR(facts.st_mode):
            changed.add(f"{path}/")
            os.chmod(entry.path, 0o700)
            if not was_directory or _hides_the_old_one(entry.path):
                changed.update(_cleared(prefix, path, was_directory))
                target.mkdir()
        elif stat.S_ISCHR(facts.st_mode) and not facts.st_rdev:  # The mark of a removal.
            changed.update(_cleared(prefix, path, was_directory))
        else:
            changed.update(_cleared(prefix, path, was_directory), [path])
            os.rename(entry.path, target)
    return changed


def _hides_the_old_one(directory: str) -> bool:
    """Whether the script removed this directory and made it again."""
    try:
        return os.getxattr(directory, "user.overlay.opaque") == b"y"
    except OSError:
        return False


def _cleared(prefix: Path, path: str, is_directory: bool) -> Iterator[str]:
    """Remove what lies at `path`, and yield the files that went."""
    if is_directory:
        for name, entry in walk(prefix / path):
            if not entry.is_dir(follow_symlinks=False):
                yield f"{path}/{name}"
    elif os.path.lexists(prefix / path):
        yield path
    remove(prefix / path)
