"""Single symbols: those that a file needs, and that nothing in its process defines.

Where it cannot be known what a library defines, a symbol that it might define is not missed.
"""

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

from envbuild.elf.reader import DamagedElf, Symbols, read_symbols
from envbuild.errors import abridge
from envbuild.knowledge.system_libraries import GPU_DRIVERS, SYSTEM_LIBRARIES
from envbuild.verify.binaries import Binaries
from envbuild.verify.inspection import Inspection
from envbuild.verify.loader import LibraryNeed, LibrarySource, LinkMap
from envbuild.verify.results import Result, waiver_for

_RUNTIMES = f"{SYSTEM_LIBRARIES['C library']} {SYSTEM_LIBRARIES['Compiler runtime']}".split()
_OF_PYTHON = (b"Py", b"_Py")
_OF_CXX = b"_Z"
_OF_DRIVERS = (b"cu", b"nv", b"drm", b"amdgpu", b"ze")
_CLASH = "choose versions that were built for each other, or put them in separate recipes"


def missed_symbols(inspection: Inspection) -> list[Result]:
    """Return a failure for each file that misses symbols, under one starting point or two imports.

    An import that has succeeded on this host has shown that it misses none alone.
    """
    linkage, resolver = inspection.linkage, SymbolResolver(inspection.binaries)
    findings: dict[str, Result] = {}

    def add(missed: MissedSymbols, outcome: str, remedy: str) -> None:
        where = f"{missed.library} lacks" if missed.library else "nothing that is loaded defines"
        fault = f"needs the symbol {abridge(missed.names, 3)}, which {where}, so {outcome}"
        findings.setdefault(missed.file, linkage.finding("symbols", missed.file, fault, remedy))

    for start, process in linkage.processes.items():
        if inspection.really_loaded(start) is not None:
            continue
        files = list(process.files)
        if start.binds_lazily or not start.is_import:  # Such a file may lack what it never calls.
            program = [] if start.is_import else files[:1]
            files = [f for f in files if f in program or _binds_now(inspection.binaries, f)]
        for missed in resolver.missed(process, files, opens_libraries=start.opens_libraries):
            owner = inspection.inventory.owner(missed.library)
            pin = f", or pin the {owner} that it was built against" if owner else ""
            add(missed, f"{start} fails", f"choose another build{pin}")
    # Importing all in two orders does not try every pair, so these are judged on any host.
    for first, second in linkage.rivals():
        paths = (f"{first.name},{second.name}", first.name, second.name)
        is_waived = any(waiver_for("imports", p, inspection.subject.checks.waive) for p in paths)
        if is_waived or second.binds_lazily:
            continue
        together, alone = linkage.importing(first, second), linkage.processes[second]
        files = [file for file in alone.files if file in together.files]
        missed_in = partial(resolver.missed, files=files, opens_libraries=second.opens_libraries)
        anyway = {missed.file for missed in missed_in(alone)}
        for missed in missed_in(together):
            if missed.file not in anyway:
                add(missed, f"`import {first.name}, {second.name}` fails in that order", _CLASH)
    return list(findings.values())


def _binds_now(binaries: Binaries, file: str) -> bool:
    return bool((elf := binaries.read(file)) and elf.binds_now)


class MissedSymbols(NamedTuple):
    """The symbols that `file` does not get, and the library that most likely should have them."""

    file: str
    names: list[str]
    library: str


