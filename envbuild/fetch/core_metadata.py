"""Reading a wheel's or sdist's core metadata and small files, with as little of it as will do.

A wheel's is read from the file that its index serves beside it (PEP 658), or else by range
requests. It is kept in the cache under the wheel's hash.
"""

import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from envbuild.errors import DownloadFailed
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.listing import add_to_listing
from envbuild.fetch.packages import PARALLEL_DOWNLOADS, announce, package_locations, with_hashes
from envbuild.fetch.ranges import NoRanges, open_remote, remote_size
from envbuild.fetch.trust import trusted_hosts
from envbuild.lock.model import Lock, Package
from envbuild.util.files import read_cached_json
from envbuild.util.urls import Location

_LIMIT = 64 << 20
# The answers are small, so the wait for each is all that counts.
_PARALLEL_READS = 32
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


class Described(NamedTuple):
    """A file with its hash and size, and the text of its core metadata. An sdist may have none."""

    package: Package
    text: str


def describe_files(fetcher: Fetcher, lock: Lock, packages: Sequence[Package]) -> list[Described]:
    """Return each pip package's metadata. What must be downloaded for it is announced first."""
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        peeked = list(pool.map(partial(_without_download, fetcher, lock), packages))
    by_purpose: dict[str, list[Package]] = {}
    for package, described in zip(packages, peeked, strict=True):
        if not (described or package.commit):
            by_purpose.setdefault(_purpose(package), []).append(package)
    for purpose, group in by_purpose.items():
        announce(fetcher, lock, group, purpose)

    def finish(package: Package, described: Described | None) -> Described:
        return described or _from_download(fetcher, lock, package)

    with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        return list(pool.map(finish, packages, peeked))


def describe_if_quick(fetcher: Fetcher, lock: Lock, package: Package) -> Described | None:
    """Return a wheel's metadata, or None if that would take its download."""
    if Location(package.url).is_local or fetcher.cache.archive(package).exists():
        return _from_download(fetcher, lock, package)
    return _without_download(fetcher, lock, package)


def look_into_wheel(
    fetcher: Fetcher,
    lock: Lock,
    package: Package,
    question: str,
    read: Callable[[zipfile.ZipFile], list[str]],
) -> list[str] | None:
    """Return what `read` finds in a wheel, or None if that would take its download.

    The answer is kept in the cache, under the `question`.
    """
    if package.sha256 and (known := read_cached_json(fetcher.cache.listing(package)).get(question)):
        return list(map(str, known))
    cached = Location(fetcher.cache.archive(package).as_uri())
    trusted = trusted_hosts(lock.stack.pip)

    def answer(location: Location) -> list[str]:
        file = location.path if location.is_local else open_remote(location, package.size, trusted)
        with zipfile.ZipFile(file) as wheel:
            return read(wheel)

    for location in chain([cached], fetcher.usable(package_locations(fetcher, lock, package))):
        try:
            if location.is_local and not location.path.is_file():
                continue
            found = http.retrying(partial(answer, location))
        except (NoRanges, ValueError, *_DAMAGE):
            return None
        except http.Failure as failure:
            if failure.tries > 1 or not failure.status:  # An outage must not change the lock.
                raise http.failed(f"cannot read {package.filename}:", {location: failure}) from None
            continue
        if package.sha256:
            add_to_listing(fetcher.cache, package, {question: found})
        return found
    return None


def with_size(fetcher: Fetcher, lock: Lock, package: Package) -> Package:
    """Return a remote file with its size, if its server says."""
    for location in fetcher.usable(package_locations(fetcher, lock, package)):
        with suppress(http.Failure):
            if not location.is_local:
                return package._replace(size=remote_size(location, trusted_hosts(lock.stack.pip)))
    return package


def _purpose(package: Package) -> str:
    if package.needs_build:
        return "to read the source"
    if not package.sha256:
        return "to hash, as no sha256 is stated"
    return "for metadata, as the server gives neither that nor a range"


def _without_download(fetcher: Fetcher, lock: Lock, package: Package) -> Described | None:
    """Return a wheel's metadata from the cache or its server, or None if that takes the file."""
    if package.needs_build or not package.sha256:
        return None
    note = read_cached_json(fetcher.cache.listing(package))
    if isinstance(text := note.get("core_metadata"), str):
        return Described(package._replace(size=package.size or note.get("size")), text)
    if fetcher.offline or fetcher.cache.archive(package).exists():
        return None
    reasons: dict[Location, http.Failure] = {}
    for location in fetcher.usable(package_locations(fetcher, lock, package)):
        if location.is_local:
            return None
        read = partial(_from_server, package, location, trusted_hosts(lock.stack.pip))
        try:
            described = http.retrying(read)
        except (NoRanges, ValueError, *_DAMAGE):
            return None
        except http.Failure as failure:
            reasons[location] = failure
            continue
        facts = {"core_metadata": described.text, "size": described.package.size}
        add_to_listing(fetcher.cache, package, facts)
        return described
    # A refusal may be meant for ranges alone. After any other fault, a download would wait again.
    if any(failure.tries > 1 or not failure.status for failure in reasons.values()):
        raise http.failed(f"cannot fetch {package.filename}:", reasons)
    return None


def _from_server(package: Package, location: Location, trusted: Sequence[str]) -> Described:
    if (text := _served_apart(location, trusted)) is not None:
        return Described(
            package._replace(size=package.size or remote_size(location, trusted)), text
        )
    file = open_remote(location, package.size, trusted)
    return Described(package._replace(size=file.seek(0, os.SEEK_END)), _in_zip(package, file))


def _served_apart(wheel: Location, trusted: Sequence[str]) -> str | None:
    """Return the metadata that the index serves beside a wheel, if it does.

    It is asked for whether or not the page promises it, since uv does not pass that on.
    """
    location = Location(re.sub(r"\?|$", r".metadata\g<0>", wheel.text, count=1))
    with suppress(http.Failure), http.get(location, trusted_hosts=trusted) as response:
        blocks = http.limited(http.body(response, decode=True), _LIMIT)
        data = next(blocks, b"")
        # A server may answer any path with a page of its own, or with the wheel.
        if data.startswith(b"Metadata-Version"):
            return b"".join([data, *blocks]).decode(errors="replace")
    return None


def _from_download(fetcher: Fetcher, lock: Lock, package: Package) -> Described:
    package, file = with_hashes(fetcher, lock, package)
    if package.commit:
        return Described(package, "")
    try:
        read = _in_zip if zipfile.is_zipfile(file) else _in_tar
        return Described(package, read(package, file))
    except _DAMAGE as error:
        raise DownloadFailed(f"{package.filename} is not a readable archive: {error}") from None


def _is_metadata(package: Package, path: str) -> bool:
    pattern = r"(\./)?[^/]+/PKG-INFO" if package.needs_build else r"[^/]+\.dist-info/METADATA"
    return re.fullmatch(pattern, path) is not None


def _in_zip(package: Package, file: Path | IO[bytes]) -> str:
    with zipfile.ZipFile(file) as archive:
        for path in archive.namelist():
            if _is_metadata(package, path):
                return archive.read(path).decode(errors="replace")
    return ""


def _in_tar(package: Package, file: Path) -> str:
    with tarfile.open(file) as archive:
        for member in archive:
            if _is_metadata(package, member.name) and (data := archive.extractfile(member)):
                return data.read().decode(errors="replace")
    return ""
