"""A model of glibc's dynamic loader, which finds each library as ld.so(8) would on the target.

What only this host has installed counts for nothing.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from envbuild.knowledge.platforms import hwcaps_of
from envbuild.knowledge.system_libraries import MANYLINUX, SYSTEM
from envbuild.util.enums import StrEnum
from envbuild.util.versions import numbers
from envbuild.verify.binaries import Binaries
from envbuild.verify.inventory import Inventory
from envbuild.verify.subject import Subject
from envbuild.verify.suppliers import LibraryPath, Supplier, suppliers_of

_TOKEN = re.compile(r"\$(ORIGIN|LIB|PLATFORM)\b|\$\{(ORIGIN|LIB|PLATFORM)\}")
_SYSTEM_DIRECTORY = re.compile(r"(/usr)?/lib(64)?/")


class LibrarySource(StrEnum):
    """Where the loader finds a library."""

    ENVIRONMENT = "environment"
    SYSTEM = "system"
    # The cluster's own software: an external, oneAPI, or a directory that activation names.
    SITE = "site"
    # The same, where this host cannot look.
    UNSEEN = "unseen"
    # The loader stops at a file of that name which is no library.
    BROKEN = "broken"
    # The loader takes a file from a `stubs` directory, which is only there to link against.
    STUB = "stub"
    NOWHERE = "nowhere"


class LibraryNeed(NamedTuple):
    """The file `by` needs the library `name`, and the loader resolves that to `file`.

    `supplier` is the site's software that has the library, or should.
    """

    by: str
    name: str
    source: LibrarySource
    file: str = ""
    supplier: Supplier | None = None

    @property
    def is_unmet(self) -> bool:
        return self.source in (LibrarySource.BROKEN, LibrarySource.STUB, LibrarySource.NOWHERE)


@dataclass
class LinkMap:
    """What one process has loaded.

    `rpath` is the program's own, which also serves whatever it opens later.
    """

    rpath: tuple[str, ...] = ()
    by_name: dict[str, LibraryNeed] = field(default_factory=dict)
    # The loaded files of the environment, each with its needs.
    files: dict[str, list[LibraryNeed]] = field(default_factory=dict)

    def fork(self) -> "LinkMap":
        return LinkMap(self.rpath, dict(self.by_name), dict(self.files))


class Loader:
    """Loads an environment's files into a `LinkMap`, without running anything."""

    def __init__(
        self, subject: Subject, inventory: Inventory, binaries: Binaries, library_path: LibraryPath
    ) -> None:
        self._arch = subject.target.arch
        self._inventory, self._binaries = inventory, binaries
        self._library_path = library_path.directories
        self.suppliers = suppliers_of(subject, library_path)
        self._base = (f"{os.path.realpath(subject.base)}/",) if subject.base else ()
        target = subject.target
        levels = hwcaps_of(target.arch, target.cpu) if numbers(target.glibc) >= (2, 33) else []
        self._hwcaps = [f"glibc-hwcaps/{level}" for level in levels]
        self._listing = cache(self._list)

    def start(self, program: str) -> LinkMap:
        """Return all that is loaded before a program's first instruction."""
        elf = self._binaries.read(program)
        if elf is None:
            return LinkMap()
        origin = os.path.dirname(os.path.join(self._binaries.root, program))
        process = LinkMap(() if elf.runpath else self._expand(elf.rpath, origin))
        self.open(process, program)
        if elf.interpreter and program in process.files:
            process.files[program].append(self._resolve(program, elf.interpreter, origin, ())[0])
        return process

    def open(self, process: LinkMap, path: str) -> None:
        """Load a file and, breadth first, all that it needs, as `dlopen` does."""
        pending: deque[tuple[str, str, tuple[str, ...]]] = deque()

        def admit(file: str, opened_as: str, inherited: tuple[str, ...]) -> None:
            elf = self._binaries.read(file)
            if elf and elf.machine == self._arch and file not in process.files:
                process.files[file] = []
                if elf.soname:
                    loaded = LibraryNeed(file, elf.soname, LibrarySource.ENVIRONMENT, file)
                    process.by_name.setdefault(elf.soname, loaded)
                # A library's $ORIGIN is where it was found, even if that is a link.
                pending.append((file, os.path.dirname(opened_as), inherited))

        if first := self._binaries.follow(path):
            admit(first, os.path.join(self._binaries.root, path), process.rpath)
        while pending:
            file, origin, inherited = pending.popleft()
            elf = self._binaries.read(file)
            assert elf is not None
            if elf.runpath:
                rpath, search = inherited, self._library_path + self._expand(elf.runpath, origin)
            else:
                rpath = tuple(dict.fromkeys(self._expand(elf.rpath, origin) + inherited))
                search = rpath + self._library_path
            for name in elf.needed:
                if name in process.by_name:
                    need = process.by_name[name]._replace(by=file)
                else:
                    need, opened_as = self._resolve(file, name, origin, search)
                    if not need.is_unmet and "/" not in name:
                        process.by_name[name] = need
                    if need.source is LibrarySource.ENVIRONMENT:
                        admit(need.file, opened_as, rpath)
                process.files[file].append(need)

    def _resolve(
        self, by: str, name: str, origin: str, search: Iterable[str]
    ) -> tuple[LibraryNeed, str]:
        """Find a library. Return the need, and the path at which the loader opens it."""
        paths = self._expand([name], origin) if "/" in name else self._holding(name, search)
        for path in paths:
            if need := self._open_candidate(by, name, path):
                return need, path
        if "/" in name and not _SYSTEM_DIRECTORY.match(name):
            return self._from_site(by, name), ""
        if self._system_has(os.path.basename(name), by):
            return LibraryNeed(by, name, LibrarySource.SYSTEM), ""
        return self._from_site(by, name), ""

    def _open_candidate(self, by: str, name: str, path: str) -> LibraryNeed | None:
        """Return the need as this path would meet it, or None if the loader would look further."""
        file = self._binaries.follow(path)
        if file is None:
            return None
        if "stubs" in (path.split("/")[-2], Path(file).parent.name):
            return LibraryNeed(by, name, LibrarySource.STUB, file)
        supplier = None
        if file.startswith("/") and not file.startswith(self._base):
            supplier = next((s for s in self.suppliers if s.holds(path) or s.holds(file)), None)
            if supplier is None:
                return None
        elf = self._binaries.read(file)
        if elf and elf.machine != self._arch:
            return None
        source = LibrarySource.SITE if supplier else LibrarySource.ENVIRONMENT
        return LibraryNeed(by, name, source if elf else LibrarySource.BROKEN, file, supplier)

    def _system_has(self, name: str, by: str) -> bool:
        if SYSTEM.match(name):
            return True
        return bool(MANYLINUX.match(name)) and any(
            "manylinux" in tag for tag in self._inventory.platform_tags(by)
        )

    def _from_site(self, by: str, name: str) -> LibraryNeed:
        """Look for a library in the cluster's software, where the loader's places lack it."""
        bare = os.path.basename(name)
        for supplier in self.suppliers:
            for path in self._holding(bare, supplier.directories_for(name)):
                file = self._binaries.follow(path)
                elf = self._binaries.read(file) if file else None
                if file and elf and elf.machine == self._arch:
                    return LibraryNeed(by, name, LibrarySource.SITE, file, supplier)
        for supplier in self.suppliers:
            if not supplier.is_visible and supplier.may_supply(name):
                return LibraryNeed(by, name, LibrarySource.UNSEEN, supplier=supplier)
        expected = (supplier for supplier in self.suppliers if supplier.should_supply(name))
        return LibraryNeed(by, name, LibrarySource.NOWHERE, supplier=next(expected, None))

    def _holding(self, name: str, folders: Iterable[str]) -> Iterator[str]:
        """Yield the path of `name` in each of the directories that has it."""
        for folder in folders:
            if "glibc-hwcaps" in self._listing(folder):
                yield from self._holding(name, (f"{folder}/{level}" for level in self._hwcaps))
            if name in self._listing(folder):
                yield f"{folder}/{name}"

    def _list(self, folder: str) -> frozenset[str]:
        try:
            return frozenset(os.listdir(self._binaries.real_path(folder)))
        except OSError:
            return frozenset()

    def _expand(self, entries: Iterable[str], origin: str) -> tuple[str, ...]:
        """Fill in `$ORIGIN` and its like, and drop relative entries, which find nothing of ours."""
        values = {"ORIGIN": origin, "LIB": "lib64", "PLATFORM": self._arch}
        paths = (_TOKEN.sub(lambda token: values[token[1] or token[2]], e) for e in entries)
        return tuple(self._without_detours(path) for path in paths if path.startswith("/"))

    def _without_detours(self, path: str) -> str:
        """Resolve `..`, or each `$ORIGIN/../lib` would make the next origin a longer one."""
        detour, up, rest = path.rpartition("/..")
        if up and rest[:1] in ("", "/"):
            path = self._binaries.real_path(detour + up) + rest
        return os.path.normpath(path)