class SymbolResolver:
    """Looks up the symbols of an environment's processes, reading each file once."""

    def __init__(self, binaries: Binaries) -> None:
        self._binaries = binaries
        self._symbols = cache(self._read)
        self._beyond = cache(self._beyond_its_libraries)

    def _read(self, file: str) -> Symbols | None:
        with suppress(OSError, DamagedElf):
            return read_symbols(os.path.join(self._binaries.root, file))
        return None

    def missed(
        self, process: LinkMap, files: Iterable[str], *, opens_libraries: bool
    ) -> Iterator[MissedSymbols]:
        """Yield what each of these files of a process misses.

        Code that `opens_libraries` itself may get a symbol from anywhere in the environment.
        """
        for file in files:
            if file.startswith("/"):  # A layer's base has been proven.
                continue
            needs = process.files[file]
            names = self._beyond(file, tuple(needs), _closure(process, file))
            names = self._without(names, process.files)
            if names and opens_libraries:
                names = self._without(names, self._openable(process))
            if names:
                readable = sorted(name.decode(errors="replace") for name in names)
                yield MissedSymbols(file, readable, self._likely_library(needs, names))

    def _beyond_its_libraries(
        self, file: str, needs: tuple[LibraryNeed, ...], reached: tuple[LibraryNeed, ...]
    ) -> set[bytes]:
        """Return the symbols of a file that the libraries which it reaches cannot have."""
        symbols = self._symbols(file)
        unknown = [need for need in reached if not (need.file and self._symbols(need.file))]
        if symbols is None or any(need.source is not LibrarySource.SYSTEM for need in unknown):
            return set()
        from_system = {need.name for need in needs if need.source is LibrarySource.SYSTEM}
        names = {name for name, library in symbols.needed.items() if library not in from_system}
        names = self._without(names, [need.file for need in reached if need.file])
        others = {os.path.basename(need.name) for need in unknown}.difference(_RUNTIMES)
        if not all(map(GPU_DRIVERS.match, others)):  # X11 and its like have C interfaces.
            names = {name for name in names if name.startswith(_OF_CXX)}
        elif others:
            names = {name for name in names if not name.lower().startswith(_OF_DRIVERS)}
        if not self._has_python:
            names = {name for name in names if not name.startswith(_OF_PYTHON)}
        return {name for name in names if not _is_in_a_runtime(name)}

    @cached_property
    def _has_python(self) -> bool:
        """Whether its Python is an ELF file, and not a script that starts another."""
        python = self._binaries.follow("bin/python")
        return bool(python and self._binaries.read(python))

    def _without(self, names: set[bytes], files: Iterable[str]) -> set[bytes]:
        for file in files:
            if names and (symbols := self._symbols(file)):
                names = names - symbols.defined
        return names

    def _openable(self, process: LinkMap) -> list[str]:
        """Return the other libraries. A twin of one that is loaded would not be opened."""
        native = self._binaries.native.items()
        return [path for path, elf in native if elf.soname not in process.by_name]

    def _likely_library(self, needs: list[LibraryNeed], names: set[bytes]) -> str:
        """Return the library with a symbol that starts most like the first of `names`."""
        wanted = min(names)

        def likeness(file: str) -> int:
            near = symbols.defined if (symbols := self._symbols(file)) else set()
            for length in range(1, len(wanted) + 1):
                if not (near := {name for name in near if name.startswith(wanted[:length])}):
                    return length
            return len(wanted) + 1

        files = [need.file for need in needs if need.file and need.name not in _RUNTIMES]
        return max(files, key=likeness, default="")


def _closure(process: LinkMap, file: str) -> tuple[LibraryNeed, ...]:
    """Return the needs of a file and of all that it needs, one for each name."""
    found: dict[str, LibraryNeed] = {}
    pending = [file]
    for each in pending:
        for need in process.files.get(each, ()):
            if need.name not in found:
                found[need.name] = need
                pending.append(need.file)
    return tuple(found.values())


@cache
def _is_in_a_runtime(name: bytes) -> bool:
    """Return whether the C library or a compiler's runtime defines a symbol.

    A file that was linked without one names no version of it. This host's copies serve as the
    list of names, which is nearly the same on every architecture.
    """
    return any(hasattr(library, name.decode(errors="replace")) for library in _host_runtimes())


@cache
def _host_runtimes() -> list[ctypes.CDLL]:
    libraries = []
    for name in _RUNTIMES:
        with suppress(OSError):
            libraries += [ctypes.CDLL(name)] if name.startswith("lib") else []
    return libraries
