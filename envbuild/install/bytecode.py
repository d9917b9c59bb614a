"""Compiling `.pyc` files, which the users of a shared environment could not write themselves.

Compiling takes most of an install's time, so each package's results are kept in the store.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import InstallFailed
from envbuild.install.commands import TargetCommand, run_command
from envbuild.install.hard_links import copy_file, in_parallel, link_or_copy
from envbuild.install.layout import Layout, PlacedPackage
from envbuild.install.link import Linker
from envbuild.install.store import Intake, Note, StoreEntry
from envbuild.install.stores import Stores
from envbuild.lock.model import Package
from envbuild.report import Reporter
from envbuild.util.versions import minor_version

_COMPILED = re.compile(r"(.+?)\.[\w-]+(\.opt-\d)?\.pyc", re.S)
# Runs on the environment's own Python, which may be 3.6. Unlike compileall, it leaves alone every
# valid .pyc that a package ships, and files that do not compile are no failure: tests hold many.
# Python puts the real path in place of the relative one when it imports the file.
_COMPILER = """\
import importlib.util, os, py_compile, struct, sys, warnings
warnings.simplefilter("ignore")
def is_compiled(source):
    folder, _, name = source.rpartition("/")
    try:
        file = os.open("%s/__pycache__/%s.%s.pyc" % (folder, name[:-3], tag), os.O_RDONLY)
        head = os.read(file, 16)
        os.close(file)
        facts = os.stat(source)
    except OSError:
        return False
    stamp = struct.pack("<II", int(facts.st_mtime) & 0xFFFFFFFF, facts.st_size & 0xFFFFFFFF)
    by_hash = sys.version_info >= (3, 7) and head[4:5] in (b"\\1", b"\\3")
    return head[:4] == importlib.util.MAGIC_NUMBER and (by_hash or stamp in head)
tag = sys.implementation.cache_tag
sources = [folder + "/" + name for root in sys.argv[1:] for folder, _, names in os.walk(root)
           for name in names if name.endswith(".py")]
workers = min(len(os.sched_getaffinity(0)), 16)
for worker in range(workers):
    if os.fork() == 0:
        for source in sources[worker::workers]:
            try:
                is_compiled(source) or py_compile.compile(source, doraise=True)
            except (py_compile.PyCompileError, FileNotFoundError):
                pass
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(workers)]))
"""


def bytecode_command(python: Package, layout: Layout) -> TargetCommand:
    """Return the command that compiles the environment's sources, wherever its prefix lies."""
    version = minor_version(python.version)
    roots = [f"lib/python{version}", f"lib/python{version}t", f"lib/pypy{version}"]
    site_packages = layout.site_packages
    if site_packages and not site_packages.startswith(tuple(f"{root}/" for root in roots)):
        roots.append(site_packages)
    argv = ["bin/python", "-S", "-c", _COMPILER, *roots]
    # With one seed, old Pythons too compile one source to the same bytes each time.
    return TargetCommand("compile .pyc files", argv, {"PYTHONHASHSEED": "0"})


class Sources(NamedTuple):
    """The files of an entry that a prefix has unchanged: each path there, to that in the entry."""

    entry: StoreEntry
    verbatim: Mapping[str, str]


def compile_bytecode(
    reporter: Reporter,
    stores: Stores,
    linker: Linker,
    python: Package,
    layout: Layout,
    packages: Iterable[Sources],
    edited: set[str],
) -> None:
    """Give each source its `.pyc` file, from the store or by compiling it.

    `edited` are the paths that scripts changed, whose bytecode belongs to this prefix alone.
    """
    name = f"bytecode-{python.key[:16]}"

    def keep(bytecode: _Bytecode) -> None:
        with suppress(OSError):  # This only saves time.
            stores.keep_derived(bytecode.sources.entry, name, bytecode.unpack)

    with reporter.progress("Compiling .pyc files", 1) as advance:
        found = (_Bytecode(sources, python, linker, edited) for sources in packages)
        wanted = [bytecode for bytecode in found if bytecode.names]
        kept = stores.derived([bytecode.sources.entry for bytecode in wanted], name)
        lacking = [
            each for each, entry in zip(wanted, kept, strict=True) if not each.restore(entry)
        ]
        try:
            run_command(bytecode_command(python, layout), linker.prefix)
        except InstallFailed as error:  # The checks judge whether Python works at all.
            reporter.warning(error.message)
        else:
            in_parallel(keep, lacking)
        advance(1)


