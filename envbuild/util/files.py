"""Writing, reading and removing files safely.

A write leaves either the old state or the new one, and keeps a shared directory open to its group.
"""

import errno
import hashlib
import json
import os
import re
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from envbuild.errors import BadInput, Place
from envbuild.util.records import parse_versioned_json

FileVersion = tuple[int, int, int, int]

SCRATCH_PREFIX = ".envbuild-tmp-"
# malloc takes a larger buffer from the kernel each time, which costs more than a small file.
READ_BLOCK = 120 << 10
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}")
_SPECIAL_FILES = {
    stat.S_IFIFO: "a named pipe",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}
# A directory that a group shares. What is made in one stays open to it, whatever the umask.
_SHARED = stat.S_ISGID | stat.S_IRWXG
# Another thread must not meet a new directory before it has its mode.
_making = threading.RLock()


def safe_name(name: str, what: str, place: Place | None = None) -> str:
    """Return `name` if it can be one component of a path, or raise `BadInput`."""
    if not _NAME.fullmatch(name):
        raise BadInput(
            f"{name!r} cannot be the name of a {what}",
            place=place,
            hint="use up to 128 letters, digits, '.', '_', '+' and '-', led by a letter or digit",
        )
    return name


def stays_inside(relative: str) -> bool:
    """Return whether a relative path cannot lead out of its directory by its text."""
    return bool(relative) and not relative.startswith("/") and ".." not in relative.split("/")


def is_shared(directory: Path) -> bool:
    """Return whether the directory is setgid, and its group may write to it."""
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
    """Make a directory and its parents, as `mkdir -p` does, and pass sharing down."""
    with _making:
        if not path.is_dir():
            make_directories(path.parent)
            with suppress(FileExistsError):
                path.mkdir()
                share_like_parent(path)


def scratch_beside(path: Path) -> Path:
    """Return an unused name in the same directory, which `sweep` knows as a scratch name."""
    return path.with_name(f"{SCRATCH_PREFIX}{os.urandom(8).hex()}")


