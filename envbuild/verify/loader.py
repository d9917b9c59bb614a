"""Where glibc's dynamic loader would find each library on the target, as ld.so(8) describes.

What only this host has installed counts for nothing.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from envbuild.knowledge.system_libraries import MANYLINUX, SYSTEM
from envbuild.util.enums import StrEnum
from envbuild.verify.binaries import Binaries
from envbuild.verify.inventory import Inventory
from envbuild.verify.library_path import LibraryPath
from envbuild.verify.subject import Subject
from envbuild.verify.suppliers import Supplier, suppliers_of

_TOKEN = re.compile(r"\$(ORIGIN|LIB|PLATFORM)\b|\$\{(ORIGIN|LIB|PLATFORM)\}")
_SYSTEM_DIRECTORY = re.compile(r"(/usr)?/lib(64)?/")


class Source(StrEnum):
    ENVIRONMENT = "environment"
    SYSTEM = "system"
    # The cluster's own software: an external, oneAPI, or a directory that activation names.
    SITE = "site"
    # The same, where this host cannot look.
    UNSEEN = "unseen"
    # The loader stops at a file of that name which is no library.
    BROKEN = "broken"
    NOWHERE = "nowhere"


class Need(NamedTuple):
    """`by` needs `name`. `supplier` is the site's software that has it, or should."""

    by: str
    name: str
    source: Source
    file: str = ""
    supplier: Supplier | None = None

    @property
    def is_unmet(self) -> bool:
        return self.source in (Source.BROKEN, Source.NOWHERE)


@dataclass
class Process:
    """`rpath` is the program's own, which also serves whatever it opens later."""

    rpath: tuple[str, ...] = ()
    by_name: dict[str, Need] = field(default_factory=dict)
    # The loaded files of the environment, each with its needs.
    files: dict[str, list[Need]] = field(default_factory=dict)

    def fork(self) -> "Process":
        return Process(self.rpath, dict(self.by_name), dict(self.files))


class Loader:
    def __init__(
        self, subject: Subject, inventory: Inventory, binaries: Binaries, library_path: LibraryPath
    ) -> None:
        self._arch = subject.target.arch
        self._inventory, self._binaries = inventory, binaries
        self._library_path = library_path.directories
        self.suppliers = suppliers_of(subject, library_path)
        self._base = (f"{os.path.realpath(subject.base)}/",) if subject.base else ()
        self._listings: dict[str, frozenset[str]] = {}

    def start(self, program: str) -> Process:
        """Everything that is loaded before a program's first instruction."""
        elf = self._binaries.read(program)
        if elf is None:
            return Process()
        origin = os.path.dirname(os.path.join(self._binaries.root, program))
        process = Process(() if elf.runpath else self._expand(elf.rpath, origin))
        self.open(process, program)
        if elf.interpreter and program in process.files:
            process.files[program].append(self._resolve(program, elf.interpreter, origin, ())[0])
        return process

    def open(self, process: Process, path: str) -> None:
        """Load a file and, breadth first, all that it needs, as `dlopen` does."""
        pending: deque[tuple[str, str, tuple[str, ...]]] = deque()

        def admit(file: str, opened_as: str, inherited: tuple[str, ...]) -> None:
            elf = self._binaries.read(file)
            if elf and elf.machine == self._arch and file not in process.files:
                process.files[file] = []
                if elf.soname:
                    loaded = Need(file, elf.soname, Source.ENVIRONMENT, file)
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
                    if need.source is Source.ENVIRONMENT:
                        admit(need.file, opened_as, rpath)
                process.files[file].append(need)

    def _resolve(self, by: str, name: str, origin: str, search: Iterable[str]) -> tuple[Need, str]:
        """The need, and the path at which the loader opens it."""
        paths = self._expand([name], origin) if "/" in name else self._holding(name, search)
        for path in paths:
            if need := self._open_candidate(by, name, path):
                return need, path
        if "/" in name and not _SYSTEM_DIRECTORY.match(name):
            return self._from_site(by, name), ""
        if self._system_has(os.path.basename(name), by):
            return Need(by, name, Source.SYSTEM), ""
        return self._from_site(by, name), ""

    def _open_candidate(self, by: str, name: str, path: str) -> Need | None:
        file = self._binaries.follow(path)
        if file is None:
            return None
        supplier = None
        if file.startswith("/") and not file.startswith(self._base):
            supplier = next((s for s in self.suppliers if s.holds(path) or s.holds(file)), None)
            if supplier is None:
                return None
        elf = self._binaries.read(file)
        if elf and elf.machine != self._arch:
            return None
        source = Source.SITE if supplier else Source.ENVIRONMENT
        return Need(by, name, source if elf else Source.BROKEN, file, supplier)

    def _system_has(self, name: str, by: str) -> bool:
        if SYSTEM.match(name):
            return True
        return bool(MANYLINUX.match(name)) and any(
            "manylinux" in tag for tag in self._inventory.platform_tags(by)
        )

    def _from_site(self, by: str, name: str) -> Need:
        bare = os.path.basename(name)
        for supplier in self.suppliers:
            for path in self._holding(bare, supplier.directories_for(name)):
                file = self._binaries.follow(path)
                elf = self._binaries.read(file) if file else None
                if file and elf and elf.machine == self._arch:
                    return Need(by, name, Source.SITE, file, supplier)
        for supplier in self.suppliers:
            if not supplier.is_visible and supplier.may_supply(name):
                return Need(by, name, Source.UNSEEN, supplier=supplier)
        expected = (supplier for supplier in self.suppliers if supplier.should_supply(name))
        return Need(by, name, Source.NOWHERE, supplier=next(expected, None))

    def _holding(self, name: str, folders: Iterable[str]) -> Iterator[str]:
        for folder in folders:
            if folder not in self._listings:
                try:
                    self._listings[folder] = frozenset(os.listdir(self._binaries.real_path(folder)))
                except OSError:
                    self._listings[folder] = frozenset()
            if name in self._listings[folder]:
                yield f"{folder}/{name}"

    def _expand(self, entries: Iterable[str], origin: str) -> tuple[str, ...]:
        """A relative entry starts at the user's directory, and so finds nothing of ours."""
        values = {"ORIGIN": origin, "LIB": "lib64", "PLATFORM": self._arch}
        paths = (_TOKEN.sub(lambda token: values[token[1] or token[2]], e) for e in entries)
        return tuple(self._without_detours(path) for path in paths if path.startswith("/"))

    def _without_detours(self, path: str) -> str:
        """Each `$ORIGIN/../lib` would otherwise make the next origin longer, and new to us."""
        detour, up, rest = path.rpartition("/..")
        if up and rest[:1] in ("", "/"):
            path = self._binaries.real_path(detour + up) + rest
        return os.path.normpath(path)
