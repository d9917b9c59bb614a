"""A lock's packages: where each can be had today, and fetching them into the cache."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import TypeVar
from urllib.parse import quote, urljoin, urlsplit

from envbuild.config.channels import Channel
from envbuild.errors import BadInput, DownloadFailed, Place, abridge, counted
from envbuild.fetch.download import download
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.git import fetch_commit
from envbuild.fetch.notices import announce_downloads
from envbuild.fetch.python_indexes import StackIndexes
from envbuild.fetch.trust import trusted_hosts
from envbuild.lock.model import PYPI_FILES, Lock, Package
from envbuild.report import Advance
from envbuild.util import urls
from envbuild.util.files import discard, hash_file
from envbuild.util.urls import Location

T = TypeVar("T")
PARALLEL_DOWNLOADS = 8
_PLACEHOLDER = re.compile(r"\$\{(ENVBUILD_CHANNEL_\w+)\}")


class _Abandoned(Exception):
    """Ends a download whose result is no longer wanted."""


def fetch_package(
    fetcher: Fetcher, lock: Lock, package: Package, advance: Advance = lambda amount: None
) -> Path:
    """Return the package's verified file in the cache, fetching it if need be."""
    places = package_locations(fetcher, lock, package)
    hosts = trusted_hosts(lock.stack.pip) if package.manager == "pip" else ()
    if package.commit:
        return fetch_commit(fetcher, package, places, hosts)
    return download(fetcher, package, places, advance, hosts)


def fetch_packages(fetcher: Fetcher, lock: Lock, packages: Iterable[Package]) -> dict[str, Path]:
    """Fetch packages in parallel, and return their files by `Package.key`."""
    return fetch_and_then(fetcher, lock, packages, lambda package, file: file)


def fetch_and_then(
    fetcher: Fetcher, lock: Lock, packages: Iterable[Package], then: Callable[[Package, Path], T]
) -> dict[str, T]:
    """Fetch in parallel, call `then` on each file as it arrives, and return its results.

    They are keyed by `Package.key`. The first failure ends the other downloads.
    """
    # The largest first, so that the end does not wait for one long download.
    wanted = sorted({p.key: p for p in packages}.values(), key=lambda p: -(p.size or 0))
    if not wanted:
        return {}
    stop = Event()
    label = f"Fetching {counted(len(wanted), 'package')}"
    total = sum(package.size or 0 for package in wanted)

    def work(package: Package, advance: Advance) -> T:
        def watched(amount: int) -> None:
            if stop.is_set():
                raise _Abandoned
            advance(amount if package.size else 0)

        watched(0)
        try:
            return then(package, fetch_package(fetcher, lock, package, watched))
        except _Abandoned:
            raise
        except BaseException:
            stop.set()
            raise

    with fetcher.reporter.progress(label, total, in_bytes=True) as advance:
        pool = ThreadPoolExecutor(PARALLEL_DOWNLOADS)
        try:
            futures = {package.key: pool.submit(work, package, advance) for package in wanted}
            errors = [future.exception() for future in futures.values()]
        finally:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
    for error in errors:
        if error and not isinstance(error, _Abandoned):
            raise error
    return {key: future.result() for key, future in futures.items()}


def announce(fetcher: Fetcher, lock: Lock, packages: Iterable[Package], purpose: str) -> None:
    """Report the size of the packages that a solve is about to download, and what for."""
    files = [(package, _solving_locations(fetcher, lock, package)) for package in packages]
    is_pip = all(package.manager == "pip" for package, _ in files)
    announce_downloads(fetcher, files, purpose, trusted_hosts(lock.stack.pip) if is_pip else ())


def with_hashes(fetcher: Fetcher, lock: Lock, package: Package) -> tuple[Package, Path]:
    """Fetch a package, and add the hashes and size that its index did not state."""
    if package.commit:
        return package, fetch_package(fetcher, lock, package)
    hosts = trusted_hosts(lock.stack.pip) if package.manager == "pip" else ()
    file = download(
        fetcher, package, _solving_locations(fetcher, lock, package), trusted_hosts=hosts
    )
    hashed = package._replace(
        sha256=package.sha256 or hash_file(file),
        md5=package.md5 or (hash_file(file, "md5") if package.manager == "conda" else None),
        size=file.stat().st_size,
    )
    target = fetcher.cache.archive(hashed)
    if target != file:  # Kept under its URL, it could later stand for other bytes.
        target.parent.mkdir(exist_ok=True)
        file.replace(target)
        discard(file.parent)
    return hashed, target


def _solving_locations(fetcher: Fetcher, lock: Lock, package: Package) -> Iterable[Location]:
    """Return where a solve may fetch a file. With no hash, nothing could check a mirror's copy."""
    if package.manager == "pip" and not package.sha256:
        return [StackIndexes(fetcher, lock).with_login(Location(package.url))]
    return package_locations(fetcher, lock, package)


def package_locations(fetcher: Fetcher, lock: Lock, package: Package) -> Iterator[Location]:
    """Yield where a locked package can be had today: mirrors first, then the URL in the lock."""
    if package.index_subdir:
        yield from _relocated_locations(fetcher, lock, package)
    elif package.manager == "conda":
        base, subdir, filename = package.url.rsplit("/", 2)
        for location in _locked_channel(fetcher, package.channel or base, base).locations:
            yield location / subdir / filename
    else:
        yield from _pip_locations(fetcher, lock, package)


