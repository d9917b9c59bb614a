"""The Python distributions that conda's packages supply."""

from collections.abc import Iterable, Mapping

from packaging.version import InvalidVersion, Version

from envbuild.errors import abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.listing import lock_distributions, shipped_requirements
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.packages import fetch_package
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name

# Used only where a package's own file list cannot be had, or names no distribution.
_USUAL_NAMES = {
    "pytorch": "torch",
    "msgpack-python": "msgpack",
    "python-xxhash": "xxhash",
    "python-tzdata": "tzdata",
    "python-flatbuffers": "flatbuffers",
    "python-fastjsonschema": "fastjsonschema",
    "py-opencv": "opencv-python",
    "pytables": "tables",
    "py-xgboost": "xgboost",
    "dask-core": "dask",
}


def conda_distributions(
    fetcher: Fetcher, lock: Lock, installed: Mapping[str, Iterable[str]] | None = None
) -> dict[str, tuple[str, str]]:
    """Each distribution's name, to the conda package that supplies it and its version."""
    listings = lock_distributions(fetcher, lock, installed or {})
    guessed, listed = {}, {}
    for package in lock.conda.values():
        listing = listings[package.name] or {}
        if not listing and "python" in package.dependencies and package.name[0].isalnum():
            stem = package.name.removesuffix("-base").removesuffix("-cpu").removesuffix("-gpu")
            guessed[_USUAL_NAMES.get(stem, canonical_name(stem))] = (package.name, package.version)
        for name, version in listing.items():
            misstated = _is_misstated(name, version, package, is_alone=len(listing) == 1)
            listed[name] = (package.name, package.version if misstated else version)
    if unread := [name for name, listing in listings.items() if listing is None]:
        fetcher.reporter.notice(
            f"judged by name what these supply, as their archives cannot be had: {abridge(unread)}"
        )
    return {name: found for name, found in (guessed | listed).items() if as_version(found[1])}


def extra_requirements(fetcher: Fetcher, lock: Lock, supplier: str, name: str) -> tuple[str, ...]:
    """What the extras of a distribution need. conda has seen to its other requirements."""
    archive = fetch_package(fetcher, lock, lock.conda[supplier])
    requirements = readable_requirements(shipped_requirements(archive, name))
    return tuple(str(each) for each in requirements if "extra" in str(each.marker))


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _is_misstated(name: str, version: str, package: Package, *, is_alone: bool) -> bool:
    """Built outside git, a package often calls itself 0.0.0, 0.1.dev1 or 1.7.1a0."""
    stated, packaged = as_version(version), as_version(package.version)
    if stated is None or not any(stated.release):
        return True
    if packaged is None or stated >= packaged:
        return False
    is_release_tag = stated.base_version == package.version
    is_snapshot = stated.is_prerelease or stated.local is not None
    return name == canonical_name(package.name) or is_release_tag or (is_alone and is_snapshot)
