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


class Distribution(NamedTuple):
    """`package` brought it, and is None for one that was installed by hand.

    `path` is that of its metadata, where the lock does not tell of it.
    """

    name: str
    version: str
    package: Package | None
    path: str = ""


class Contents(NamedTuple):
    """`unread` has the packages whose files could not be listed."""

    distributions: list[Distribution]
    unread: list[Package]


def installation_of(stored: StoredLock) -> Prefix | None:
    home = stored.directory or Path()
    prefix = Prefix(home.parent)
    return prefix if home.name == STATE_DIRECTORY and prefix.record_file.exists() else None


def contents_of(fetcher: Fetcher, stored: StoredLock) -> Contents:
    """From the files where the lock is an environment's, and else from its packages' archives."""
    lock, top = stored.lock, installation_of(stored)
    base = Prefix(Path(top.record.base)) if top and top.record.base else None
    files = {prefix: _files_by_package(prefix) for prefix in (top, base) if prefix}
    listed = {key: paths for each in files.values() for key, paths in each.items()}
    shipped = _shipped(fetcher, lock, {n: p for (by, n), p in listed.items() if by == "conda"})
    locked = [Distribution(name, at, lock.conda[by]) for name, (by, at) in shipped.items()]
    locked += [Distribution(name, package.version, package) for name, package in lock.pip.items()]
    in_archives = _in_archives(fetcher, [p for p in lock.packages if _key(p) not in listed], lock)
    found = [_named(path, package) for package, paths in in_archives for path in paths or ()]
    for prefix, own in files.items():
        owners = {path: p for p in lock.packages for path in metadata_among(own.get(_key(p), ()))}
        present = list(owners if prefix.is_packed else _metadata_in(prefix.path))
        here = [_named(path, owners.get(path), prefix.path) for path in present]
        # `pip install` may have put another version in place of a locked one.
        gone = {_named(path, owners[path]).name for path in owners.keys() - present}
        gone &= {each.name for each in here if each.package is None and _is_importable(each)}
        locked = [each for each in locked if each.name not in gone]
        found += here
    known = {each.name for each in locked}
    others = [e for e in found if not (e.package and e.name in known and _is_importable(e))]
    unread = [package for package, paths in in_archives if paths is None]
    return Contents(sorted([*locked, *others], key=lambda each: each.name), unread)


def _key(package: Package) -> tuple[str, str]:
    return package.manager, package.name


def _files_by_package(prefix: Prefix) -> dict[tuple[str, str], list[str]]:
    records = prefix.conda_records(faults={})  # A damaged one's package is read from its archive.
    files = {("conda", r["name"]): r["files"] for r in records if "files" in r}
    for path, (wheel, _) in prefix.record.pip_files.items():
        files.setdefault(("pip", canonical_name(wheel)), []).append(path)
    return files


def _shipped(
    fetcher: Fetcher, lock: Lock, installed: dict[str, list[str]]
) -> dict[str, tuple[str, str]]:
    """With no network, the installed files or the cache tell, or else only the names."""
    try:
        return conda_distributions(fetcher, lock, installed)
    except DownloadFailed:
        return conda_distributions(replace(fetcher, offline=True), lock, installed)


def _in_archives(
    fetcher: Fetcher, packages: list[Package], lock: Lock
) -> list[tuple[Package, list[str] | None]]:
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
    """Links are passed over: they lead to a layer's base, or to what is seen anyway."""

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(root, onerror=fail):
        for name in (*folders, *names):
            if name.endswith(METADATA_SUFFIXES) and not os.path.islink(f"{folder}/{name}"):
                yield os.path.relpath(f"{folder}/{name}", root)
        folders[:] = [f for f in folders if not f.endswith((STATE_DIRECTORY, *METADATA_SUFFIXES))]


def _named(path: str, package: Package | None, root: Path | None = None) -> Distribution:
    """By the name of its metadata, such as `alpha-1.0.dist-info`, which may lack the version."""
    name, version, *_ = [*Path(path).stem.split("-"), ""]
    if not version and root and (root / path / "PKG-INFO").is_file():
        version = PathDistribution(root / path).version or ""
    return Distribution(canonical_name(name), version.replace("_", "+"), package, path)


def _is_importable(distribution: Distribution) -> bool:
    """Whether it lies in site-packages itself, as a wheel's top level will."""
    return Path(distribution.path).parent.name in ("", "site-packages")
