"""What loads each ELF file of an environment, and where that file then finds its libraries."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from envbuild.verify.binaries import Binaries
from envbuild.verify.inventory import Inventory
from envbuild.verify.loader import LibraryNeed, LinkMap, Loader
from envbuild.verify.python_imports import EXTENSION, PythonImports
from envbuild.verify.results import Result, Status
from envbuild.verify.subject import Subject
from envbuild.verify.suppliers import library_path

UNREACHED = "no program in bin and no checked import loads it"
_SHARED_LIBRARY = re.compile(r"(.*/)?lib(64)?/[^/]+\.so(\.\d+)*")


class StartingPoint(NamedTuple):
    """Where a user certainly starts: a program in `bin`, or a module that the checks import."""

    name: str
    is_import: bool = False
    # Its own code may open libraries that the loader would not find.
    opens_libraries: bool = False

    def __str__(self) -> str:
        return f"`import {self.name}`" if self.is_import else self.name


class Linkage:
    """The outcome of loading every program and checked import, and then every other ELF file."""

    def __init__(self, subject: Subject, inventory: Inventory, binaries: Binaries) -> None:
        self._subject, self._inventory, self._binaries = subject, inventory, binaries
        self.library_path = library_path(subject)
        self._loader = Loader(subject, inventory, binaries, self.library_path)
        # The files that some starting point loads, or tries to, each with the first of those.
        self.reached: dict[str, StartingPoint] = {}
        # The needs of every file, each with the starting points under which it is met so.
        self.needs: dict[str, dict[LibraryNeed, list[StartingPoint]]] = defaultdict(dict)
        for name, file in binaries.programs.items():
            self.reached.setdefault(file, StartingPoint(name))
            self._record(self._loader.start(file), StartingPoint(name))
        python = binaries.follow("bin/python")
        interpreter = self._loader.start(python) if python else LinkMap()
        # Any other file is taken to be opened by a conda program, which would search `lib`.
        host = LinkMap((*interpreter.rpath, f"{binaries.root}/lib"), dict(interpreter.by_name))
        for process in self._imports(interpreter):
            host.by_name = process.by_name | host.by_name
        self._open_the_rest(host)

    def _record(self, process: LinkMap, start: StartingPoint) -> None:
        """Note that `start` reaches each file of a process, and how their needs were met."""
        for file, needs in process.files.items():
            self.reached.setdefault(file, start)
            for need in needs:
                # The order of imports is known only roughly, so a later one may serve an earlier.
                if not (need.is_unmet and start.is_import and need.name in process.by_name):
                    self.needs[file].setdefault(need, []).append(start)

    def _imports(self, interpreter: LinkMap) -> Iterator[LinkMap]:
        """Load what each checked import would, and yield the process afterwards."""
        subject, imports = self._subject, PythonImports(self._subject)
        frameworks = [*subject.framework_modules, *subject.horovod_bindings]
        for module in [*subject.modules_to_import, *(["mpi4py.MPI"] if subject.has_mpi else [])]:
            imported = imports.of(module, with_neighbours=module in frameworks)
            start, process = (
                StartingPoint(module, True, imported.opens_libraries),
                interpreter.fork(),
            )
            paths = [os.path.relpath(file, subject.path) for file in imported.extensions]
            places = (self._binaries.by_name.get(name, []) for name in imported.libraries)
            for path in [*(found[0] for found in places if len(found) == 1), *paths]:
                self.reached.setdefault(self._binaries.follow(path) or path, start)
                self._loader.open(process, path)
            process.files = {f: n for f, n in process.files.items() if f not in interpreter.files}
            self._record(process, start)
            yield process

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
        is_importable = "/site-packages/" in path and not os.path.basename(path).startswith("lib")
        return bool(
            _SHARED_LIBRARY.fullmatch(path)
            or (is_importable and EXTENSION.fullmatch(os.path.basename(path)))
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
