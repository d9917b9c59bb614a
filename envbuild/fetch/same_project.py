"""Whether two indexes hold one project under a name, or two that only share the name."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from envbuild.fetch.download import download
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.project_pages import Listed
from envbuild.fetch.python_indexes import PythonIndex
from envbuild.lock.model import Package
from envbuild.util import urls
from envbuild.util.files import discard, hash_file

# How many files of one name are fetched to learn hashes that an index does not state.
_MOST_FETCHED = 3


class Holding(NamedTuple):
    """What one index has under a name."""

    source: PythonIndex
    files: list[Listed]

    @property
    def versions(self) -> set[Version]:
        found = set()
        for text in {file.release[1] for file in self.files}:
            with suppress(InvalidVersion):
                found.add(Version(text))
        return found


def is_same_project(
    fetcher: Fetcher, one: Holding, other: Holding, trusted_hosts: Sequence[str]
) -> bool:
    hashes = {pair for file in one.files for pair in file.hashes.items()}
    if any(pair in hashes for file in other.files for pair in file.hashes.items()):
        return True
    if _builds_releases(one, other) or _builds_releases(other, one):
        return True
    theirs = {file.filename: file for file in other.files}
    twins = [(file, theirs[file.filename]) for file in one.files if file.filename in theirs]
    untold = [(a, b) for a, b in twins if a.hashes.keys().isdisjoint(b.hashes)]
    untold.sort(key=lambda pair: pair[0].size or pair[1].size or 0)
    return any(
        _sha256(fetcher, a, one.source, trusted_hosts)
        == _sha256(fetcher, b, other.source, trusted_hosts)
        for a, b in untold[:_MOST_FETCHED]
    )


def _builds_releases(builder: Holding, upstream: Holding) -> bool:
    """`2.8.0+cu126` is a build of 2.8.0. So is a plain 2.8.0 in the site's directory of wheels."""
    releases = {Version(version.base_version) for version in upstream.versions}
    is_own = builder.source.is_flat and urls.is_local(builder.source.url)
    return any(Version(v.base_version) in releases for v in builder.versions if v.local or is_own)


def _sha256(
    fetcher: Fetcher, file: Listed, index: PythonIndex, trusted_hosts: Sequence[str]
) -> str:
    if "sha256" in file.hashes:
        return file.hashes["sha256"]
    if urls.is_local(file.url):
        return hash_file(urls.local_path(file.url))
    url = urls.unexpand(file.url, [index.url])
    place = urls.with_credentials(url, [index.url])
    copy = download(fetcher, Package("", "", "pip", url, {}), [place], trusted_hosts=trusted_hosts)
    try:
        return hash_file(copy)
    finally:
        discard(copy.parent)  # Kept under its URL, it could later stand for other bytes.
