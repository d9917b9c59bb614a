"""The locked libraries that LD_LIBRARY_PATH could hide, and how each can be put first on it.

The loader searches an RPATH, then LD_LIBRARY_PATH, and then a RUNPATH, so what no RPATH leads to is
at risk. An install lists those libraries. What the site and the user have is known only at
activation, where shell/library_path.bash compares it with the list.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from envbuild.elf.reader import DamagedElf, Elf, read_elf
from envbuild.knowledge.system_libraries import GPU_DRIVERS, MANYLINUX, MPI_LIBRARIES, SYSTEM
from envbuild.model.externals import external_mpi
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.util.files import digest_of, remove, walk

LIBRARY_LIST = "libraries"
_LINKS = f"{STATE_DIRECTORY}/library-links"
_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_LIBRARY_NAME = re.compile(r"lib.*\.so(\.\d\w*)*")
# A path with one of these can be no entry of the list, or of LD_LIBRARY_PATH.
_SEPARATORS = re.compile(r"[:;\n]")


class LockedLibrary(NamedTuple):
    """A line of the list, whose fields stand between semicolons.

    `file` is the copy that a RUNPATH leads to, and is empty if no file is known to load that.
    `directory` has the library, and `entries` put that on LD_LIBRARY_PATH. Only a stack with
    externals has those two.
    """

    name: str
    file: str
    directory: str = ""
    entries: str = ""


def read_library_list(prefix: Prefix) -> list[LockedLibrary]:
    """Return an environment's list. One that an earlier release made has none."""
    try:
        text = os.fsdecode((prefix.state / LIBRARY_LIST).read_bytes())
    except FileNotFoundError:
        return []
    rows = (line.split(";") for line in text.split("\n"))
    return [LockedLibrary(*row) for row in rows if len(row) == len(LockedLibrary._fields)]


def list_libraries(prefix: Prefix, base: Prefix | None = None) -> dict[str, str]:
    """Make the links that an environment's list names, and return the list by its path, if any.

    A layer's list starts with that of its `base`.
    """
    remove(prefix.path / _LINKS)
    rows = [*(read_library_list(base) if base else ()), *_Libraries(prefix, base).at_risk()]
    text = "".join(";".join(row) + "\n" for row in rows)
    return {f"{STATE_DIRECTORY}/{LIBRARY_LIST}": text} if text else {}


def directories_to_put_first(prefix: Prefix, folders: Iterable[str]) -> list[str]:
    """Return what activation puts before these directories of externals, in search order."""
    names = set[str]()
    for folder in folders:
        with suppress(OSError):
            names.update(os.listdir(folder))
    rows = reversed(read_library_list(prefix))
    return list(dict.fromkeys(row.directory for row in rows if row.directory and row.name in names))


