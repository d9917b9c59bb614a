"""The Python distributions that conda's packages supply."""

from collections.abc import Iterable, Mapping

from packaging.version import InvalidVersion, Version

from envbuild.errors import abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.listing import lock_distributions, shipped_requirements
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.packages import announce, fetch_package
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
    """Return the conda package and the version of each distribution, by its name.

    `installed` has the paths of the packages whose archives need not be read.
    """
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
    """Return what the extras of a distribution need. conda has seen to the rest."""
    announce(fetcher, lock, [lock.conda[supplier]], f"to read the extras of {name}")
    archive = fetch_package(fetcher, lock, lock.conda[supplier])
    requirements = readable_requirements(shipped_requirements(archive, name))
    return tuple(str(each) for each in requirements if "extra" in str(each.marker))


def as_version(text: str) -> Version | None:
    """Parse a Python version, or return None if it is not one."""
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _is_misstated(name: str, version: str, package: Package, *, is_alone: bool) -> bool:
    """Return whether a distribution's own version is less credible than its conda package's.

    Built outside git, a package often calls itself 0.0.0, 0.1.dev1 or 1.7.1a0.
    """
    stated, packaged = as_version(version), as_version(package.version)
    if stated is None or not any(stated.release):
        return True
    if packaged is None or stated >= packaged:
        return False
    is_release_tag = stated.base_version == package.version
    is_snapshot = stated.is_prerelease or stated.local is not None
    return name == canonical_name(package.name) or is_release_tag or (is_alone and is_snapshot)
