"""What loads each ELF file of an environment, and where that file then finds its libraries."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from envbuild.verify.binaries import Binaries
from envbuild.verify.facts import Facts
from envbuild.verify.inventory import Inventory
from envbuild.verify.loader import LibraryNeed, LibrarySource, LinkMap, Loader
from envbuild.verify.named import named_packages
from envbuild.verify.probes import loadables
from envbuild.verify.python_imports import EXTENSION, PythonImports
from envbuild.verify.results import Result, Status, waiver_for
from envbuild.verify.subject import Subject
from envbuild.verify.suppliers import library_path

UNREACHED = "no program in bin and no checked import loads it"
_SHARED_LIBRARY = re.compile(r"(.*/)?lib(64)?/[^/]+\.so(\.\d+)*")


class StartingPoint(NamedTuple):
    """Where a user certainly starts: a program in `bin`, or a module that the checks import.

    A program in Python `is_import` too, since it starts as an import does.
    """

    name: str
    is_import: bool = False
    # Its own code may open libraries that the loader would not find.
    opens_libraries: bool = False
    binds_lazily: bool = False

    def __str__(self) -> str:
        return f"`import {self.name}`" if self.is_import and "/" not in self.name else self.name


class Linkage:
    """The outcome of loading every program and checked import, and then every other ELF file."""

    def __init__(
        self, subject: Subject, inventory: Inventory, binaries: Binaries, facts: Facts
    ) -> None:
        self._facts = facts
        self._subject, self._inventory, self._binaries = subject, inventory, binaries
        self.library_path = library_path(subject)
        self._loader = Loader(subject, inventory, binaries, self.library_path)
        # The files that some starting point loads, or tries to, each with the first of those.
        self.reached: dict[str, StartingPoint] = {}
        # The needs of every file, each with the starting points under which it is met so.
        self.needs: dict[str, dict[LibraryNeed, list[StartingPoint]]] = defaultdict(dict)
        self._named = [each for each in named_packages(subject) if not each.is_proven]
        # The process of each checked import, and of each compiled program of a named package.
        self.processes: dict[StartingPoint, LinkMap] = {}
        named_programs = {path for package in self._named for path in package.programs}
        for name, file in binaries.programs.items():
            start, process = StartingPoint(name), self._loader.start(file)
            self.reached.setdefault(file, start)
            self._record(process, start)
            if name in named_programs:
                self.processes[start] = process
        python = binaries.follow("bin/python")
        self._interpreter = self._loader.start(python) if python else LinkMap()
        # What each checked import opens, in order.
        self._opened = dict(self._imports())
        # Any other file is taken to be opened by a conda program, which would search `lib`.
        rpath = (*self._interpreter.rpath, f"{binaries.root}/lib")
        host = LinkMap(rpath, dict(self._interpreter.by_name))
        for start, paths in self._opened.items():
            process = self.processes[start] = self.importing(start)
            for file in filter(None, map(binaries.follow, paths)):
                self.reached.setdefault(file, start)
            self._record(process, start)
            host.by_name = process.by_name | host.by_name
        self._open_the_rest(host)

    def _record(self, process: LinkMap, start: StartingPoint) -> None:
        """Note that `start` reaches each file of a process, and how their needs were met."""
        for file, needs in process.files.items():
            # Python is a program of its own, and a layer's base has been proven.
            if start.is_import and (file in self._interpreter.files or file.startswith("/")):
                continue
            self.reached.setdefault(file, start)
            for need in needs:
                # The order of imports is known only roughly, so a later one may serve an earlier.
                is_absent = need.source is LibrarySource.NOWHERE
                if not (is_absent and start.is_import and need.name in process.by_name):
                    self.needs[file].setdefault(need, []).append(start)

    def _imports(self) -> Iterator[tuple[StartingPoint, list[str]]]:
        """Yield each checked import, with the compiled files that it is certain to open."""
        subject, imports = self._subject, PythonImports(self._subject, self._facts)
        frameworks = [*subject.framework_modules, *subject.horovod_bindings]
        offered = [(package.name, each) for package in self._named for each in package.loadables]
        offered += [("mpi4py", loadables.module("mpi4py.MPI"))] if subject.has_mpi else []
        for owner, each in offered:
            is_waived = any(
                waiver_for("imports", n, subject.checks.waive) for n in (each.name, owner)
            )
            is_accessory = each.is_program and each.rank != loadables.SECOND
            if is_accessory or (is_waived and each.name not in subject.modules_to_import):
                continue
            modules = [name.replace(":", ".") for name in each.imports]
            imported = imports.of(*modules, with_neighbours=each.name in frameworks)
            paths = [os.path.relpath(file, subject.path) for file in imported.extensions]
            places = (self._binaries.by_name.get(name, []) for name in imported.libraries)
            start = StartingPoint(each.name, True, imported.opens_libraries, imported.binds_lazily)
            yield start, [*(found[0] for found in places if len(found) == 1), *paths]

    def importing(self, *starts: StartingPoint) -> LinkMap:
        """Return Python's process after some checked imports."""
        process = self._interpreter.fork()
        for start in starts:
            for path in self._opened[start]:
                self._loader.open(process, path)
        return process

    def rivals(self) -> Iterator[tuple[StartingPoint, StartingPoint]]:
        """Yield each two imports, in both orders, that load different libraries of one name."""
        loaders: dict[str, dict[StartingPoint, str]] = defaultdict(dict)
        for start in self._opened:
            for name, need in self.processes[start].by_name.items():
                if need.file and "/" not in start.name:
                    loaders[name][start] = need.file
        pairs = (
            (first, second)
            for files in loaders.values()
            if len(set(files.values())) > 1
            for first, second in permutations(files, 2)
            if files[first] != files[second]
        )
        yield from dict.fromkeys(pairs)

    def _open_the_rest(self, host: LinkMap) -> None:
        """Load the files that no starting point reaches.

        A file that nothing needs goes first: what it loads may rely on its search path.
        """
        native = self._binaries.native
        needed = {name for elf in native.values() for name in elf.needed}
        done = set(self.reached)
        for path in sorted(native, key=lambda path: (native[path].soname in needed, path)):
            if path in done:
                continue
            if native[path].interpreter and ".so" not in path:
                process = self._loader.start(path)
            else:
                process = host.fork()
                self._loader.open(process, path)
            for file in process.files.keys() - done:
                done.add(file)
                self.needs[file] = {need: [] for need in process.files[file]}

    @cached_property
    def needed_by(self) -> dict[str, set[str]]:
        """The files that need each library."""
        users = defaultdict(set)
        for file, needs in self.needs.items():
            for need in needs:
                users[need.file].add(file)
        return dict(users)

    def is_offered(self, path: str) -> bool:
        """Return whether a file lies where users link against it or import it, unlike a plugin."""
        if _SHARED_LIBRARY.fullmatch(path):
            return True
        found = "/site-packages/" in path and EXTENSION.fullmatch(os.path.basename(path))
        return bool(
            found and (found["tag"] or loadables.is_extension(f"{self._binaries.root}/{path}"))
        )

    def is_in_use(self, path: str) -> bool:
        """Return whether a file is reached, or is offered and has the libraries to be loaded."""
        if path in self.reached:
            return True
        if not self.is_offered(path):
            return any(map(self.is_offered, self.needed_by.get(path, ())))
        return not any(
            need.is_unmet and need.name not in self._binaries.by_name for need in self.needs[path]
        )

    def finding(
        self, check: str, path: str, fault: str, remedy: str, status: Status = Status.FAILED
    ) -> Result:
        """Return a result about a file, with its owner named."""
        owner = self._inventory.owner(path)
        message = f"{path} of {owner} {fault}" if owner else f"{path} {fault}"
        return Result(check, status, message, remedy, path, owner)