def _pip_locations(fetcher: Fetcher, lock: Lock, package: Package) -> Iterator[Location]:
    """Yield a mirror's file, the locked URL, and last the URL at which an index lists it now."""
    indexes, is_unplaced = StackIndexes(fetcher, lock), package.url.startswith(PYPI_FILES)
    if mirror := fetcher.channels.python_mirror:
        yield mirror / package.name / quote(package.filename)
    if not (is_unplaced and Location(PYPI_FILES).unset_variables):
        yield indexes.with_login(Location(package.url))
    if vendored := _vendored_file(fetcher, lock, package):
        yield vendored
    elif not package.commit and (
        is_unplaced or fetcher.channels.python_index or lock.stack.indexes
    ):
        from envbuild.fetch.uv import find_files

        try:
            found = find_files(fetcher, lock, [package]).get(package.filename)
        except DownloadFailed:
            if is_unplaced:
                raise
            return
        if found and found != package.url:
            yield indexes.with_login(Location(found))


def _relocated_locations(fetcher: Fetcher, lock: Lock, package: Package) -> Iterator[Location]:
    """Yield the places of a conda package that its index's `base_url` puts elsewhere (CEP 15).

    A mirror may hold the file beside its index, or where the channel itself does.
    """
    folder, _, filename = package.url.rpartition("/")
    base = lock.channels.get(package.channel, folder)
    channel = _locked_channel(fetcher, package.channel or base, base)
    here = urlsplit(Location(channel.url).anonymous)
    there = urlsplit(Location(package.url).anonymous)
    is_on_its_host = (here.scheme, here.netloc) == (there.scheme, there.netloc)
    for location in channel.locations:
        if location.recorded != channel.url:
            yield location / f"{package.index_subdir}/{filename}"
        if is_on_its_host:
            relative = posixpath.relpath(there.path, here.path or "/")
            yield Location(urljoin(f"{location.text}/", relative))
    if not is_on_its_host:
        yield Location(package.url)


def _vendored_file(fetcher: Fetcher, lock: Lock, package: Package) -> Location | None:
    """Return the wheel or sdist, if the recipe names it by a path in the workspace."""
    for line in lock.stack.pip:
        for path in re.findall(r"(?:^|@ ?)(\./[^;]*?\.\w+)(?:$|[ ;])", line.text):
            if path.endswith(f"/{package.filename}"):
                return Location.parse(path, fetcher.base)
    return None


def _locked_channel(fetcher: Fetcher, name: str, base: str) -> Channel:
    """Return the channel behind the base URL that a lock records under `name`."""
    if placeholder := _PLACEHOLDER.fullmatch(base):
        if stated := os.environ.get(placeholder[1]):
            urls.refuse_broken(stated, Place(f"${placeholder[1]}"))
            return Channel.at(name, Location.parse(stated, fetcher.base))
        if name == base:
            raise BadInput(
                f"the lock needs the variable {placeholder[1]}, which is not set",
                hint="set it to the channel's URL, or keep stack.json beside the lock",
            )
        return fetcher.channels.resolve(name)
    entry, _, release = name.partition("/")
    if "://" in name or entry not in fetcher.channels.entries:
        if "://" in base:
            return fetcher.channels.resolve(base)
        return Channel(name=name, url=base, locations=(Location(base),))
    # The name may have moved since. The hash decides whether a file is the right one.
    known = fetcher.channels.resolve(
        fetcher.channels.for_release(entry, release) if release else entry
    )
    locations = known.locations if known.url == base else (*known.locations, Location(base))
    return Channel(name=name, url=base, locations=locations)


def with_channel_urls(fetcher: Fetcher, lock: Lock) -> Lock:
    """Return the lock with a real URL in place of each channel's placeholder."""
    real = {
        base: _locked_channel(fetcher, name, base).url
        for name, base in lock.channels.items()
        if _PLACEHOLDER.fullmatch(base)
    }

    def filled(package: Package) -> Package:
        base, separator, rest = package.url.partition("/")
        return package._replace(url=real.get(base, base) + separator + rest)

    return replace(
        lock,
        channels={name: real.get(base, base) for name, base in lock.channels.items()},
        packages=tuple(filled(package) for package in lock.packages),
    )


def with_resolved_urls(fetcher: Fetcher, lock: Lock) -> Lock:
    """Return the lock with real URLs for pip packages too. A secret stays a `${VAR}`."""
    lock = with_channel_urls(fetcher, lock)
    unplaced = [package for package in lock.downloads if package.url.startswith(PYPI_FILES)]
    if Location(PYPI_FILES).unset_variables:
        from envbuild.fetch.uv import find_files

        found = {p.filename: at.text for p in unplaced if (at := _vendored_file(fetcher, lock, p))}
        found |= find_files(fetcher, lock, [p for p in unplaced if p.filename not in found])
    else:
        found = {p.filename: Location(Location(p.url).expanded()).recorded for p in unplaced}
    if lost := [package.filename for package in unplaced if package.filename not in found]:
        raise DownloadFailed(
            f"the Python index does not list {abridge(lost)}",
            hint="name an index that has them under `pypi:` in channels.yaml",
        )

    def filled(packages: tuple[Package, ...]) -> tuple[Package, ...]:
        return tuple(
            p._replace(url=found[p.filename]) if p.url.startswith(PYPI_FILES) else p
            for p in packages
        )

    return replace(
        lock,
        portable=False,
        packages=filled(lock.packages),
        build_tools={name: filled(tools) for name, tools in lock.build_tools.items()},
    )