def added_bytecode(
    placed: PlacedPackage, prefix: Path, planned_by: Package | None = None
) -> list[str]:
    """Return the `.pyc` files that the install made of a package's sources.

    With `planned_by`, return those that this Python will make when `finish.sh` runs.
    """
    sources: dict[str, set[str]] = {}
    for path in placed.declared:
        if path.endswith(".py"):
            folder, slash, name = path.rpartition("/")
            sources.setdefault(f"{folder}{slash}__pycache__", set()).add(name[:-3])
    found = []
    for folder, modules in sources.items():
        names: list[str] = []
        if planned_by and re.match(r"lib/py(thon|py)", folder):
            names = [f"{module}.{_tag(planned_by)}.pyc" for module in modules]
        elif not planned_by:
            with suppress(OSError):
                names = os.listdir(f"{prefix}/{folder}")
        found += [f"{folder}/{name}" for name in names if _module_of(name) in modules]
    return sorted(set(found) - placed.declared.keys())


def _module_of(name: str) -> str | None:
    found = _COMPILED.fullmatch(name)
    return found[1] if found else None


def _tag(python: Package) -> str:
    return "cpython-" + minor_version(python.version).replace(".", "")


class _Bytecode:
    """One package's `.pyc` files for one Python. The store keeps them as an entry of their own.

    The compiler still checks each of them before it is used.
    """

    def __init__(self, sources: Sources, python: Package, linker: Linker, edited: set[str]) -> None:
        self.sources, self._linker, self._prefix = sources, linker, linker.prefix
        self._kept: StoreEntry | None = None
        tag = _tag(python)
        # Each `.pyc` file whose source is the store's own, and so holds no prefix, to its name in
        # the store. Those lie in one directory, which spares inodes.
        self.names: dict[str, str] = {}
        for path in sources.verbatim:
            if path.endswith(".py") and path not in edited:
                folder, _, name = path.rpartition("/")
                if (compiled := f"{folder}/__pycache__/{name[:-3]}.{tag}.pyc") not in edited:
                    self.names[compiled] = hashlib.sha256(os.fsencode(compiled)).hexdigest()[:24]

    def restore(self, kept: StoreEntry | None) -> bool:
        """Put the kept files in the prefix. Return whether the store lacks none."""
        # Bytecode holds its source's time, which changes when an entry is unpacked again.
        if kept is None or kept.note["sources"] != self.sources.entry.note["stamp"]:
            return False
        self._kept, held = kept, set(kept.note["stamped"])
        files = {path: name for path, name in self.names.items() if name in held}
        try:
            self._linker.make_directories({path.rpartition("/")[0] for path in files})
            for path in files.keys() & self.sources.verbatim.keys():  # An outdated one is shipped.
                os.unlink(f"{self._prefix}/{path}")
            self._linker.place_all([(kept, files)])
        except (OSError, ValueError):
            return False
        return held.union(kept.note["needless"]).issuperset(self.names.values())

    def unpack(self, intake: Intake) -> Note:
        """Give the store the prefix's new files, with those that it had.

        One is needless if its source does not compile, or its package ships a valid one.
        """
        intake.directory.mkdir()
        kept, needless = self._kept, set()
        if kept:
            needless.update(kept.note["needless"])
            for name in kept.note["stamped"]:
                link_or_copy(f"{kept.directory}/{name}", f"{intake.directory}/{name}")
        place = copy_file if self._linker.copy else link_or_copy
        for path, name in self.names.items():
            if not self._is_new(path):
                needless.add(name)
            elif not os.path.exists(file := f"{intake.directory}/{name}"):
                place(f"{self._prefix}/{path}", file)
        intake.take_in(sorted(intake.protect_tree()))
        intake.copied.clear()
        return {"sources": self.sources.entry.note["stamp"], "needless": sorted(needless)}

    def _is_new(self, path: str) -> bool:
        """Whether the install made this file, as against the package shipping it."""
        try:
            made = os.stat(f"{self._prefix}/{path}").st_mtime_ns
        except FileNotFoundError:
            return False
        shipped, store = self.sources.verbatim.get(path), self.sources.entry.directory
        return not shipped or os.stat(store / shipped).st_mtime_ns != made
