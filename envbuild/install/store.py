"""A store: conda packages and wheels, each unpacked once, for environments to link to.

    packages/<key>/files        the package's files, with no write bit
    packages/<key>/note.json    their hashes and their state, written last
    packages/<key>/...          what was made of them: bytecode, and the facts that checks read
    users/<digest>.json         an environment, and the keys that it uses

An edit in any environment shows in the store, so an entry is held to its note before it is used.
The cache is one store. `stores.py` says which one serves an install.
"""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from envbuild.fetch.cache import UNPACKED_FILES, Cache
from envbuild.install.hard_links import is_editable, is_setting
from envbuild.install.permissions import Modes
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import (
    READ_BLOCK,
    SCRATCH_PREFIX,
    discard,
    is_shared,
    json_text,
    make_directories,
    read_cached_json,
    remove,
    scratch_beside,
    stamp_files,
    sweep,
    walk,
    write_file,
)
from envbuild.util.path_probe import PathProbe

# An entry in another format is made again.
FORMAT = 2
NOTE = "note.json"
_CLAIM = ".claim"

# `stamped` lists the files, and `hashes` goes with it. `links` maps each symbolic link to
# its target, and `copied` has the files that no two environments may share. `gid` is the group
# of them all, where the store has one. Unpacking adds other keys.
Note = dict[str, Any]


class StoreEntry(NamedTuple):
    """The unpacked files of one package, and the note that vouches for them."""

    directory: Path
    note: Note

    @property
    def is_outdated(self) -> bool:
        return self.note.get("format") != FORMAT

    @property
    def hashes(self) -> list[tuple[str, str]]:
        """Each regular file, with its sha256."""
        pairs = zip(self.note["stamped"], self.note["hashes"], strict=True)
        return [(path, sha256) for path, sha256 in pairs if sha256]


def read_entry(place: Path) -> StoreEntry | None:
    """Return the entry at a path, unless a file's size, time, mode or group has changed."""
    note, files = read_cached_json(place / NOTE), place / UNPACKED_FILES
    if not note.keys() >= {"stamp", "stamped"}:
        return None
    found = stamp_files(files, note["stamped"], with_modes=True, gid=note.get("gid"))
    return StoreEntry(files, note) if found == note["stamp"] else None


class Intake:
    """The files of a new entry, which get the store's modes and are hashed as they come in."""

    def __init__(self, directory: Path, modes: Modes) -> None:
        self.directory, self._modes = directory, modes
        parent = directory.parent
        self._folder_mode = (
            0o2775 if is_shared(parent) else 0o755 | parent.stat().st_mode & stat.S_ISGID
        )
        self._folders: set[str] = set()
        # Each file's sha256 and size.
        self.files: dict[str, tuple[str, int]] = {}
        self._links: dict[str, str] = {}
        self.copied: list[str] = []

    def write(self, path: str, content: IO[bytes], *, is_executable: bool = False) -> None:
        """Add a new file."""
        self._make_folder(path.rpartition("/")[0])
        with open(f"{self.directory}/{path}", "xb", buffering=READ_BLOCK) as file:
            self._hash(path, content, is_executable, file.write)
            self._modes.protect(file.fileno(), is_executable=is_executable)

    def protect_tree(self) -> set[str]:
        """Give the store's modes to all that another program has unpacked, and return its files.

        Raises `ValueError` for what is no file, link or directory.
        """
        present = set()
        self.directory.chmod(self._folder_mode)
        for path, entry in walk(self.directory):
            mode = entry.stat(follow_symlinks=False).st_mode
            if stat.S_ISDIR(mode):
                self._modes.set_group(entry.path)
                os.chmod(entry.path, self._folder_mode)
                continue
            if stat.S_ISREG(mode):
                self._modes.protect(entry.path, is_executable=bool(mode & 0o111))
            elif stat.S_ISLNK(mode):
                self._modes.set_group(entry.path)
            else:
                raise ValueError(f"'{path}' is a device or a pipe")
            present.add(path)
        return present

    def take_in(self, paths: Iterable[str]) -> None:
        """Add files of that tree."""
        for path in dict.fromkeys(paths):
            mode = os.lstat(file := f"{self.directory}/{path}").st_mode
            if stat.S_ISLNK(mode):
                self._links[path], self.files[path] = os.readlink(file), ("", 0)
            else:
                with open(file, "rb", buffering=0) as content:
                    self._hash(path, content, bool(mode & 0o111))

    def copy(self, other: StoreEntry) -> Note:
        """Add the files of another entry, and return its note."""
        shutil.copytree(other.directory, self.directory, symlinks=True)
        self.protect_tree()
        self.take_in(other.note["stamped"])
        return other.note

    def note(self) -> Note:
        """Return what vouches for the files that were added."""
        paths = list(self.files)
        return {
            "format": FORMAT,
            "stamped": paths,
            "hashes": [sha256 for sha256, _ in self.files.values()],
            "links": self._links,
            "copied": self.copied,
            "stamp": stamp_files(self.directory, paths, with_modes=True),
            "gid": self._modes.gid,
        }

    def _make_folder(self, folder: str) -> None:
        if folder not in self._folders:
            if folder:
                self._make_folder(folder.rpartition("/")[0])
            os.mkdir(path := f"{self.directory}/{folder}")
            os.chmod(path, self._folder_mode)
            self._folders.add(folder)

    def _hash(
        self,
        path: str,
        content: IO[bytes],
        is_executable: bool,
        pass_on: Callable[[bytes], object] = len,
    ) -> None:
        """Note a file's hash, its size, and whether environments may share it."""
        digest, size = hashlib.sha256(), 0
        start = block = content.read(READ_BLOCK)
        while block:
            digest.update(block)
            pass_on(block)
            size += len(block)
            block = content.read(READ_BLOCK)
        self.files[path] = digest.hexdigest(), size
        may_be_edited = not self._modes.is_read_only
        if is_setting(path) or (may_be_edited and is_editable(path, size, start, is_executable)):
            self.copied.append(path)


