"""Unpacking a wheel in a form that suits any prefix, Python and architecture.

It is read as leniently as pip reads it: the archive says what is installed, whatever RECORD lists
and the file name claims.
"""

import csv
import io
import posixpath
import re
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Mapping
from email.parser import BytesHeaderParser
from functools import partial
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any, cast

from envbuild.errors import InstallFailed
from envbuild.install.conda_archive import EntryPoint
from envbuild.install.layout import WHEEL_HEADERS, WHEEL_LIBRARY, WHEEL_SCRIPTS, PythonLayout
from envbuild.install.link import Linker
from envbuild.install.permissions import Modes
from envbuild.install.store import Intake, Note, StoreEntry, fill
from envbuild.install.wheels import PlacedWheel, WheelInstaller, record_rows
from envbuild.model.requirements import canonical_name
from envbuild.model.target import InstallSettings
from envbuild.prefix import InstallRecord, may_be_installed
from envbuild.report import Reporter
from envbuild.util.files import SCRATCH_PREFIX, make_directories

_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    ValueError,
    KeyError,
    AttributeError,
    AssertionError,
)
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
# Each directory under a wheel's `.data`, to where its files lie in the store.
_SCHEMES = {
    "purelib": WHEEL_LIBRARY,
    "platlib": WHEEL_LIBRARY,
    "scripts": WHEEL_SCRIPTS,
    "headers": WHEEL_HEADERS,
    "data": "",
}


def unpack_wheel(wheel: Path, intake: Intake, with_holes: Collection[str] = ()) -> Note:
    """Unpack a wheel, and return what `wheels.py` must know to install it.

    `with_holes` are the members of a built wheel that wait for a prefix.
    """
    try:
        with zipfile.ZipFile(wheel) as archive:
            return _unpack(archive, wheel.name, intake, with_holes)
    except _UNREADABLE as error:
        raise InstallFailed(f"cannot install {wheel.name}: {error}") from None


def install_unstored(
    installer: WheelInstaller,
    wheel: Path,
    layout: PythonLayout,
    name: str = "",
    metadata: Mapping[str, bytes] | None = None,
) -> None:
    """Install a wheel that no store is to keep. The installer's linker must make copies."""
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=installer.root) as scratch:
        files = Path(scratch, "files")
        note = fill(files, Modes(InstallSettings()), partial(unpack_wheel, wheel))
        entry = StoreEntry(files, note)
        installer.install([PlacedWheel(name, entry, layout, metadata=metadata)])


def unpack_build_tool(wheel: Path, tools: Path, python: str) -> None:
    """Put a build requirement in the directory `tools`, over any that came before it."""
    make_directories(tools)
    there = {str(file.relative_to(tools)): ("", "") for file in tools.rglob("*") if file.is_file()}
    record = InstallRecord(runtime_prefix=str(tools), pip_files=there)
    installer = WheelInstaller(Reporter(), Linker(tools, copy=True), record)
    install_unstored(installer, wheel, PythonLayout(python, "lib", "include"))


