"""Which Python distributions a package holds, read from its list of files.

Of a remote archive, only the part with that list is fetched. The answer is cached.
"""

import io
import json
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, cast

import zstandard

from envbuild.fetch import http
from envbuild.fetch.cache import Cache
from envbuild.fetch.download import download
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.fetch.packages import package_locations
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name
from envbuild.util.files import json_text, read_cached_json, write_file
from envbuild.util.rattler_async import read_member
from envbuild.util.urls import Location

_DISTRIBUTION = re.compile(
    r"(?:lib(?:64)?/(?:[^/]+/)?)?site-packages/([^/-]+)-([^/-]+?)(?:-py[^/]*)?\.(?:dist-info|egg-info|egg)(?:/|$)"
)
METADATA_SUFFIXES = (".dist-info", ".egg-info", ".egg")
_METADATA = re.compile(rf".*?({'|'.join(map(re.escape, METADATA_SUFFIXES))})(?=/|$)")
# A smaller archive is quicker to fetch whole than in ranges.
WHOLE_BELOW = 1 << 20


def lock_distributions(
    fetcher: Fetcher, lock: Lock, installed: Mapping[str, Iterable[str]]
) -> dict[str, dict[str, str] | None]:
    """Return `distributions` for each of a lock's conda packages, by its name.

    `installed` has the paths of those whose archives need not be read.
    """

    def read(package: Package) -> dict[str, str] | None:
        if package.name in installed:
            return distributions_among(installed[package.name])
        return distributions(fetcher, package, package_locations(fetcher, lock, package))

    with ThreadPoolExecutor(8) as pool:
        return dict(zip(lock.conda, pool.map(read, lock.conda.values()), strict=True))


def shipped_requirements(archive: Path, distribution: str) -> list[str]:
    """Return the requirements in the metadata of one distribution in a conda package."""
    from envbuild.fetch.metadata import requirements_in

    paths = [
        path
        for path in _read_local(archive)
        if (match := _DISTRIBUTION.match(path))
        and canonical_name(match[1]) == distribution
        and path[match.end() :] in ("METADATA", "PKG-INFO", "requires.txt")
    ]
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            Path(folder, Path(path).name).write_bytes(_read_member(archive, path) or b"")
        return requirements_in(Path(folder))


def requirements_under(root: Path) -> dict[str, list[str]]:
    """Return the requirements of each distribution in an unpacked conda package, by its name."""
    from envbuild.fetch.metadata import requirements_in

    found = {}
    for folder in (*root.glob("site-packages/*-info"), *root.glob("lib*/*/site-packages/*-info")):
        for name in distributions_among([str(folder.relative_to(root))]):
            with suppress(UnicodeError):
                found[name] = requirements_in(folder)
    return found


def distributions(
    fetcher: Fetcher, package: Package, locations: Iterable[Location]
) -> dict[str, str] | None:
    """Return each distribution's version by name, or None if the archive cannot be had."""
    if "distributions" in (known := read_cached_json(fetcher.cache.listing(package))):
        return dict(known["distributions"])
    paths = _paths(fetcher, package, list(locations))
    return None if paths is None else note_distributions(fetcher.cache, package, paths)


def metadata_of(fetcher: Fetcher, lock: Lock, package: Package) -> list[str] | None:
    """Return `metadata_among` a package's files, or None if the archive cannot be had."""
    if "metadata" in (known := read_cached_json(fetcher.cache.listing(package))):
        return list(known["metadata"])
    if (paths := _paths(fetcher, package, package_locations(fetcher, lock, package))) is None:
        return None
    note_distributions(fetcher.cache, package, paths)
    return metadata_among(paths)


def metadata_among(paths: Iterable[str]) -> list[str]:
    """Return the path of each distribution's metadata, a vendored one's too."""
    return sorted({match[0] for path in paths if (match := _METADATA.match(path))})


def distributions_among(paths: Iterable[str]) -> dict[str, str]:
    """Return the version of each distribution directly in site-packages, by name."""
    matches = (match for path in paths if (match := _DISTRIBUTION.match(path)))
    return {canonical_name(match[1]): match[2].replace("_", "+") for match in matches}


def note_distributions(cache: Cache, package: Package, paths: Iterable[str]) -> dict[str, str]:
    """Return the distributions among a package's `paths`, and cache them if possible."""
    note, paths = cache.listing(package), list(paths)
    found = distributions_among(paths)
    if cache.is_writable(note.parent):
        write_file(note, json_text({"distributions": found, "metadata": metadata_among(paths)}))
    return found


