"""A conda package's archive: unpacking it, and reading what it says that it holds."""

import json
import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.errors import SPACE_HINT, InstallFailed
from envbuild.install.store import Intake, Note, StoreEntry
from envbuild.lock.model import Package
from envbuild.prefix import may_be_installed
from envbuild.util.files import hash_file, read_cached_json
from envbuild.util.importing import IMPORTING_RATTLER

# One item of `paths.json`. It stays a dict, because `conda-meta` repeats it with every key.
PathEntry = dict[str, Any]

_METADATA = ("index.json", "paths.json", "link.json", "files", "has_prefix", "no_link")
# What `has_prefix` means where it names no placeholder.
_OLD_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


class EntryPoint(NamedTuple):
    command: str
    module: str
    function: str


class PackageContents(NamedTuple):
    """What an unpacked package says that it holds, in its `info` directory."""

    record: dict[str, Any]
    entries: list[PathEntry]
    is_noarch_python: bool
    entry_points: list[EntryPoint]


class UnpackedPackage(NamedTuple):
    package: Package
    entry: StoreEntry
    # The size and hashes of its download, under conda's names for them.
    archive: dict[str, str | int]
    contents: PackageContents


def read_package(package: Package, entry: StoreEntry) -> UnpackedPackage:
    stated = {"md5": package.md5, "size": package.size, "sha256": package.sha256}
    archive = {key: found for key in stated if (found := stated[key] or entry.note.get(key))}
    contents = read_contents(entry.directory)
    entry.note["copied"] += [each["_path"] for each in contents.entries if each.get("no_link")]
    return UnpackedPackage(package, entry, archive, contents)


def unpack_package(package: Package, archive: Path, intake: Intake) -> Note:
    """Unpack an archive, and return its size and hashes.

    A package that reaches outside its directory is refused.
    """
    with IMPORTING_RATTLER:
        from rattler.package_streaming import extract

    folder = intake.directory
    try:
        extract(archive, folder)
    except Exception as error:  # py-rattler's errors share no base class.
        raise _cannot_unpack(package, error, folder.parent) from None
    try:
        present = intake.protect_tree()
    except ValueError as error:
        raise _refused(package, str(error)) from None
    metadata = [f"info/{name}" for name in _METADATA]
    if any((folder / path).is_symlink() for path in ("info", *metadata)):
        raise _refused(package, "its metadata is a link")
    paths = _declared_paths(package, folder)
    for path in paths:
        if path not in present and not (folder / path).resolve().is_relative_to(folder.resolve()):
            raise _refused(package, f"'{path}' leads outside the package")
    intake.take_in(path for path in (*paths, *metadata) if path in present)
    return {
        "sha256": package.sha256 or hash_file(archive),
        "md5": package.md5 or hash_file(archive, "md5"),
        "size": archive.stat().st_size,
    }


def _cannot_unpack(package: Package, error: Exception, where: Path) -> InstallFailed:
    """Return the error for a failed unpacking.

    py-rattler often drops the system's reason, so a full disk is looked for here.
    """
    what, reason = f"cannot unpack {package.filename}", " ".join(str(error).split())
    space = os.statvfs(where)
    if "No space left" in reason or "quota" in reason or space.f_bavail * space.f_frsize < 1 << 16:
        return InstallFailed(
            f"{what}: out of disk space in {where}", hint=SPACE_HINT, details=reason
        )
    return InstallFailed(f"{what}: {reason}")


def _declared_paths(package: Package, folder: Path) -> list[str]:
    """Return the paths that a package lists, and refuse it if it would write outside a prefix."""
    try:
        contents = read_contents(folder)
        record, paths = contents.record, [entry["_path"] for entry in contents.entries]
        if record["name"].lower() != package.name:
            raise ValueError(f"it holds {record['name']}")
        if "/" in f"{record['version']}{record['build']}":
            raise ValueError("its version or build holds a slash")
        others = [point.command for point in contents.entry_points]
        others += filter(None, [record.get("python_site_packages_path")])
        outside = [path for path in (*paths, *others) if not may_be_installed(path)]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _refused(package, f"its metadata is unreadable ({error})") from None
    if outside:
        raise _refused(package, f"'{outside[0]}' leads outside the environment")
    return paths


def _refused(package: Package, reason: str) -> InstallFailed:
    return InstallFailed(f"refusing to install {package.filename}: {reason}")


def read_contents(directory: Path) -> PackageContents:
    info = directory / "info"
    record = json.loads((info / "index.json").read_bytes())
    try:
        entries = json.loads((info / "paths.json").read_bytes())["paths"]
    except FileNotFoundError:
        entries = _from_old_lists(directory)
    if record.get("noarch") != "python":
        return PackageContents(record, entries, False, [])
    noarch = read_cached_json(info / "link.json").get("noarch") or {}
    entry_points = [_entry_point(line) for line in noarch.get("entry_points") or []]
    return PackageContents(record, entries, True, entry_points)


def _entry_point(line: str) -> EntryPoint:
    command, _, target = line.partition("=")
    module, _, function = target.partition("[")[0].strip().strip("'\"").partition(":")
    return EntryPoint(command.strip(), module.strip(), function.strip())


def _from_old_lists(directory: Path) -> list[PathEntry]:
    """Make up the entries of `paths.json` for a package from before 2017, which has none."""
    info = directory / "info"
    entries: dict[str, PathEntry] = {
        path: {
            "_path": path,
            "path_type": "softlink" if (directory / path).is_symlink() else "hardlink",
        }
        for path in filter(None, (info / "files").read_text().splitlines())
    }
    for line in _lines(info / "has_prefix"):
        words = [word.strip("\"'") for word in shlex.split(line, posix=False)]
        placeholder, mode, path = words if len(words) == 3 else (_OLD_PLACEHOLDER, "text", line)
        entries.get(path, {}).update(prefix_placeholder=placeholder, file_mode=mode)
    for path in _lines(info / "no_link"):
        entries.get(path, {}).update(no_link=True)
    return list(entries.values())


def _lines(file: Path) -> list[str]:
    lines = file.read_text().splitlines() if file.exists() else []
    return [line.strip() for line in lines if line.strip()]