def _unpack(
    archive: zipfile.ZipFile, filename: str, intake: Intake, with_holes: Collection[str]
) -> Note:
    project = canonical_name(filename.partition("-")[0])
    dist_info = _dist_info(archive, project)
    version = BytesHeaderParser().parsebytes(archive.read(f"{dist_info}/WHEEL"))["Wheel-Version"]
    if not str(version).startswith("1."):
        raise ValueError(f"its Wheel-Version is {version}, and only 1.x is known")
    entry_points = _entry_points(archive, dist_info)
    members = _members(archive, {point.command for point in entry_points})
    record = members.pop(f"{WHEEL_LIBRARY}{dist_info}/RECORD", None)
    members.pop(installer := f"{WHEEL_LIBRARY}{dist_info}/INSTALLER", None)
    intake.write(installer, io.BytesIO(b"envbuild\n"))
    python_scripts = []
    if both := members.keys() & {path.rpartition("/")[0] for path in members}:
        raise ValueError(f"'{members[min(both)].filename}' is both a file and a directory")
    for path, member in members.items():
        mode, is_script = member.external_attr >> 16, path.startswith(WHEEL_SCRIPTS)
        with archive.open(member) as content:
            if is_script and cast(io.BufferedReader, content).peek(8).startswith(b"#!python"):
                python_scripts.append(path)
            is_executable = is_script or bool(stat.S_ISREG(mode) and mode & 0o111)
            intake.write(path, content, is_executable=is_executable)
    holes = [path for path, member in members.items() if member.filename in with_holes]
    # The rest of RECORD depends on the prefix.
    fixed = sorted(path for path in intake.files.keys() - holes if path.startswith(WHEEL_LIBRARY))
    rows = record_rows((path.removeprefix(WHEEL_LIBRARY), *intake.files[path]) for path in fixed)
    last = record_rows([(f"{dist_info}/RECORD", "", 0)])
    intake.write(f"{WHEEL_LIBRARY}{dist_info}/RECORD", io.BytesIO(rows + last))
    return {
        "filename": filename,
        "project": project,
        "dist_info": dist_info,
        "entry_points": entry_points,
        "python_scripts": python_scripts,
        "with_holes": holes,
        "has_sound_record": record is not None and _is_sound(archive.read(record)),
    }


def _dist_info(archive: zipfile.ZipFile, project: str) -> str:
    tops = {name.partition("/")[0] for name in archive.namelist()}
    found = [name for name in tops if name.endswith(".dist-info")]
    if len(found) != 1:
        raise ValueError(f"it has {len(found)} .dist-info directories, not one")
    if not canonical_name(found[0]).startswith(project):
        raise ValueError(f"{found[0]} is another distribution's")
    return found[0]


def _members(archive: zipfile.ZipFile, commands: set[str]) -> dict[str, zipfile.ZipInfo]:
    """Return the files to install by their paths in the store, less bytecode and old wrappers."""
    members = {}
    for member in archive.infolist():
        if member.is_dir() or "/__pycache__/" in f"/{member.filename}":
            continue
        folder, name = WHEEL_LIBRARY, member.filename
        top, _, rest = name.partition("/")
        if top.endswith(".data") and rest:
            scheme, _, name = rest.partition("/")
            if scheme not in _SCHEMES:
                raise ValueError(f"{member.filename} is not in a valid .data subdirectory")
            folder = _SCHEMES[scheme]
        name = posixpath.normpath(name)
        if not may_be_installed(name):
            raise ValueError(f"'{name}' leads outside the environment")
        is_script = folder == WHEEL_SCRIPTS
        if not (is_script and re.sub(r"(?i)(\.exe|-script\.py|\.pya)$", "", name) in commands):
            members[folder + name] = member
    return members


def _entry_points(archive: zipfile.ZipFile, dist_info: str) -> list[EntryPoint]:
    """Return the programs that the wheel asks for."""
    name = f"{dist_info}/entry_points.txt"
    text = archive.read(name).decode() if name in archive.namelist() else ""
    points = {p.name: p for p in _EntryPoints(text).entry_points if p.group in _SCRIPT_GROUPS}
    for command, point in points.items():
        if ":" not in point.value:
            raise ValueError(f"the entry point '{command}' names no function")
        if not may_be_installed(command):
            raise ValueError(f"'{command}' leads outside the environment")
    return [EntryPoint(command, point.module, point.attr) for command, point in points.items()]


class _EntryPoints(Distribution):
    """Lets `importlib.metadata` parse the text of an `entry_points.txt`."""

    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str:
        return self._text

    def locate_file(self, path: Any) -> Any:
        return path


def _is_sound(record: bytes) -> bool:
    try:
        rows = csv.reader(record.decode(errors="replace").splitlines())
        return all(len(row) in (0, 3) for row in rows)
    except csv.Error:
        return False