class _Libraries:
    """The ELF files of an environment. A path names one where it lies now, in a real directory."""

    def __init__(self, prefix: Prefix, base: Prefix | None) -> None:
        self._prefix, self._lock = prefix, prefix.stored_lock.lock
        self._root = os.path.realpath(prefix.path)
        self._roots = {os.path.realpath(each.path): each for each in (prefix, base) if each}
        self._externals = self._lock.stack.target.externals
        self._elves: dict[str, Elf | None] = {}
        self._for_linking: dict[str, bool] = {}
        self._real_path = cache(os.path.realpath)
        self._listings: dict[str, list[str]] = {}
        # The copies of each library that a file needs, and finds through its RUNPATH.
        self._needed: dict[str, list[str]] = {}

    def at_risk(self) -> Iterator[LockedLibrary]:
        """Yield each library that a directory on LD_LIBRARY_PATH could hide."""
        files = {path: elf for path in self._candidates() if (elf := self._read(path))}
        for path, elf in files.items():
            folders = self._expand(elf.runpath, path)
            for name in elf.needed:
                if found := self._find(name, folders):
                    self._needed.setdefault(name, []).append(found)
        homes = {name: copies[0] for name, copies in self._needed.items()}
        if self._externals:
            homes = self._possibly_loaded(files) | homes
        for name, path in sorted(homes.items()):
            file = self._at_runtime(path) if name in self._needed else ""
            if not _SEPARATORS.search(self._at_runtime(path)):
                yield LockedLibrary(name, file, *(self._way_to(path) if self._externals else ()))

    def _possibly_loaded(self, files: dict[str, Elf]) -> dict[str, str]:
        """Return the other libraries that no external may hide, each with the copy to load.

        Those are what a file needs and has no path to, what it may open by name through its
        RUNPATH, and whatever the sources that finish.sh has yet to build may link against.
        """
        unmet, searched = set[str](), set[str]()
        for path, elf in files.items():
            folders = self._expand(elf.runpath or elf.rpath, path)
            if elf.runpath:
                searched.update(folders)
            elif ".so" in os.path.basename(path):  # It inherits the RPATH of a conda program.
                folders += [f"{root}/lib" for root in self._roots]
            unmet.update(name for name in elf.needed if not self._find(name, folders))
        builds = (package.needs_build for package in self._lock.pip.values())
        awaits_builds = self._prefix.record.foreign and any(builds)
        homes: dict[str, str] = {}
        for path in sorted(files, key=lambda path: (path.count("/"), path)):
            folder, name = os.path.split(path)
            if SYSTEM.match(name) or MANYLINUX.match(name) or self._is_the_sites(name):
                continue
            may_be_used = awaits_builds or (folder in searched and self._can_go_first(folder))
            if name in unmet or (may_be_used and _LIBRARY_NAME.fullmatch(name)):
                homes.setdefault(name, path)
        return homes

    def _way_to(self, path: str) -> tuple[str, str]:
        """Return a directory from which a library can be loaded, and the entries that name it."""
        folder = os.path.dirname(path)
        if not self._can_go_first(folder):
            folder = self._link_directory(path)
        directory = self._at_runtime(folder)
        if not any(map(_harms_ssh, self._listing(folder))):
            return directory, directory
        # The loader puts the program's directory for $ORIGIN, so these lead nowhere for the host's.
        # A layer's Python is a link to its base's.
        ways = (os.path.relpath(folder, f"{root}/{STATE_DIRECTORY}") for root in self._roots)
        return directory, ":".join(f"$ORIGIN/../{STATE_DIRECTORY}/{way}" for way in ways)

    def _can_go_first(self, folder: str) -> bool:
        """Tell whether a whole directory can stand on LD_LIBRARY_PATH, and hide nothing itself."""
        if self._split(folder)[1] in ("lib", "lib64"):
            return False
        for name in self._listing(folder):
            path = f"{folder}/{name}"
            if _harms_ssh(name) or self._is_the_sites(name):
                return False
            copies = {os.path.realpath(copy) for copy in self._needed.get(name, ())}
            if copies and copies != {os.path.realpath(path)}:
                return False
        return True

    def _link_directory(self, path: str) -> str:
        """Make a directory of links that serves in place of a library's own, and return it.

        A library takes $ORIGIN from its link, so all that it finds that way is linked too, at the
        same relative place. So are its package's other libraries, which it may open by name.
        """
        folder, owner = os.path.dirname(path), self._owners.get(path)
        place = digest_of(self._split(folder)[1])[:8]
        top = f"{self._root}/{_LINKS}/{owner or os.path.basename(path)}-{place}"
        beside = (self._find(name, [folder]) for name in self._listing(folder))
        members = [each for each in beside if each and owner and self._owners.get(each) == owner]
        pending: list[tuple[str, list[str]]] = [(each, []) for each in (*members, path)]
        while pending:
            file, inherited = pending.pop()
            root, relative = self._split(file)
            link, elf = f"{top}/{relative}", self._read(file)
            if elf is None or os.path.lexists(link):
                continue
            os.makedirs(os.path.dirname(link), exist_ok=True)
            own = root == self._root
            os.symlink(os.path.relpath(file, os.path.dirname(link)) if own else file, link)
            moving = [entry for entry in elf.runpath or elf.rpath if _ORIGIN.match(entry)]
            folders = [*self._expand(moving, file), *inherited]
            found = (self._find(name, folders) for name in elf.needed)
            pending += [(each, inherited if elf.runpath else folders) for each in found if each]
        return f"{top}/{self._split(folder)[1]}"

    @cached_property
    def _owners(self) -> dict[str, str]:
        """The package of each library."""
        owners: dict[str, str] = {}
        for root, prefix in self._roots.items():
            files = {path: wheel for path, (wheel, _) in prefix.record.pip_files.items()}
            for record in prefix.conda_records({}):
                files |= dict.fromkeys(record.get("files", ()), record["name"])
            owners |= {f"{root}/{path}": name for path, name in files.items() if ".so" in path}
        return owners

    def _candidates(self) -> list[str]:
        """Return the files that, by their names, may be libraries or programs."""
        paths = []
        for relative, entry in walk(Path(self._root)):
            # A program takes $ORIGIN from its real path, so a link to one adds nothing.
            is_program = "." not in (name := entry.name) or relative.startswith("bin/")
            may_load = ".so" in name or (is_program and _is_executable(entry))
            if may_load and not relative.startswith(STATE_DIRECTORY):
                paths.append(f"{self._root}/{relative}")
        return sorted(paths)

    def _find(self, name: str, folders: Iterable[str]) -> str | None:
        """Return the first library of a name in the directories, unless the site supplies it."""
        if "/" in name or self._is_the_sites(name):
            return None
        paths = (f"{folder}/{name}" for folder in folders if name in self._listing(folder))
        return next(filter(self._read, paths), None)

    def _is_the_sites(self, name: str) -> bool:
        """Tell whether a library must be the site's whatever the lock holds."""
        patterns = MPI_LIBRARIES if external_mpi(self._externals) else ()
        return bool(GPU_DRIVERS.match(name)) or any(fnmatchcase(name, each) for each in patterns)

    def _read(self, path: str) -> Elf | None:
        """Return an ELF file, if it is the environment's and the target is meant to load it."""
        if path not in self._elves:
            self._elves[path] = None
            real = os.path.realpath(path) if os.path.islink(path) else path
            folders = map(os.path.dirname, (path, real))
            if os.path.isfile(real) and not any(map(self._is_not_for_loading, folders)):
                with suppress(OSError, DamagedElf):
                    elf = read_elf(real, in_full=False) if real == path else self._read(real)
                    if elf and elf.machine == self._lock.stack.target.arch:
                        self._elves[path] = elf
        return self._elves[path]

    def _is_not_for_loading(self, folder: str) -> bool:
        """Tell whether a directory lies outside, among stubs, or in a compiler's sysroot."""
        if folder in self._roots or not self._split(folder)[0]:
            return folder not in self._roots
        if folder not in self._for_linking:
            c_libraries = (f"{folder}/{each}/libc.so.6" for each in (".", "lib", "lib64"))
            self._for_linking[folder] = (
                os.path.basename(folder) == "stubs"
                or any(map(os.path.lexists, c_libraries))
                or self._is_not_for_loading(os.path.dirname(folder))
            )
        return self._for_linking[folder]

    def _listing(self, folder: str) -> list[str]:
        """Return the names in a directory that may be libraries."""
        if folder not in self._listings:
            self._listings[folder] = []
            with suppress(OSError):
                self._listings[folder] = sorted(n for n in os.listdir(folder) if ".so" in n)
        return self._listings[folder]

    def _expand(self, entries: Iterable[str], file: str) -> list[str]:
        """Return the directories of the environment that a file's search path names."""
        home, folders = self._prefix.record.runtime_prefix, []
        for entry in entries:
            if f"{entry}/".startswith(f"{home}/"):
                entry = self._root + entry.removeprefix(home)
            entry = _ORIGIN.sub(lambda _: os.path.dirname(file), entry)
            if entry.startswith("/") and self._split(folder := self._real_path(entry))[0]:
                folders.append(folder)
        return folders

    def _split(self, path: str) -> tuple[str, str]:
        """Return the prefix that a path lies in, or "" for none, and the rest of the path."""
        root = next((root for root in self._roots if f"{path}/".startswith(f"{root}/")), "")
        return root, path[len(root) + 1 :]

    def _at_runtime(self, path: str) -> str:
        root, relative = self._split(path)
        return f"{self._roots[root].record.runtime_prefix}/{relative}"


def _is_executable(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and bool(entry.stat().st_mode & 0o111)


def _harms_ssh(name: str) -> bool:
    """Tell whether the host's ssh would refuse to start with another build of a library."""
    return name.startswith("libcrypto.so")
