"""The Python distributions that a stack holds, also those that its lock does not name."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import DownloadFailed
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.listing import METADATA_SUFFIXES, metadata_among, metadata_of
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.requirements import canonical_name
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.solve.pip.provided import conda_distributions

# After this many failures the network is taken to be down.
_MOST_FAILURES = 8
# The installed paths of each package, by its manager and name.
_Files = dict[tuple[str, str], list[str]]


class Distribution(NamedTuple):
    """One Python distribution in a stack.

    `package` brought it, and is None for one that was installed by hand. `path` is that of its
    metadata, where the lock does not tell of it.
    """

    name: str
    version: str
    package: Package | None
    path: str = ""


class Installation(NamedTuple):
    """The environment that a lock was read from, if it was read from one, and a layer's base."""

    prefix: Prefix | None = None
    base: Prefix | None = None


class StackContents(NamedTuple):
    """A stack's distributions, and as `unread` the packages whose files could not be listed."""

    distributions: list[Distribution]
    unread: list[Package]
    installation: Installation


def _installation_of(stored: StoredLock) -> Installation:
    home = stored.directory or Path()
    prefix = Prefix(home.parent)
    if home.name != STATE_DIRECTORY or not prefix.record_file.exists():
        return Installation()
    return Installation(prefix, Prefix(Path(prefix.record.base)) if prefix.record.base else None)


def contents_of(fetcher: Fetcher, stored: StoredLock) -> StackContents:
    """List a stack's distributions: from its files if it is installed, or else from archives."""
    lock, installation = stored.lock, _installation_of(stored)
    files_in = {prefix: _files_by_package(prefix) for prefix in installation if prefix}
    installed: _Files = {}
    for files in files_in.values():
        installed |= files
    locked = _locked_distributions(fetcher, lock, installed)

    found, unread = [], []
    not_installed = [package for package in lock.packages if _key(package) not in installed]
    for package, paths in _read_archives(fetcher, not_installed, lock):
        if paths is None:
            unread.append(package)
        found += [_from_metadata(path, package) for path in paths or ()]
    for prefix, files in files_in.items():
        present, replaced = _read_prefix(prefix, lock, files)
        locked = [each for each in locked if each.name not in replaced]
        found += present

    known = {each.name for each in locked}
    others = [e for e in found if not (e.package and e.name in known and _is_importable(e))]
    by_name = sorted([*locked, *others], key=lambda each: each.name)
    return StackContents(by_name, unread, installation)


def _read_prefix(prefix: Prefix, lock: Lock, files: _Files) -> tuple[list[Distribution], set[str]]:
    """Return a prefix's distributions, and the locked ones that `pip install` has replaced."""
    owners: dict[str, Package] = {}
    for package in lock.packages:
        owners |= dict.fromkeys(metadata_among(files.get(_key(package), ())), package)
    paths = list(owners if prefix.is_packed else _metadata_in(prefix.path))
    present = [_from_metadata(path, owners.get(path), prefix.path) for path in paths]
    gone = {_from_metadata(path, owners[path]).name for path in owners.keys() - paths}
    unlocked = {each.name for each in present if each.package is None and _is_importable(each)}
    return present, gone & unlocked


def _key(package: Package) -> tuple[str, str]:
    return package.manager, package.name


def _files_by_package(prefix: Prefix) -> _Files:
    records = prefix.conda_records(faults={})  # A damaged one's package is read from its archive.
    files = {("conda", r["name"]): r["files"] for r in records if "files" in r}
    for path, (wheel, _) in prefix.record.pip_files.items():
        files.setdefault(("pip", canonical_name(wheel)), []).append(path)
    return files


def _locked_distributions(fetcher: Fetcher, lock: Lock, installed: _Files) -> list[Distribution]:
    """Return the distributions that the lock's packages stand for.

    With no network, the installed files or the cache tell, or else only the packages' names.
    """
    conda_files = {name: paths for (by, name), paths in installed.items() if by == "conda"}
    try:
        shipped = conda_distributions(fetcher, lock, conda_files)
    except DownloadFailed:
        shipped = conda_distributions(replace(fetcher, offline=True), lock, conda_files)
    locked = [Distribution(name, at, lock.conda[by]) for name, (by, at) in shipped.items()]
    locked += [Distribution(name, package.version, package) for name, package in lock.pip.items()]
    return locked


def _read_archives(
    fetcher: Fetcher, packages: list[Package], lock: Lock
) -> list[tuple[Package, list[str] | None]]:
    """Return each package with its archive's metadata paths, or None if those cannot be had."""
    failures: list[Package] = []

    def read(package: Package) -> list[str] | None:
        if package.needs_build:
            return None
        is_down = len(failures) >= _MOST_FAILURES
        try:
            return metadata_of(
                replace(fetcher, offline=True) if is_down else fetcher, lock, package
            )
        except DownloadFailed:
            failures.append(package)
            return None

    with ThreadPoolExecutor(8) as pool:
        return list(zip(packages, pool.map(read, packages), strict=True))


def _metadata_in(root: Path) -> Iterator[str]:
    """Yield the paths of metadata under a directory.

    Links are passed over: they lead to a layer's base, or to what is seen anyway.
    """
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                if entry.name.endswith(METADATA_SUFFIXES):
                    if not entry.is_symlink():
                        yield folder + entry.name
                elif entry.is_dir(follow_symlinks=False) and not entry.name.endswith(
                    STATE_DIRECTORY
                ):
                    pending.append(f"{folder}{entry.name}/")


def _from_metadata(path: str, package: Package | None, root: Path | None = None) -> Distribution:
    """Return the distribution that a path such as `alpha-1.0.dist-info` names.

    Where the name lacks a version, that is read from the files under `root`.
    """
    name, version, *_ = [*Path(path).stem.split("-"), ""]
    if not version and root and (root / path / "PKG-INFO").is_file():
        version = PathDistribution(root / path).version or ""
    return Distribution(canonical_name(name), version.replace("_", "+"), package, path)


def _is_importable(distribution: Distribution) -> bool:
    """Return whether it lies in site-packages itself, as a wheel's top level will."""
    return Path(distribution.path).parent.name in ("", "site-packages")
