"""A lock's packages as verified files in the cache."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import TypeVar

from envbuild.errors import DownloadFailed, abridge, counted
from envbuild.fetch.download import download
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.git import fetch_commit
from envbuild.fetch.locations import locations, vendored_file, with_channel_urls
from envbuild.fetch.trust import trusted_hosts
from envbuild.lock.model import PYPI_FILES, Lock, Package
from envbuild.report import Advance
from envbuild.util import urls

T = TypeVar("T")
PARALLEL_DOWNLOADS = 8


class _Abandoned(Exception):
    """Ends a download whose result is no longer wanted."""


def fetch_package(
    fetcher: Fetcher, lock: Lock, package: Package, advance: Advance = lambda amount: None
) -> Path:
    places = locations(fetcher, lock, package)
    hosts = trusted_hosts(lock.stack.pip) if package.manager == "pip" else ()
    if package.commit:
        return fetch_commit(fetcher, package, places, hosts)
    return download(fetcher, package, places, advance, hosts)


def fetch_packages(fetcher: Fetcher, lock: Lock, packages: Iterable[Package]) -> dict[str, Path]:
    return fetch_and_then(fetcher, lock, packages, lambda package, file: file)


def fetch_and_then(
    fetcher: Fetcher, lock: Lock, packages: Iterable[Package], then: Callable[[Package, Path], T]
) -> dict[str, T]:
    """Fetch in parallel, and hand each file on as it arrives. Results are by `Package.key`."""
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


def with_resolved_urls(fetcher: Fetcher, lock: Lock) -> Lock:
    """The lock with real URLs throughout. A secret stays a `${VAR}`."""
    lock = with_channel_urls(fetcher, lock)
    unplaced = [package for package in lock.downloads if package.url.startswith(PYPI_FILES)]
    if urls.unset_variables(PYPI_FILES):
        from envbuild.fetch.pypi import find_files

        found = {p.filename: url for p in unplaced if (url := vendored_file(fetcher, lock, p))}
        found |= find_files(fetcher, lock, [p for p in unplaced if p.filename not in found])
    else:
        found = {p.filename: urls.without_secrets(urls.expand(p.url)) for p in unplaced}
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
