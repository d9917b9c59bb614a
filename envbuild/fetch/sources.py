"""An sdist or a git commit as a source tree, and the build system that it names."""

import shutil
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import InstallFailed
from envbuild.fetch.git import check_out
from envbuild.fetch.metadata import parse_toml
from envbuild.lock.model import Package
from envbuild.util.files import stays_inside

_LEGACY_REQUIRES = ("setuptools>=40.8.0", "wheel")


class BuildSystem(NamedTuple):
    """The `[build-system]` table of a pyproject.toml."""

    requires: tuple[str, ...]
    backend: str
    backend_path: tuple[str, ...]


def build_system(package: Package, tree: Path) -> BuildSystem:
    """Return the build system of a source tree. That is setuptools unless it names another."""
    project = tree / "pyproject.toml"
    try:
        text = project.read_text(encoding="utf-8-sig") if project.is_file() else ""
        stated = parse_toml(text).get("build-system", {})
    except ValueError as error:
        raise InstallFailed(f"the pyproject.toml of {package} is not valid: {error}") from None
    backend = stated.get("build-backend", "setuptools.build_meta:__legacy__")
    # Before version 70.1, setuptools needs `wheel`, and projects seldom say so.
    implied = _LEGACY_REQUIRES if backend.startswith("setuptools") else ()
    requires = dict.fromkeys(map(str, [*stated.get("requires", ()), *implied]))
    return BuildSystem(tuple(requires), backend, tuple(stated.get("backend-path", ())))


def unpack_source(package: Package, file: Path, folder: Path) -> Path:
    """Unpack an sdist or a git bundle into `folder`, and return the project's own directory."""
    if package.commit:
        check_out(file, package, folder)
        if not stays_inside(package.subdirectory or "."):
            raise InstallFailed(f"the subdirectory of {package.name} leads outside its repository")
        return folder / package.subdirectory
    try:
        if zipfile.is_zipfile(file):
            shutil.unpack_archive(file, folder, "zip")
        else:
            with tarfile.open(file) as archive:
                _extract(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InstallFailed(f"cannot unpack {package.filename}: {error}") from None
    top = list(folder.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else folder


def _extract(archive: tarfile.TarFile, folder: Path) -> None:
    """Extract the archive, and refuse a member that leads outside `folder`."""
    if hasattr(tarfile, "data_filter"):
        return archive.extractall(folder, filter="data")
    # Early 3.10 and 3.11 releases have no filter. Without links, a checked name is enough.
    if not all(stays_inside(member.name) for member in archive):
        raise tarfile.TarError("a member leads outside the archive")
    return archive.extractall(folder, [m for m in archive if m.isfile() or m.isdir()])
