"""Learning which pure-Python packages a build that is not isolated depends on.

It depends on one if any process opened a file of it, or a Python looked for one of its names. The
names also tell whether a package that is added later would have been found.
"""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envbuild.util import lookup_log
from envbuild.util.files import walk, write_file
from envbuild.util.lookup_log import EVERYTHING, spellings
from envbuild.util.open_watch import OpenWatch

_MODULE = "_envbuild_lookup_log"
# Compilers, CMake, Cython and Python's start look for these files where no log can see it.
_FOUND_UNSEEN = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|cmake|pc|pxd|pxi|pth|egg-link)$")
# These scripts look for programs where no log can see it.
_BUILD_SCRIPT = re.compile(
    r"(^|/)(CMakeLists\.txt|(GNU)?[Mm]akefile(\.in)?|configure|meson\.build)$|\.(cmake|mk|sh)$"
)
_METADATA = re.compile(r"\.(dist|egg)-info(/|$)")
_ENTRY_POINTS = "entry_points.txt"
# The first words of the groups of entry points that build tools load, if not the tool's module.
_BUILD_GROUPS = {"cmake", "distutils", "egg", "hatch", "pkg", "scikit"}


class PurePackage(NamedTuple):
    """An installed package that has no compiled code. `library` and `files` start at `prefix`."""

    name: str
    prefix: Path
    library: str
    files: list[str]

    @property
    def names(self) -> set[str]:
        """What a build could ask for to find it: its modules, distributions and programs."""
        tops = {path.removeprefix(f"{self.library}/").split("/")[0] for path in self.files}
        names = {top.split("-")[0] for top in tops - {"__pycache__", "bin", "share", "etc", "man"}}
        return set[str]().union(*map(spellings, names | self.programs))

    @property
    def programs(self) -> set[str]:
        return {path.removeprefix("bin/") for path in self.files if path.startswith("bin/")}

    @property
    def plugs_into(self) -> set[str]:
        """The first word of each group in which it has an entry point, other than a program."""
        words = set()
        for path in self.files:
            if path.endswith(f"-info/{_ENTRY_POINTS}"):
                text = (self.prefix / path).read_text(errors="replace").lower()
                words.update(re.findall(r"^\s*\[\s*([a-z\d]+)", text, re.M))
        return words - {"console", "gui"}

    @property
    def watched_paths(self) -> set[str]:
        """Its own directories, and its files in those that it shares.

        Every build by setuptools opens all the lists of entry points, so those are left out.
        """
        paths = set()
        for path in self.files:
            folder, _, name = path.rpartition("/")
            if folder.startswith(f"{self.library}/") and not _METADATA.search(path):
                is_shared = folder == f"{self.library}/__pycache__"
                paths.add(path if is_shared else folder)
            elif name != _ENTRY_POINTS:
                paths.add(path)
        return {f"{self.prefix}/{path}" for path in paths}


class BuildReads(NamedTuple):
    """The names that a build looked for, and the packages whose files it opened.

    `mentioned` has the words of its source's scripts, any of which may be a program to them. One
    that is part of a path keeps its slash, and may be a module too.
    """

    names: tuple[str, ...] = ()
    opened: tuple[str, ...] = ()
    mentioned: tuple[str, ...] = ()

    def include(self, package: PurePackage) -> bool:
        """Return whether the build read a package, or would have if it had been there."""
        names = set(self.names)
        return (
            package.name in self.opened
            or not names.isdisjoint({EVERYTHING, *package.names})
            or not package.programs.isdisjoint(word.lstrip("/") for word in self.mentioned)
            or not {f"/{name}" for name in package.names}.isdisjoint(map(str.lower, self.mentioned))
            or not package.plugs_into.isdisjoint(names | _BUILD_GROUPS)
            or any(map(_FOUND_UNSEEN.search, package.files))
        )


class ReadsRecorder:
    """Records what one build reads of `packages`, from now until `stop`.

    A `.pth` file in each of the `libraries` starts the log in the Pythons that see it.
    """

    def __init__(
        self, packages: Iterable[PurePackage], source: Path, work: Path, libraries: list[Path]
    ) -> None:
        self._mentioned = _words_of_scripts(source)
        self._folder = work / "lookups"
        self._folder.mkdir()
        shutil.copyfile(lookup_log.__file__, self._folder / f"{_MODULE}.py")
        line = (
            f"import sys; sys.path.append({str(self._folder)!a}); "
            f"sys.version_info < (3, 6) or __import__({_MODULE!r}).start()\n"
        )
        self._hooks = [library / f"00{_MODULE}.pth" for library in libraries]
        for hook in self._hooks:
            write_file(hook, line)
        self._paths = [(package.name, package.watched_paths) for package in packages]
        self._watch = OpenWatch({path for _, paths in self._paths for path in paths})

    def stop(self) -> BuildReads:
        """Return what was read. A build that left no log is taken to have read everything."""
        opened = self._watch.stop()
        for hook in self._hooks:
            hook.unlink(missing_ok=True)
        log = self._folder / lookup_log.LOG
        names = log.read_text(errors="replace").split() if log.exists() else [EVERYTHING]
        packages = {name for name, paths in self._paths if paths & opened}
        return BuildReads(tuple(sorted(set(names))), tuple(sorted(packages)), self._mentioned)


def _words_of_scripts(source: Path) -> tuple[str, ...]:
    words = set()
    for path, entry in walk(source):
        if _BUILD_SCRIPT.search(path) and entry.is_file():
            text = Path(entry).read_text(errors="replace")
            words.update(re.findall(r"/?[a-zA-Z][\w.-]*", text))
    return tuple(sorted(words))
