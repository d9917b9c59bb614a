"""Installing wheels for any Python and architecture, with nothing resolved and nothing run."""

import csv
import io
import os
import re
import shlex
import shutil
import stat
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import Distribution, EntryPoint
from pathlib import Path
from typing import Any, BinaryIO, cast

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import RecordEntry
from installer.sources import WheelContentElement, WheelFile
from installer.utils import Scheme

from envbuild.errors import InstallFailed, counted
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import fetch_packages
from envbuild.install.layout import PythonLayout, python_layout
from envbuild.install.plan import InstallPlan
from envbuild.install.relocate import MAX_SHEBANG
from envbuild.lock.model import Lock
from envbuild.model.requirements import canonical_name
from envbuild.prefix import DISPLACED_FILES, Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, make_directories, replacing
from envbuild.util.pep517 import TOOLS

# Takes a file's path in the environment and its new content, and says whether to put it there.
Admit = Callable[[str, Path], bool]
_UNREADABLE = (
    InstallerError,
    zipfile.BadZipFile,
    zlib.error,
    ValueError,
    KeyError,
    TypeError,
    AssertionError,
)
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")


def install_wheels(fetcher: Fetcher, plan: InstallPlan, prefix: Prefix) -> None:
    """Install the plan's wheels. The files that its builds need are downloaded with them."""
    lock, reporter = plan.lock, fetcher.reporter
    files = fetch_packages(fetcher, lock, (p for p in lock.downloads if p.manager == "pip"))
    if not plan.wheels:
        return
    label = f"Installing {counted(len(plan.wheels), 'wheel')}"
    with reporter.progress(label, len(plan.wheels)) as advance:
        for package in plan.wheels:
            install_wheel(reporter, lock, prefix, package.name, files[package.key])
            advance(1)


def install_wheel(
    reporter: Reporter,
    lock: Lock,
    prefix: Prefix,
    name: str,
    wheel: Path,
    metadata: Mapping[str, bytes] | None = None,
) -> None:
    """Install one wheel, and note its files in the prefix's record.

    A file of conda's is kept, and recorded as a clash if the wheel's differs. Another wheel's is
    set aside for `settle_overlaps`. `metadata` are more files for its `.dist-info`.
    """
    record = prefix.record

    def admit(path: str, content: Path) -> bool:
        digest, existing = hash_file(content), prefix.path / path
        if content == existing or path in record.pip_files:
            other, earlier = record.pip_files.get(path, (name, digest))
            if earlier != digest and other != name:
                make_directories(prefix.path / DISPLACED_FILES)
                shutil.copy(existing, prefix.path / DISPLACED_FILES / earlier)
            record.pip_files[path] = (name, digest)
            return True
        if not existing.is_file() or hash_file(existing) != digest:
            record.pip_clashes[path] = name
        return False

    if not unpack_wheel(wheel, prefix.path, python_layout(lock, prefix), admit, metadata):
        reporter.warning(
            f"{wheel.name} has a malformed RECORD, so its files were taken as they are"
        )


def unpack_build_tool(wheel: Path, work: Path, python: str) -> None:
    """Put a build requirement where the backend in the directory `work` finds it."""
    unpack_wheel(wheel, work / TOOLS, PythonLayout(python, "lib", "include"), lambda *_: True)


def unpack_wheel(
    wheel: Path,
    root: Path,
    layout: PythonLayout,
    admit: Admit,
    metadata: Mapping[str, bytes] | None = None,
) -> bool:
    """Unpack a wheel under `root`. Return whether its own RECORD was well formed."""
    folders = {"purelib": layout.library, "platlib": layout.library, "scripts": "bin", "data": "."}
    folders["headers"] = f"{layout.headers}/{canonical_name(wheel.name.partition('-')[0])}"
    schemes = {scheme: str(root / folder) for scheme, folder in folders.items()}
    destination = _Destination(schemes, layout.interpreter, "posix")
    destination.root, destination.admit = root, admit
    try:
        with zipfile.ZipFile(wheel) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns of each .pyc file that it leaves out.
            source = LenientWheel(archive)
            source.python = layout.interpreter
            installer.install(source, destination, {"INSTALLER": b"envbuild\n", **(metadata or {})})
            return source.has_sound_record
    except _UNREADABLE as error:
        raise InstallFailed(f"cannot install {wheel.name}: {error}") from None


