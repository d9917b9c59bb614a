"""The store: conda packages unpacked in the cache, by hash.

Environments hard-link its files, so each entry is checked for edits before it is used.
"""

import json
import os
import shlex
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.errors import SPACE_HINT, InstallFailed
from envbuild.fetch.cache import UNPACKED_FILES, Cache
from envbuild.fetch.fetcher import Fetcher
from envbuild.install.hard_links import is_code
from envbuild.lock.model import Lock, Package
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import (
    discard,
    hash_file,
    is_shared,
    json_text,
    make_directories,
    read_cached_json,
    remove,
    scratch_beside,
    stamp_files,
    stays_inside,
    sweep,
    walk,
    write_file,
)
from envbuild.util.importing import IMPORTING_RATTLER
from envbuild.util.path_probe import PathProbe

# One item of `paths.json`. It stays a dict, because `conda-meta` repeats it with every key.
PathEntry = dict[str, Any]

# An entry of the store has the package's files, and a note of their state when they were unpacked.
_NOTE = "note.json"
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
    directory: Path
    # The size and hashes of its download, under conda's names for them.
    archive: dict[str, str | int]
    contents: PackageContents
    # The symbolic links among its paths, to their targets.
    links: dict[str, str]
    # False if an earlier release unpacked it, and left its code writable.
    is_protected: bool


def unpack_all(
    fetcher: Fetcher, lock: Lock, packages: Sequence[Package], *, scratch: Path, again: bool = False
) -> list[UnpackedPackage]:
    """Return the packages unpacked, after downloading those that the store lacks.

    What this user may not unpack in the cache is unpacked in `scratch`. With `again`, no entry of
    the store is trusted.
    """
    ready = {} if again else {p.key: found for p in packages if (found := _from_store(fetcher, p))}
    if missing := [package for package in packages if package.key not in ready]:
        from envbuild.fetch.packages import fetch_and_then

        def unpack(package: Package, archive: Path) -> UnpackedPackage:
            if _may_unpack(fetcher, package, archive):
                return _unpack_in_cache(fetcher, package, archive, again)
            entry = scratch / package.key
            return _as_unpacked(package, entry, _unpack(package, archive, entry))

        ready |= fetch_and_then(fetcher, lock, missing, unpack)
    return [ready[package.key] for package in packages]


def _may_unpack(fetcher: Fetcher, package: Package, archive: Path) -> bool:
    cache = fetcher.cache
    return cache.is_writable(cache.unpacked(package)) and cache.is_writable(archive.parent)


def _from_store(fetcher: Fetcher, package: Package) -> UnpackedPackage | None:
    """Return the store's entry for a package, or None if it is absent or was edited."""
    entry = fetcher.cache.unpacked(package)
    note = read_cached_json(entry / _NOTE)
    if not note.keys() >= {"stamp", "stamped", "sha256", "links"}:
        return None
    # Changing the modes in place would leave new environments tied to old `--prefix` directories.
    archive = fetcher.cache.archive(package)
    if not note.get("protected") and archive.exists() and _may_unpack(fetcher, package, archive):
        return None
    if stamp_files(entry / UNPACKED_FILES, note["stamped"], with_modes=True) != note["stamp"]:
        fetcher.reporter.detail(f"the cached files of {package} were changed: unpacking them again")
        return None
    return _as_unpacked(package, entry, note)


def _as_unpacked(package: Package, entry: Path, note: dict[str, Any]) -> UnpackedPackage:
    files = entry / UNPACKED_FILES
    contents, is_protected = read_contents(files), bool(note.get("protected"))
    stated = {"md5": package.md5, "size": package.size, "sha256": package.sha256}
    archive = {key: found for key in stated if (found := stated[key] or note.get(key))}
    return UnpackedPackage(package, files, archive, contents, note["links"], is_protected)


def _unpack_in_cache(
    fetcher: Fetcher, package: Package, archive: Path, again: bool
) -> UnpackedPackage:
    """Unpack an archive into the store, unless another process has done so meanwhile."""
    entry = fetcher.cache.unpacked(package)
    with directory_lock(archive.parent / ".claim"):
        if not again and (found := _from_store(fetcher, package)):
            return found
        sweep(archive.parent)
        make_directories(entry.parent)
        fresh = scratch_beside(archive)
        try:
            note = _unpack(package, archive, fresh)
            if entry.exists():
                _renew(entry, fresh)
            else:
                fresh.rename(entry)
        finally:
            remove(fresh)
    return _as_unpacked(package, entry, note)


