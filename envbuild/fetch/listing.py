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
from envbuild.fetch.notices import announce_downloads, download_notice
from envbuild.fetch.packages import package_locations
from envbuild.fetch.ranges import NoRanges, open_remote, remote_size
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
    paths = list(paths)
    found = distributions_among(paths)
    add_to_listing(cache, package, {"distributions": found, "metadata": metadata_among(paths)})
    return found


def add_to_listing(cache: Cache, package: Package, facts: Mapping[str, object]) -> None:
    """Keep facts about a package's content in the cache, if that can be written."""
    note = cache.listing(package)
    if cache.is_writable(note.parent):
        write_file(note, json_text({**read_cached_json(note), **facts}))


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
    is_wheel = package.manager == "pip"
    if not (is_wheel or package.filename.endswith(".conda")):
        with http.get(location, {"Accept-Encoding": "identity"}) as response:
            stream = _Stream(fetcher, package, cast(IO[bytes], response.raw))
            return _conda_paths(cast(IO[bytes], stream), package)
    is_small = not is_wheel and package.size and package.size <= WHOLE_BELOW
    if is_small:
        remote_size(location)  # An absent file must not count as an outage.
    else:
        with suppress(NoRanges):
            file = open_remote(location, package.size)
            return _wheel_paths(file) if is_wheel else _conda_paths(file, package)
        purpose = "for the list of its files, as the server gives no range"
        announce_downloads(fetcher, [(package, [location])], purpose)
    return _read_local(download(fetcher, package, [location]))


class _Stream:
    """A `.tar.bz2` as it arrives, which is announced if its list of files is not near the start."""

    def __init__(self, fetcher: Fetcher, package: Package, source: IO[bytes]) -> None:
        self._fetcher, self._package, self._source = fetcher, package, source
        self._received = 0

    def read(self, size: int) -> bytes:
        if self._received <= WHOLE_BELOW < self._received + size:
            purpose = "as far as the list of its files"
            self._fetcher.reporter.notice(download_notice([self._package], purpose))
        self._received += size
        return self._source.read(size)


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