# Puts a package's files in an intake, and returns what else its note is to say.
Unpack = Callable[[Intake], Note]


def fill(directory: Path, modes: Modes, unpack: Unpack) -> Note:
    """Put an entry's files in a new directory, and return their note."""
    intake = Intake(directory, modes)
    return unpack(intake) | intake.note()


def make_entry(
    place: Path,
    fill_directory: Callable[[Path], Note],
    made_meanwhile: Callable[[], StoreEntry | None] = lambda: None,
) -> StoreEntry:
    """Make or replace the entry at a path, unless another process does so first."""
    try:
        with directory_lock(place / _CLAIM):
            if found := made_meanwhile():
                return found
            sweep(place)
            fresh = scratch_beside(place / UNPACKED_FILES)
            try:
                note = fill_directory(fresh)
                _replace_files(place, fresh)
            except OSError as error:
                error.filename = error.filename or str(place)  # A failed write names no file.
                raise
            finally:
                remove(fresh)
            write_file(place / NOTE, json.dumps(note))
    finally:
        with suppress(OSError):  # It is empty after a failure.
            place.rmdir()
    return StoreEntry(place / UNPACKED_FILES, note)


def _replace_files(place: Path, fresh: Path) -> None:
    """Move files into an entry. Old ones go one by one, so other installs find none missing."""
    for name in os.listdir(place):
        if name != UNPACKED_FILES and not name.startswith((_CLAIM, SCRATCH_PREFIX)):
            with suppress(OSError):
                discard(place / name)
    if not (files := place / UNPACKED_FILES).exists():
        fresh.rename(files)
        return
    for path, new in walk(fresh):
        old, is_directory = files / path, new.is_dir(follow_symlinks=False)
        if is_directory != (old.is_dir() and not old.is_symlink()):
            remove(old)
        if is_directory:
            make_directories(old)
        else:
            os.replace(new.path, old)


def note_usage(store: Cache, prefix: Path, keys: Iterable[str]) -> None:
    """Record in a store that a prefix uses some packages, so that `gc` keeps them."""
    note, file = {"prefix": str(prefix), "keys": list(keys)}, store.usage_note(prefix)
    if not (store.is_writable() and store.is_writable(file.parent)):
        return
    if read_cached_json(file) == note:  # Replacing it would wait for the disk.
        os.utime(file.parent)
    else:
        write_file(file, json_text(note))


def keys_in_use(store: Cache, leaving: Collection[Path]) -> tuple[set[str], list[Path]]:
    """Return the keys of the packages that environments use, and the notes of those that are gone.

    The environments in `leaving` count as gone. One store may serve many workspaces.
    """
    keys: set[str] = set()
    outdated, probe = [], PathProbe()
    for file in store.usage_notes():
        note = read_cached_json(file)
        prefix = Path(str(note.get("prefix")))
        if store.usage_note(prefix) != file:  # Not a note of envbuild's.
            continue
        if prefix not in leaving and _may_exist(prefix, probe):
            keys.update(note.get("keys", ()))
        else:
            outdated.append(file)
    return keys, outdated


def _may_exist(prefix: Path, probe: PathProbe) -> bool:
    """Whether an environment is there, or lies where this process cannot tell."""
    try:
        probe.stat(prefix / STATE_DIRECTORY)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True
