"""The Python distributions inside a conda package, read from its start without the rest."""

import io
import json
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, cast

import zstandard

from envbuild.fetch import http
from envbuild.fetch.cache import Cache
from envbuild.fetch.download import download
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.fetch.locations import locations as locations_of
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name
from envbuild.util import urls
from envbuild.util.files import json_text, read_cached_json, write_file
from envbuild.util.importing import IMPORTING_RATTLER
from envbuild.util.rattler_async import run_coroutine

_DISTRIBUTION = re.compile(
    r"(?:lib(?:64)?/(?:[^/]+/)?)?site-packages/([^/-]+)-([^/-]+?)(?:-py[^/]*)?\.(?:dist-info|egg-info|egg)(?:/|$)"
)
METADATA_SUFFIXES = (".dist-info", ".egg-info", ".egg")
_METADATA = re.compile(rf".*?({'|'.join(map(re.escape, METADATA_SUFFIXES))})(?=/|$)")
_WHOLE_BELOW = 1 << 20


def lock_distributions(
    fetcher: Fetcher, lock: Lock, installed: Mapping[str, Iterable[str]]
) -> dict[str, dict[str, str] | None]:
    """`distributions` for each of a lock's conda packages, by its name.

    `installed` has the paths of those whose archives need not be read.
    """

    def read(package: Package) -> dict[str, str] | None:
        if package.name in installed:
            return distributions_among(installed[package.name])
        return distributions(fetcher, package, locations_of(fetcher, lock, package))

    with ThreadPoolExecutor(8) as pool:
        return dict(zip(lock.conda, pool.map(read, lock.conda.values()), strict=True))


def shipped_requirements(archive: Path, distribution: str) -> list[str]:
    """The requirements in the metadata of one distribution in a conda package."""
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


def distributions(
    fetcher: Fetcher, package: Package, locations: Iterable[str]
) -> dict[str, str] | None:
    """Each distribution's version by name, or None where the archive is not to be had."""
    if "distributions" in (known := read_cached_json(fetcher.cache.listing(package))):
        return dict(known["distributions"])
    paths = _paths(fetcher, package, list(locations))
    return None if paths is None else note_distributions(fetcher.cache, package, paths)


def metadata_of(fetcher: Fetcher, lock: Lock, package: Package) -> list[str] | None:
    """`metadata_among` a conda package's or a wheel's files, or None if it is not to be had."""
    if "metadata" in (known := read_cached_json(fetcher.cache.listing(package))):
        return list(known["metadata"])
    if (paths := _paths(fetcher, package, locations_of(fetcher, lock, package))) is None:
        return None
    note_distributions(fetcher.cache, package, paths)
    return metadata_among(paths)


def metadata_among(paths: Iterable[str]) -> list[str]:
    """The path of each distribution's metadata, at any depth, so a vendored one's too."""
    return sorted({match[0] for path in paths if (match := _METADATA.match(path))})


def distributions_among(paths: Iterable[str]) -> dict[str, str]:
    matches = (match for path in paths if (match := _DISTRIBUTION.match(path)))
    return {canonical_name(match[1]): match[2].replace("_", "+") for match in matches}


def note_distributions(cache: Cache, package: Package, paths: Iterable[str]) -> dict[str, str]:
    """The distributions among a package's `paths`, which the cache remembers if it can."""
    note, paths = cache.listing(package), list(paths)
    found = distributions_among(paths)
    if cache.is_writable(note.parent):
        write_file(note, json_text({"distributions": found, "metadata": metadata_among(paths)}))
    return found


def _paths(fetcher: Fetcher, package: Package, locations: Iterable[str]) -> list[str] | None:
    reasons: dict[str, Failure] = {}
    for url in chain([fetcher.cache.archive(package).as_uri()], locations):
        if urls.unset_variables(url):
            continue
        url = urls.located(url, fetcher.base)
        try:
            if urls.is_local(url):
                if urls.local_path(url).is_file():
                    return _read_local(urls.local_path(url))
            elif not fetcher.offline:
                return http.retrying(lambda: _read_remote(fetcher, package, url))  # noqa: B023
        except Failure as failure:
            reasons[url] = failure
    if any(not r.is_absence and not urls.is_local(url) for url, r in reasons.items()):
        raise http.failed(f"cannot read {package.filename}:", reasons)
    return None


def _read_remote(fetcher: Fetcher, package: Package, url: str) -> list[str]:
    if package.manager == "pip":
        with http.get(url, {"Range": "bytes=0-0"}) as response:
            size = response.headers.get("Content-Range", "").rpartition("/")[2]
        if response.status_code == 206 and size.isdecimal():
            with suppress(_NoRanges):
                return _wheel_paths(io.BufferedReader(_Ranges(url, int(size)), 1 << 16))
        return _read_local(download(fetcher, package, [url]))
    if not package.filename.endswith(".conda"):
        with http.get(url, {"Accept-Encoding": "identity"}) as response:
            return _read(cast(IO[bytes], response.raw), package)
    if package.size and package.size > _WHOLE_BELOW:
        try:
            return _read(io.BufferedReader(_Ranges(url, package.size), 1 << 16), package)
        except _NoRanges:
            pass
    with http.get(url, {"Range": "bytes=0-0"}):  # An absent file must not count as an outage.
        pass
    return _read_local(download(fetcher, package, [url]))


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
    with IMPORTING_RATTLER:
        from rattler.package_streaming import PackageArchive

    async def read() -> bytes | None:
        return await (await PackageArchive.from_path(archive)).read_file(path)

    try:
        return run_coroutine(read())
    except Exception:  # py-rattler's errors share no base class.
        raise Failure("the archive is damaged", 2) from None


def _read(file: IO[bytes], package: Package) -> list[str]:
    """For a remote file, which must be read with envbuild's own credentials and trust."""
    try:
        if not package.filename.endswith(".conda"):
            return _listed(tarfile.open(fileobj=file, mode="r|bz2"))
        with zipfile.ZipFile(file) as archive:
            info = archive.open(next(n for n in archive.namelist() if n.startswith("info-")))
            stream = zstandard.ZstdDecompressor().stream_reader(info)
            return _listed(tarfile.open(fileobj=stream, mode="r|"))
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


def _listed(archive: tarfile.TarFile) -> list[str]:
    with archive:
        for member in archive:
            if member.name in ("info/files", "info/paths.json"):
                text = (archive.extractfile(member) or io.BytesIO()).read().decode()
                if member.name == "info/files":
                    return text.splitlines()
                return [entry["_path"] for entry in json.loads(text)["paths"]]
    return []


class _NoRanges(Exception):
    pass


class _Ranges(io.RawIOBase):
    """A remote file that `zipfile` can seek in."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._position = url, size, 0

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
        with http.get(self._url, {"Range": f"bytes={self._position}-{last}"}) as response:
            if response.status_code != 206:
                raise _NoRanges
            data = response.content[: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