class _Destination(SchemeDictionaryDestination):
    """Writes only inside `root`, and asks `admit` before it replaces a file."""

    root: Path
    admit: Admit

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        target = Path(os.path.normpath(Path(self.scheme_dict[scheme], path)))
        if not target.parent.resolve().is_relative_to(self.root.resolve()):
            raise ValueError(f"'{path}' leads outside the environment")
        if not os.path.lexists(target):
            entry = super().write_to_fs(scheme, path, stream, is_executable)
            self.admit(str(target.relative_to(self.root)), target)
            return entry
        # Writing into an existing file would write through its hard link into the cache.
        with replacing(target) as scratch:
            beside = os.path.join(os.path.dirname(path), scratch.name)
            entry = super().write_to_fs(scheme, beside, stream, is_executable)
            if not self.admit(str(target.relative_to(self.root)), scratch):
                scratch.unlink()
                os.link(target, scratch, follow_symlinks=False)
        return RecordEntry(path, entry.hash_, entry.size)


class LenientWheel(WheelFile):
    """A wheel that is read as leniently as pip reads it.

    The archive says what is installed, whatever RECORD lists and the file name claims.
    """

    python = "python"

    @cached_property
    def dist_info_dir(self) -> str:
        tops = {name.partition("/")[0] for name in self._zipfile.namelist()}
        found = [name for name in tops if name.endswith(".dist-info")]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} .dist-info directories, not one")
        if not canonical_name(found[0]).startswith(canonical_name(self.distribution)):
            raise ValueError(f"{found[0]} is another distribution's")
        return found[0]

    @cached_property
    def _scripts(self) -> dict[str, EntryPoint]:
        name = "entry_points.txt"
        text = super().read_dist_info(name) if name in self.dist_info_filenames else ""
        return {p.name: p for p in _EntryPoints(text).entry_points if p.group in _SCRIPT_GROUPS}

    def read_dist_info(self, filename: str) -> str:
        if filename != "entry_points.txt":
            return super().read_dist_info(filename)
        if broken := [name for name, point in self._scripts.items() if ":" not in point.value]:
            raise ValueError(f"the entry point '{broken[0]}' names no function")
        lines = (f"{name} = {p.module}:{p.attr}" for name, p in self._scripts.items())
        return "\n".join(["[console_scripts]", *lines])

    @property
    def has_sound_record(self) -> bool:
        if "RECORD" not in self.dist_info_filenames:
            return False
        text = self._zipfile.read(f"{self.dist_info_dir}/RECORD").decode(errors="replace")
        try:
            return all(len(row) in (0, 3) for row in csv.reader(text.splitlines()))
        except csv.Error:
            return False

    def get_contents(self) -> Iterator[WheelContentElement]:
        for member in self._zipfile.infolist():
            top, _, rest = member.filename.partition("/")
            is_data = top.endswith(".data") and bool(rest)
            is_script = is_data and rest.startswith("scripts/")
            wrapped = re.sub(r"(?i)(\.exe|-script\.py|\.pya)$", "", rest.removeprefix("scripts/"))
            if member.is_dir() or (is_script and wrapped in self._scripts):
                continue
            mode = member.external_attr >> 16
            path = f"{self.data_dir}/{rest}" if is_data else member.filename
            with self._zipfile.open(member) as opened:
                stream = cast(BinaryIO, opened)
                if is_script and cast(io.BufferedReader, opened).peek(8).startswith(b"#!python"):
                    stream = io.BytesIO(_with_interpreter(opened.read(), self.python))
                yield (path, "", ""), stream, is_script or bool(stat.S_ISREG(mode) and mode & 0o111)


class _EntryPoints(Distribution):
    """Lets `importlib.metadata` parse the text of an `entry_points.txt`."""

    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str:
        return self._text

    def locate_file(self, path: Any) -> Any:
        return path


def _with_interpreter(script: bytes, python: str) -> bytes:
    """Replace a script's `#!python` line by one that starts `python`, however long its path."""
    body, shebang = script.partition(b"\n")[2], f"#!{python}\n".encode()
    if len(shebang) <= MAX_SHEBANG and not re.search(r"\s", python):
        return shebang + body
    # After a form feed, `#` starts a comment for Python and not for sh. The usual string in its
    # place would hide the script's docstring, and break `from __future__`.
    launch = f'\f# 2>/dev/null; exec {shlex.quote(python)} "$0" "$@"\n'.encode()
    first, newline, rest = body.partition(b"\n")
    if re.match(rb"#.*coding[:=]", first):  # It counts in the first two lines only.
        return b"#!/bin/sh\n" + first + newline + launch + rest
    return b"#!/bin/sh\n" + launch + body