@contextmanager
def replacing(path: Path, *, scratch_in: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path, and rename it to `path` if the block succeeds."""
    make_directories(path.parent)
    scratch = scratch_beside(scratch_in / path.name if scratch_in else path)
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.filename in (None, str(scratch), scratch):
            error.filename = str(path)
        raise
    finally:
        remove(scratch)


def write_file(path: Path, content: str | bytes, mode: int | None = None) -> None:
    """Write a file in one step, making its directory if need be."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(data)
        if path.exists():  # Syncing is slow, and a crash can only lose what was there before.
            file.flush()
            os.fsync(file.fileno())
        if mode is None:
            share_like_parent(scratch)
        else:
            scratch.chmod(mode)


def write_together(directory: Path, files: dict[str, str]) -> None:
    """Write several files so that, where the filesystem allows, all change in one step."""
    make_directories(directory.parent)
    scratch = scratch_beside(directory)
    try:
        for name, text in files.items():
            write_file(scratch / name, text)
        with suppress(OSError):
            scratch.rename(directory)
            return
        for name in files:
            with (scratch / name).open("rb") as file:
                os.fsync(file.fileno())
        holds_others = not files.keys() >= set(os.listdir(directory))
        if holds_others or directory.is_symlink() or not _exchange(scratch, directory):
            for name in files:
                os.replace(scratch / name, directory / name)
    finally:
        remove(scratch)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two paths in one step, and return whether the system could."""
    import ctypes

    at_cwd, exchange = -100, 2
    call = getattr(ctypes.CDLL(None), "renameat2", None)
    return call is not None and call(at_cwd, bytes(one), at_cwd, bytes(other), exchange) == 0


def write_symlink(path: Path, target: str) -> None:
    with replacing(path) as scratch:
        scratch.symlink_to(target)


def json_text(document: object) -> str:
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


def open_to_read(path: Path | str) -> BinaryIO:
    """Open a file, but raise `OSError` for a named pipe or a device, which may block for ever.

    A shell's own pipe, as in `/dev/stdin` or `<(command)`, has a writer, and is opened.
    """
    kind = _SPECIAL_FILES.get(stat.S_IFMT(os.stat(path).st_mode))
    if kind and not re.match(r"/proc/.*/pipe:", os.path.realpath(path)):
        raise OSError(errno.EINVAL, f"it is {kind}, not a regular file", str(path))
    return open(path, "rb")


def read_bytes(path: Path) -> bytes:
    with open_to_read(path) as file:
        return file.read()


def read_cached_json(path: Path) -> dict[str, Any]:
    """Read a file that can be made again. A missing or damaged one reads as empty."""
    try:
        document = json.loads(read_bytes(path))
    except (OSError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    """Read one of envbuild's JSON files, and refuse a format later than `newest`."""
    place = Place(str(path))
    try:
        text = read_bytes(path)
    except OSError as error:
        raise BadInput(f"cannot read it: {error.strerror}", place=place) from None
    return parse_versioned_json(text, newest, place)


def digest_of(*values: object) -> str:
    """Return the sha256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path | str, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open_to_read(path) as file:
        while block := file.read(READ_BLOCK):
            digest.update(block)
    return digest.hexdigest()


def file_version(facts: os.stat_result) -> FileVersion:
    """Return what all hard links to a file have in common, until it is written to."""
    return facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns


def hash_files(paths: Iterable[str]) -> list[tuple[FileVersion, str]]:
    """Return the version and the sha256 of each file."""
    return [(file_version(os.lstat(path)), hash_file(path)) for path in paths]


def walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield every entry below `root` with its relative path, parents first. No link is followed."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{root}/{folder}") as scan:
            entries = list(scan)
        for entry in entries:
            relative = folder + entry.name
            yield relative, entry
            if entry.is_dir(follow_symlinks=False):
                pending.append(relative + "/")


def stamp_files(
    root: Path, paths: list[str], *, with_modes: bool = False, gid: int | None = None
) -> str:
    """Return the `stamp` of files below `root`, or "" if one is missing.

    With a `gid`, a file in another group changes it too.
    """
    try:
        folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return ""
    try:
        files: Iterable[os.stat_result] = map(partial(os.lstat, dir_fd=folder), paths)
        if gid is not None:  # Leaving one out changes the stamp.
            files = (facts for facts in files if facts.st_gid == gid)
        return stamp(files, with_modes=with_modes)
    except OSError:
        return ""
    finally:
        os.close(folder)


def stamp(files: Iterable[os.stat_result], *, with_modes: bool = False) -> str:
    """Return a digest of sizes, times and execute bits: a cheap way to notice an edit."""
    mask = 0o177777 if with_modes else stat.S_IXUSR
    facts = [s.st_size * 1_000_003 + s.st_mtime_ns + (s.st_mode & mask) for s in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def remove(path: Path) -> None:
    """Remove a file, link or tree, read-only directories too. Links are not followed."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        path.unlink(missing_ok=True)
        return
    folders = [str(path)]
    with suppress(FileNotFoundError):  # Another process is removing the same leftover.
        _make_writable(path)
        for _, entry in walk(path):
            if entry.is_dir(follow_symlinks=False):
                _make_writable(entry.path)
                folders.append(entry.path)
            else:
                os.unlink(entry.path)
        for folder in reversed(folders):
            os.rmdir(folder)


def _make_writable(folder: Path | str) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o700)


def first_unremovable(path: Path) -> Path | None:
    """Return a directory whose mode would stop this user from removing the tree, if any."""
    if not os.access(path.parent, os.W_OK | os.X_OK):
        return path.parent
    if path.is_symlink() or not path.is_dir():
        return None

    def is_closed(folder: Path) -> bool:
        is_open = os.access(folder, os.R_OK | os.W_OK | os.X_OK)
        return not is_open and folder.lstat().st_uid != os.geteuid()

    if is_closed(path):
        return path
    folders = (Path(e.path) for _, e in walk(path) if e.is_dir(follow_symlinks=False))
    with suppress(PermissionError, FileNotFoundError):  # The user's own, which `remove` opens.
        return next(filter(is_closed, folders), None)
    return None


def discard(path: Path) -> None:
    """Remove a tree so that no half of it is ever seen under its own name."""
    doomed = scratch_beside(path)
    with suppress(FileNotFoundError):
        path.rename(doomed)
    remove(doomed)


def sweep(folder: Path, *, older_than: float = 0) -> None:
    """Remove the scratch entries that killed processes left in `folder`."""
    for leftover in folder.glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if not older_than or time.time() - leftover.lstat().st_ctime > older_than:
                remove(leftover)
