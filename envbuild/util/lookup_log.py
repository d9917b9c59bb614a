"""Logs the names that a Python process looks for, whether it finds them or not.

These are modules, distributions, paths that it tests, and the words of the commands that it starts.
The file is copied into a build's work directory, where each of the build's Pythons, from 3.6 on,
calls `start`.
"""

import os
import re
import shutil
import sys
from typing import Any

LOG = "names.log"
# It stands for every name, once a process has listed the distributions.
EVERYTHING = "*"

_FILE = os.path.join(os.path.dirname(os.path.abspath(__file__)), LOG)
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_INSTALLED = re.compile(r"/(?:site-packages|bin)/([^/]+)")
_noted: "set[str]" = set()


def spellings(name: str) -> "set[str]":
    """Return a name as it is compared: whole, as a distribution, and up to a dot, as a module."""
    return {re.sub(r"[-_.]+", "_", each).lower() for each in (name, name.partition(".")[0])}


def note(name: str) -> None:
    new = spellings(name) - _noted
    if new:
        _noted.update(new)
        with open(_FILE, "ab") as file:
            file.write("".join(each + "\n" for each in new).encode(errors="replace"))


class Finder:
    """Stands first among the import system's finders, and finds nothing."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        # pkg_resources reads all the distributions by itself.
        note(EVERYTHING if name == "pkg_resources" else name.partition(".")[0])

    def find_distributions(self, context: Any = None) -> "list[Any]":
        name = getattr(context, "name", None)
        if name or not is_listing_entry_points():
            note(name or EVERYTHING)
        return []


def is_listing_entry_points() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "entry_points":
        frame = frame.f_back
    return bool(frame)


def note_commands(event: str, arguments: Any) -> None:
    if event in _STARTS_A_PROGRAM:
        command = repr(arguments[:3] if event == "os.spawn" else arguments[:2])
        for word in re.findall(r"[\w./-]+", command.replace("\\n", " ")):
            note(os.path.basename(word))


class PathTest:
    """Stands in for a function such as `os.stat`, which raises no audit event.

    A plain function would become a method where pathlib keeps it in a class.
    """

    def __init__(self, name: str) -> None:
        self._test = getattr(os, name)
        setattr(os, name, self)
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if self._test in able:
                able.add(self)

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(path, (str, bytes, os.PathLike)):
            for name in _INSTALLED.findall(os.fsdecode(path)):
                note(name)
        return self._test(path, *arguments, **options)


def start() -> None:
    """Begin to log, unless this process has begun."""
    if _noted:
        return
    note("python")
    sys.meta_path.insert(0, Finder())
    which = shutil.which

    def noting_which(cmd: Any, *arguments: Any, **options: Any) -> Any:
        note(os.path.basename(os.fsdecode(cmd)))
        return which(cmd, *arguments, **options)

    shutil.which = noting_which
    for name in ("stat", "lstat", "access"):
        PathTest(name)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(note_commands)
