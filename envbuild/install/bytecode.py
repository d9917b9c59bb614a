"""`.pyc` files, which users of a shared tree could not write themselves.

Compiling takes most of an install's time, so each package's results are kept in the store.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from envbuild.install.steps import Step
from envbuild.install.store import Unpacked
from envbuild.lock.model import Package
from envbuild.util.files import discard, read_cached_json, replacing, stamp_files
from envbuild.util.versions import minor_version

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
sources = [folder + "/" + name for folder, _, names in os.walk(sys.argv[1])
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


def bytecode_step(runtime_prefix: str, python: Package) -> Step:
    argv = [f"{runtime_prefix}/bin/python", "-S", "-c", _COMPILER, _library(python)]
    return Step("compile .pyc files", argv, {})


def _library(python: Package) -> str:
    return f"lib/python{minor_version(python.version)}"


class KeptBytecode:
    """One package's `.pyc` files for one Python. The compiler still checks each before use."""

    def __init__(self, unpacked: Unpacked, python: Package, prefix: Path) -> None:
        self._unpacked, self._python, self._prefix = unpacked, python, prefix
        self._folder = unpacked.directory.with_name(f"pyc-{python.key[:16]}")

    def restore(self) -> bool:
        note = read_cached_json(self._folder / "note.json")
        paths: list[str] = note.get("paths", [])
        numbers = list(map(str, range(len(paths))))
        if stamp_files(self._folder, numbers, with_modes=True) != note.get("stamp"):
            return False
        try:
            for folder in {path.rpartition("/")[0] for path in paths}:
                os.makedirs(f"{self._prefix}/{folder}", exist_ok=True)
            for number, path in enumerate(paths):
                try:
                    os.link(f"{self._folder}/{number}", f"{self._prefix}/{path}")
                except FileExistsError:  # The package ships an outdated one.
                    os.unlink(f"{self._prefix}/{path}")
                    os.link(f"{self._folder}/{number}", f"{self._prefix}/{path}")
        except OSError:
            return False
        return True

    def keep(self) -> None:
        """This only saves time later, so a failure, such as another filesystem, is none."""
        with suppress(OSError), replacing(self._folder) as scratch:
            scratch.mkdir()
            paths = self._compiled()
            for number, path in enumerate(paths):
                os.link(self._prefix / path, scratch / str(number))
            stamp = stamp_files(scratch, list(map(str, range(len(paths)))), with_modes=True)
            (scratch / "note.json").write_text(json.dumps({"paths": paths, "stamp": stamp}))
            discard(self._folder)

    def _compiled(self) -> list[str]:
        """The new `.pyc` files whose source is the store's own, and so holds no prefix."""
        tag = "cpython-" + minor_version(self._python.version).replace(".", "")
        found = []
        for source in (path for path in self._unpacked.paths if path.endswith(".py")):
            is_noarch = source.startswith("site-packages/")
            installed = f"{_library(self._python)}/{source}" if is_noarch else source
            folder, _, name = installed.rpartition("/")
            compiled = f"{folder}/__pycache__/{name[:-3]}.{tag}.pyc"
            with suppress(FileNotFoundError):
                is_new = os.stat(f"{self._prefix}/{compiled}").st_nlink == 1
                if is_new and os.path.samefile(
                    self._prefix / installed, self._unpacked.directory / source
                ):
                    found.append(compiled)
        return found
