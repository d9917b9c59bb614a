"""Saying how large the files are that a solve must download whole, before it does."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from envbuild.errors import EnvbuildError, abridge, counted
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.ranges import remote_size
from envbuild.lock.model import Package
from envbuild.util.text import format_size
from envbuild.util.urls import Location


def announce_downloads(
    fetcher: Fetcher,
    files: Iterable[tuple[Package, Iterable[Location]]],
    purpose: str,
    trusted_hosts: Sequence[str] = (),
) -> None:
    """Report the size of each file that is not on this host, given the places that may have it.

    `purpose` ends the sentence, as in "to learn a hash".
    """
    lacking = [file for file in files if not fetcher.cache.archive(file[0]).exists()]
    if fetcher.offline or not lacking:
        return
    with ThreadPoolExecutor(8) as pool:
        sized = list(
            pool.map(lambda file: _sized(fetcher, file[0], file[1], trusted_hosts), lacking)
        )
    if remote := [package for package in sized if package]:
        fetcher.reporter.notice(download_notice(remote, purpose))


def download_notice(packages: Sequence[Package], purpose: str) -> str:
    """Return the notice for these files: their total size, and the largest of them."""
    largest = sorted(packages, key=lambda package: (-(package.size or 0), package.filename))
    named = [f"{p.filename} ({format_size(p.size) if p.size else 'size unknown'})" for p in largest]
    if len(packages) == 1:
        return f"downloading {named[0]} {purpose}"
    total = format_size(sum(package.size or 0 for package in packages))
    total = total if all(package.size for package in packages) else f"at least {total}"
    return f"downloading {counted(len(packages), 'file')} ({total}) {purpose}: {abridge(named, 3)}"


def expected_size(location: Location, trusted_hosts: Sequence[str]) -> int | None:
    """Return a remote file's size. HEAD goes first, as a server with no ranges starts to send."""
    with (
        suppress(http.Failure, KeyError, ValueError),
        http.get(location, head=True, trusted_hosts=trusted_hosts) as response,
    ):
        if size := int(response.headers["Content-Length"]):
            return size
    return remote_size(location, trusted_hosts)


def _sized(
    fetcher: Fetcher, package: Package, locations: Iterable[Location], trusted: Sequence[str]
) -> Package | None:
    """Return the package with its size, or None if it would be copied from a local file."""
    # The download meets any fault again, and reports it with all that it tried.
    with suppress(EnvbuildError):
        for location in fetcher.usable(locations):
            if location.is_local:
                return None
            with suppress(http.Failure):
                return package._replace(size=package.size or expected_size(location, trusted))
    return package
