"""Unpacked conda packages, kept by hash and checked for edits before each use."""

import json
import os
import stat
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.errors import SPACE_HINT, InstallFailed
from envbuild.fetch.cache import Cache
from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.model import Lock, Package
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import (
    discard,
    hash_file,
    read_cached_json,
    replacing,
    stamp_files,
    stays_inside,
    sweep,
    walk,
)


class Unpacked(NamedTuple):
    """`paths` are those that it installs, and `links` the symbolic links among them."""

    directory: Path
    sha256: str
    paths: list[str]
    links: dict[str, str]


def unpack_all(fetcher: Fetcher, lock: Lock) -> dict[str, Unpacked]:
    """Each conda package of the lock, by name."""
    packages = list(lock.conda.values())
    ready = {package.key: found for package in packages if (found := _stored(fetcher, package))}
    if missing := [package for package in packages if package.key not in ready]:
        from envbuild.fetch.packages import fetch_and_then

        ready |= fetch_and_then(fetcher, lock, missing, lambda p, file: _unpack(fetcher, p, file))
    return {package.name: ready[package.key] for package in packages}


def evict(cache: Cache, package: Package) -> None:
    discard(cache.unpacked(package))


def _stored(fetcher: Fetcher, package: Package) -> Unpacked | None:
    """Environments share these files by hard links, so an edit in one shows up here."""
    entry = fetcher.cache.unpacked(package)
    note = read_cached_json(entry / "note.json")
    if not note.keys() >= {"stamp", "stamped", "sha256", "paths", "links"}:
        return None
    if stamp_files(entry / "files", note["stamped"], with_modes=True) != note["stamp"]:
        fetcher.reporter.detail(f"the cached files of {package} were changed: unpacking them again")
        return None
    return Unpacked(entry / "files", note["sha256"], note["paths"], note["links"])


def _unpack(fetcher: Fetcher, package: Package, archive: Path) -> Unpacked:
    entry = fetcher.cache.unpacked(package)
    with directory_lock(archive.parent / ".claim"):
        if found := _stored(fetcher, package):
            return found
        sweep(archive.parent)
        with replacing(entry, scratch_in=archive.parent) as scratch:
            files = scratch / "files"
            _extract(package, archive, files)
            note = _survey(package, files)
            note["sha256"] = package.sha256 or hash_file(archive)
            (scratch / "note.json").write_text(json.dumps(note))
            discard(entry)
    return Unpacked(entry / "files", note["sha256"], note["paths"], note["links"])


def _extract(package: Package, archive: Path, folder: Path) -> None:
    from rattler.package_streaming import extract

    try:
        extract(archive, folder)
    except Exception as error:  # py-rattler's errors share no base class.
        raise linker_error(f"cannot unpack {package.filename}", error, archive.parent) from None


def linker_error(what: str, error: Exception, where: Path) -> InstallFailed:
    """py-rattler often drops the system's reason, so a full disk is looked for here."""
    reason = " ".join(str(error).split())
    space = os.statvfs(where)
    if "No space left" in reason or "quota" in reason or space.f_bavail * space.f_frsize < 1 << 16:
        return InstallFailed(
            f"{what}: out of disk space in {where}", hint=SPACE_HINT, details=reason
        )
    return InstallFailed(f"{what}: {reason}")


def _survey(package: Package, folder: Path) -> dict[str, Any]:
    """Give the files plain modes, and refuse a package that reaches outside itself."""
    present, links = set(), {}
    folder.chmod(0o755)
    for relative, entry in walk(folder):
        mode = entry.stat(follow_symlinks=False).st_mode
        present.add(relative)
        if stat.S_ISLNK(mode):
            links[relative] = os.readlink(entry.path)
        elif not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise _refused(package, f"'{relative}' is a device or a pipe")
        elif stat.S_IMODE(mode) != (
            plain := 0o755 if stat.S_ISDIR(mode) or mode & 0o111 else 0o644
        ):
            os.chmod(entry.path, plain)
    if any(
        link == "info" or (link.startswith("info/") and link.endswith(".json")) for link in links
    ):
        raise _refused(package, "its metadata is a link")
    try:
        paths, others = _declared_paths(package, folder / "info")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _refused(package, f"its metadata is unreadable ({error})") from None
    for path in (*paths, *others):
        if not stays_inside(path) or os.path.normpath(path).split("/")[0] == STATE_DIRECTORY:
            raise _refused(package, f"'{path}' leads outside the environment")
    for path in paths:
        if path not in present and not Path(folder, path).resolve().is_relative_to(
            folder.resolve()
        ):
            raise _refused(package, f"'{path}' leads outside the package")
    metadata = (
        "info/index.json",
        "info/paths.json",
        "info/link.json",
        "info/files",
        "info/has_prefix",
    )
    stamped = [path for path in (*paths, *metadata) if path in present]
    stamp = stamp_files(folder, stamped, with_modes=True)
    listed = set(paths)
    links = {path: target for path, target in links.items() if path in listed}
    return {"paths": paths, "links": links, "stamped": stamped, "stamp": stamp}


def _declared_paths(package: Package, info: Path) -> tuple[list[str], list[str]]:
    """The package's files, and the other paths that its metadata makes the linker write."""
    index = json.loads((info / "index.json").read_bytes())
    if index["name"].lower() != package.name:
        raise ValueError(f"it holds {index['name']}")
    others = [f"conda-meta/{index['name']}-{index['version']}-{index['build']}"]
    others += filter(None, [index.get("python_site_packages_path")])
    noarch = read_cached_json(info / "link.json").get("noarch") or {}
    others += [line.partition("=")[0].strip() for line in noarch.get("entry_points") or []]
    if (info / "paths.json").exists():
        listed = json.loads((info / "paths.json").read_bytes())["paths"]
        return [entry["_path"] for entry in listed], others
    return (info / "files").read_text().splitlines(), others


def _refused(package: Package, reason: str) -> InstallFailed:
    return InstallFailed(f"refusing to install {package.filename}: {reason}")
