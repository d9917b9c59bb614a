"""The Python distributions that conda's packages supply, as stub wheels that uv can count on."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.version import InvalidVersion, Version

from envbuild.errors import abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.listing import distributions
from envbuild.fetch.locations import locations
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


def conda_distributions(fetcher: Fetcher, lock: Lock) -> dict[str, tuple[str, str]]:
    """Each distribution's name, to the conda package that supplies it and its version."""
    candidates = list(lock.conda.values())

    def read(package: Package) -> dict[str, str] | None:
        return distributions(fetcher, package, locations(fetcher, lock, package))

    with ThreadPoolExecutor(8) as pool:
        listings = list(pool.map(read, candidates))
    guessed, listed = {}, {}
    for package, listing in zip(candidates, listings, strict=True):
        if not listing and "python" in package.dependencies:
            stem = package.name.removesuffix("-base").removesuffix("-cpu").removesuffix("-gpu")
            if stem[0].isalnum():
                guessed[_USUAL_NAMES.get(stem, canonical_name(stem))] = (
                    package.name,
                    package.version,
                )
        for name, version in (listing or {}).items():
            # Packages built outside git often call themselves 0.0.0.
            usable = _is_version(version) and Version(version).release != (0, 0, 0)
            listed[name] = (
                package.name,
                _released(version, package.version) if usable else package.version,
            )
    if unread := [
        p.name for p, listing in zip(candidates, listings, strict=True) if listing is None
    ]:
        fetcher.reporter.notice(
            f"judged by name what these supply, as their archives cannot be had: {abridge(unread)}"
        )
    return {name: found for name, found in (guessed | listed).items() if _is_version(found[1])}


def write_stubs(folder: Path, provided: dict[str, tuple[str, str]]) -> list[str]:
    """Write a wheel of metadata alone for each. Returns the constraints that select them."""
    folder.mkdir(exist_ok=True)
    constraints = []
    for name, (_, version) in sorted(provided.items()):
        stem = f"{name.replace('-', '_')}-{Version(version)}"
        path = folder / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {Version(version)}\n"
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        constraints.append(f"{name} @ {path.as_uri()}")
    return constraints


def _released(version: str, conda_version: str) -> str:
    """PyTorch built from a release's tag calls itself 1.7.1a0, which `torch>=1.7.1` rejects."""
    built = Version(version)
    return conda_version if built.is_prerelease and built.base_version == conda_version else version


def _is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True
