"""Hard links between the equal files of read-only generations under one root.

They link to each other and to no pool, so a file is freed with the last generation that has it.
"""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from envbuild.install.hard_links import copy_file, in_batches, in_parallel, is_setting
from envbuild.install.manifest import Manifest
from envbuild.install.permissions import Modes
from envbuild.prefix import FINISH_SCRIPT, STATE_DIRECTORY, Prefix
from envbuild.util.files import SCRATCH_PREFIX, walk

# A path that names one version of one package.
_PACKAGE_MARK = re.compile(r"conda-meta/.*\.json|.*\.dist-info/METADATA")
_BYTECODE = re.compile(r"(?:__pycache__/)?([^/.]+)[^/]*\.pyc$")
_BLOCK = 1 << 18
_YEAR_2020 = 1_577_836_800


def date_by_content(prefix: Prefix) -> None:
    """Give each source of a wheel a time that depends on its content alone.

    Bytecode holds its source's time, so it is then the same in each generation.
    """
    for path, (_, sha256) in prefix.record.pip_files.items():
        if path.endswith(".py") and sha256:
            moment = _YEAR_2020 + int(sha256[:6], 16)
            os.utime(prefix.path / path, (moment, moment), follow_symlinks=False)


def share_files(prefix: Prefix, root: Path) -> None:
    """Replace a read-only generation's files by links to equal ones of other generations.

    Every byte is compared first. A file that no other has becomes a copy, so that none stays linked
    to the store. Call it after the checks, and before the manifest is written.
    """
    install = prefix.stored_lock.stack.target.install
    if not install.read_only or prefix.is_packed:
        return
    modes = Modes(install)
    gid = prefix.state.stat().st_gid if modes.gid is None else modes.gid
    paths = [
        path
        for path, entry in walk(prefix.path)
        if not entry.is_dir(follow_symlinks=False)
        and not path.startswith(STATE_DIRECTORY)
        and path not in prefix.record.post_link_changes
    ]
    candidates = dict(_candidates(root, modes, gid) if _is_final(prefix) else ())
    holders: dict[str, list[Path]] = {}
    for donor in _covering(_package_marks(paths), candidates):
        with suppress(OSError):
            for path in Manifest(Prefix(donor)).files():
                holders.setdefault(path, []).append(donor)

    def share(batch: Sequence[str]) -> None:
        for path in batch:
            listed_as = _BYTECODE.sub(r"\1.py", path)  # A manifest lists only the source.
            for donor in () if is_setting(path) else holders.get(listed_as, ()):
                with suppress(OSError):  # It lacks the file, or `gc` is removing it.
                    if _is_alike(f"{prefix.path}/{path}", f"{donor}/{path}", modes, gid):
                        _link_over(f"{donor}/{path}", f"{prefix.path}/{path}")
                        break
            else:
                _unlink_from_store(f"{prefix.path}/{path}")

    in_parallel(share, in_batches(paths))


def _is_final(prefix: Prefix) -> bool:
    """Whether a generation's files may be shared. `finish.sh` would change them in place."""
    return not prefix.is_packed and not (
        (prefix.path / FINISH_SCRIPT).exists() and prefix.record.skipped
    )


def _package_marks(paths: list[str]) -> set[str]:
    """Return the paths that each stand for one version of one package."""
    return set(filter(_PACKAGE_MARK.fullmatch, paths))


def _candidates(root: Path, modes: Modes, gid: int) -> Iterator[tuple[Path, set[str]]]:
    """Yield this user's generations that have these modes, each with its packages' marks.

    Linux refuses a link to another user's file.
    """
    for path in sorted(root.glob("*/*/*/")):
        with suppress(OSError):
            other = Prefix(path)
            facts = other.record_file.stat()
            found = (stat.S_IMODE(facts.st_mode), facts.st_uid, facts.st_gid)
            if found == (modes.file, os.geteuid(), gid) and _is_final(other):
                yield path, _package_marks([] if path.is_symlink() else Manifest(other).files())


def _covering(wanted: set[str], candidates: dict[Path, set[str]]) -> list[Path]:
    """Choose a few generations that between them hold every wanted package that any holds."""
    shared = {path: wanted & marks for path, marks in candidates.items()}
    chosen, covered = [], set[str]()
    for path in sorted(shared, key=lambda path: -len(shared[path])):
        if not shared[path] <= covered:
            covered |= shared[path]
            chosen.append(path)
    return chosen


def _is_alike(ours: str, theirs: str, modes: Modes, gid: int) -> bool:
    """Whether `theirs` has the content of `ours`, and the owner and mode that ours is to get."""
    other, own = os.lstat(theirs), os.lstat(ours)
    if (other.st_size, other.st_uid, other.st_gid) != (own.st_size, os.geteuid(), gid):
        return False
    if stat.S_ISLNK(own.st_mode):
        return os.readlink(ours) == os.readlink(theirs)
    mode = stat.S_IFREG | (modes.executable if own.st_mode & 0o111 else modes.file)
    if not stat.S_ISREG(own.st_mode) or other.st_mode != mode:
        return False
    if ours.endswith(".py") and int(own.st_mtime) != int(other.st_mtime):
        return False  # Our bytecode would no longer fit it.
    with open(ours, "rb", buffering=0) as one, open(theirs, "rb", buffering=0) as two:
        while (block := one.read(_BLOCK)) == two.read(_BLOCK):
            if not block:
                return True
    return False


def _unlink_from_store(path: str) -> None:
    """Replace a hard link by a copy.

    Renaming a copy over it would make ext4 write it out at once.
    """
    facts = os.lstat(path)
    if stat.S_ISREG(facts.st_mode) and facts.st_nlink > 1:
        os.rename(path, scratch := _beside(path))
        copy_file(scratch, path)
        os.unlink(scratch)


def _beside(path: str) -> str:
    return f"{os.path.dirname(path)}/{SCRATCH_PREFIX}{os.urandom(8).hex()}"


def _link_over(source: str, path: str) -> None:
    scratch = _beside(path)
    os.link(source, scratch, follow_symlinks=False)
    os.rename(scratch, path)