def _renew(entry: Path, fresh: Path) -> None:
    """Replace an entry file by file, so that other installs never find one missing."""
    for derived in os.listdir(entry):
        if derived not in (UNPACKED_FILES, _NOTE):
            with suppress(OSError):
                discard(entry / derived)
    # The note comes last: until then, it does not vouch for the new files.
    for path, new in sorted(walk(fresh), key=lambda item: item[0] == _NOTE):
        old, is_directory = entry / path, new.is_dir(follow_symlinks=False)
        if is_directory != (old.is_dir() and not old.is_symlink()):
            remove(old)
        if is_directory:
            make_directories(old)
        else:
            os.replace(new.path, old)


def _unpack(package: Package, archive: Path, entry: Path) -> dict[str, Any]:
    """Unpack an archive into the directory `entry`, and write and return its note."""
    with IMPORTING_RATTLER:
        from rattler.package_streaming import extract

    make_directories(entry)
    try:
        extract(archive, entry / UNPACKED_FILES)
    except Exception as error:  # py-rattler's errors share no base class.
        raise _cannot_unpack(package, error, entry.parent) from None
    note = _inspect_and_protect(
        package, entry / UNPACKED_FILES, 0o2775 if is_shared(entry) else 0o755
    )
    note["sha256"] = package.sha256 or hash_file(archive)
    note |= {"md5": package.md5 or hash_file(archive, "md5"), "size": archive.stat().st_size}
    write_file(entry / _NOTE, json.dumps(note))
    return note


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


def _inspect_and_protect(package: Package, folder: Path, directory_mode: int) -> dict[str, Any]:
    """Give files plain modes and code no write bit, and return the note that vouches for them.

    A package that reaches outside its directory is refused.
    """
    present, links = set(), {}
    folder.chmod(directory_mode)
    for relative, entry in walk(folder):
        mode = entry.stat(follow_symlinks=False).st_mode
        plain = directory_mode if stat.S_ISDIR(mode) else 0o755 if mode & 0o111 else 0o644
        if stat.S_ISREG(mode):
            if not mode & stat.S_IRUSR:
                os.chmod(entry.path, plain)
            if is_code(relative, entry.path):
                plain &= ~stat.S_IWUSR
        if not stat.S_ISDIR(mode):
            present.add(relative)
        if stat.S_ISLNK(mode):
            links[relative] = os.readlink(entry.path)
        elif not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise _refused(package, f"'{relative}' is a device or a pipe")
        elif stat.S_IMODE(mode) != plain:
            os.chmod(entry.path, plain)
    metadata = [f"info/{name}" for name in _METADATA]
    if not links.keys().isdisjoint(["info", *metadata]):
        raise _refused(package, "its metadata is a link")
    paths = _declared_paths(package, folder)
    for path in paths:
        if path not in present and not (folder / path).resolve().is_relative_to(folder.resolve()):
            raise _refused(package, f"'{path}' leads outside the package")
    stamped = [path for path in (*paths, *metadata) if path in present]
    stamp = stamp_files(folder, stamped, with_modes=True)
    links = {path: links[path] for path in paths if path in links}
    return {"links": links, "stamped": stamped, "stamp": stamp, "protected": True}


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
        outside = [path for path in (*paths, *others) if not _is_inside(path)]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _refused(package, f"its metadata is unreadable ({error})") from None
    if outside:
        raise _refused(package, f"'{outside[0]}' leads outside the environment")
    return paths


def _is_inside(path: str) -> bool:
    return stays_inside(path) and os.path.normpath(path).split("/")[0] != STATE_DIRECTORY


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


def note_usage(cache: Cache, prefix: Path, lock: Lock) -> None:
    """Record in the cache that a prefix uses a lock's packages, so that `gc` keeps them."""
    if cache.is_writable() and cache.is_writable(cache.usage_note(prefix).parent):
        note = {"prefix": str(prefix), "keys": [package.key for package in lock.downloads]}
        write_file(cache.usage_note(prefix), json_text(note))


def keys_in_use(cache: Cache, leaving: Collection[Path]) -> tuple[set[str], list[Path]]:
    """Return the keys of the packages that environments use, and the notes of those that are gone.

    The environments in `leaving` count as gone. One cache may serve many workspaces.
    """
    keys: set[str] = set()
    outdated, probe = [], PathProbe()
    for file in cache.usage_notes():
        note = read_cached_json(file)
        prefix = Path(str(note.get("prefix")))
        if cache.usage_note(prefix) != file:  # Not a note of envbuild's.
            continue
        if prefix not in leaving and _may_exist(prefix, probe):
            keys.update(note.get("keys", ()))
        else:
            outdated.append(file)
    return keys, outdated


def _may_exist(prefix: Path, probe: PathProbe) -> bool:
    """Whether an environment is there, or lies where this process cannot tell."""
    try:
        probe.stat(prefix / STATE_DIRECTORY)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True