def _paths(fetcher: Fetcher, package: Package, locations: Iterable[Location]) -> list[str] | None:
    """Return the package's paths, from the cache or the first location that has it."""
    reasons: dict[Location, Failure] = {}
    for stated in chain([Location(fetcher.cache.archive(package).as_uri())], locations):
        if stated.unset_variables:
            continue
        location = stated.resolved(fetcher.base)
        try:
            if location.is_local:
                if location.path.is_file():
                    return _read_local(location.path)
            elif not fetcher.offline:
                return http.retrying(partial(_read_remote, fetcher, package, location))
        except Failure as failure:
            reasons[location] = failure
    if any(not (why.is_absence or location.is_local) for location, why in reasons.items()):
        raise http.failed(f"cannot read {package.filename}:", reasons)
    return None


def _read_remote(fetcher: Fetcher, package: Package, location: Location) -> list[str]:
    if package.manager == "pip":
        with http.get(location, {"Range": "bytes=0-0"}) as response:
            size = response.headers.get("Content-Range", "").rpartition("/")[2]
        if response.status_code == 206 and size.isdecimal():
            with suppress(_NoRanges):
                return _wheel_paths(io.BufferedReader(_RemoteFile(location, int(size)), 1 << 16))
        return _read_local(download(fetcher, package, [location]))
    if not package.filename.endswith(".conda"):
        with http.get(location, {"Accept-Encoding": "identity"}) as response:
            return _conda_paths(cast(IO[bytes], response.raw), package)
    if package.size and package.size > WHOLE_BELOW:
        try:
            return _conda_paths(
                io.BufferedReader(_RemoteFile(location, package.size), 1 << 16), package
            )
        except _NoRanges:
            pass
    with http.get(location, {"Range": "bytes=0-0"}):  # An absent file must not count as an outage.
        pass
    return _read_local(download(fetcher, package, [location]))


def _wheel_paths(file: IO[bytes] | Path) -> list[str]:
    try:
        with zipfile.ZipFile(file) as wheel:
            return wheel.namelist()
    except (zipfile.BadZipFile, ValueError):
        raise Failure("the archive is damaged", 2) from None


def _read_local(archive: Path) -> list[str]:
    if archive.suffix == ".whl":
        return _wheel_paths(archive)
    if listed := _read_member(archive, "info/paths.json"):
        return [entry["_path"] for entry in json.loads(listed)["paths"]]
    return (_read_member(archive, "info/files") or b"").decode().splitlines()


def _read_member(archive: Path, path: str) -> bytes | None:
    try:
        return read_member(archive, path)
    except ValueError:
        raise Failure("the archive is damaged", 2) from None


def _conda_paths(file: IO[bytes], package: Package) -> list[str]:
    """Return the paths of a remote conda package.

    py-rattler could read it, but not with envbuild's credentials and certificates.
    """
    try:
        if not package.filename.endswith(".conda"):
            return _paths_in_info(tarfile.open(fileobj=file, mode="r|bz2"))
        with zipfile.ZipFile(file) as archive:
            info = archive.open(next(n for n in archive.namelist() if n.startswith("info-")))
            stream = zstandard.ZstdDecompressor().stream_reader(info)
            return _paths_in_info(tarfile.open(fileobj=stream, mode="r|"))
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zstandard.ZstdError,
        StopIteration,
        ValueError,
        KeyError,
        EOFError,
    ):
        raise Failure("the archive is damaged", 2) from None


def _paths_in_info(archive: tarfile.TarFile) -> list[str]:
    with archive:
        for member in archive:
            if member.name in ("info/files", "info/paths.json"):
                text = (archive.extractfile(member) or io.BytesIO()).read().decode()
                if member.name == "info/files":
                    return text.splitlines()
                return [entry["_path"] for entry in json.loads(text)["paths"]]
    return []


class _NoRanges(Exception):
    """The server ignores `Range` headers."""


class _RemoteFile(io.RawIOBase):
    """A remote file that `zipfile` can seek in."""

    def __init__(self, location: Location, size: int) -> None:
        self._location, self._size, self._position = location, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        last = min(self._position + len(buffer), self._size) - 1
        if last < self._position:
            return 0
        with http.get(self._location, {"Range": f"bytes={self._position}-{last}"}) as response:
            if response.status_code != 206:
                raise _NoRanges
            data = response.content[: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
