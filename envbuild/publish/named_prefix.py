"""Filling the directory that `create --prefix` names, without losing any file of the user's."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.install.manifest import OWNER_FILE, Manifest, is_ours
from envbuild.install.permissions import Modes
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import remove

_HINT = "choose a new or empty directory"
_USUAL_IN_A_PREFIX = re.compile(
    r"s?bin|lib(64|exec)?|include|share|etc|man|ssl|compiler_compat|conda-meta|__clobbers__"
    r"|.*-linux-gnu|CACHEDIR\.TAG|(de)?activate\.\w+|\.messages\.txt|\.envbuild.*"
)


def holds(prefix: Prefix, digest: str | None) -> bool:
    """Whether the directory holds the environment with this digest, undamaged.

    False means that it is free to be filled. If it is neither, raise `BadInput`.
    """
    path, manifest = prefix.path, Manifest(prefix)
    if digest and manifest.digest == digest and manifest.is_undamaged():
        return True
    if manifest.exists:
        which = "a changed copy of this" if manifest.digest == digest else "another"
        raise BadInput(f"{path} holds {which} environment, which jobs may be using", hint=_HINT)
    if outer := next(filter(is_ours, path.resolve().parents), None):
        raise BadInput(f"{path} is inside the environment {outer}", hint=_HINT)
    if path.exists() and not is_ours(path) and not _is_empty(prefix):
        raise BadInput(f"{path} is not empty, and envbuild did not fill it", hint=_HINT)
    return False


@contextmanager
def filling(prefix: Prefix, modes: Modes, reporter: Reporter) -> Iterator[None]:
    """Lock the directory for an install, and clear away what a killed one left.

    If the block fails, the directory is left as it was found.
    """
    earlier = prefix.path.stat() if prefix.path.exists() and not is_ours(prefix.path) else None
    modes.make_directories(prefix.state)
    (prefix.path / OWNER_FILE).touch()
    with directory_lock(prefix.state / ".claim"):
        if Manifest(prefix).exists:  # Another process was first.
            yield
            return
        _set_aside_strangers(prefix, reporter)
        _empty(prefix)
        try:
            yield
        except BaseException:
            _empty(prefix)
            remove(prefix.state if earlier else prefix.path)
            raise
    if earlier and modes.are_default:  # The user may have closed it to others on purpose.
        prefix.path.chmod(stat.S_IMODE(earlier.st_mode & prefix.path.stat().st_mode))


def _is_empty(prefix: Prefix) -> bool:
    return prefix.path.is_dir() and all(
        path == prefix.state and not any(path.iterdir()) for path in prefix.path.iterdir()
    )


def _set_aside_strangers(prefix: Prefix, reporter: Reporter) -> None:
    """Move out the files that someone has put beside what a killed install left."""
    strangers = [p for p in prefix.path.iterdir() if not _USUAL_IN_A_PREFIX.fullmatch(p.name)]
    if strangers:
        aside = prefix.path.with_name(f"{prefix.path.name}.kept-{os.urandom(3).hex()}")
        aside.mkdir(0o700)
        for path in strangers:
            path.rename(aside / path.name)
        reporter.warning(f"moved what was beside an unfinished install in {prefix.path} to {aside}")


def _empty(prefix: Prefix) -> None:
    """Remove everything but the claim and the file that marks the directory as envbuild's."""
    kept = (STATE_DIRECTORY, Path(OWNER_FILE).name)
    for path in (*prefix.path.iterdir(), *prefix.state.iterdir()):
        if path.name not in kept and not path.name.startswith(".claim"):
            remove(path)
