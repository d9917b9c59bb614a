"""What the distributions in conda's packages require in their own metadata.

A conda record may leave a requirement out, and pip's solve is then free to break it. The metadata
lies near the end of an archive, so a range of it will not do, and large ones are left unread.
"""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from envbuild.errors import DownloadFailed, InstallFailed
from envbuild.fetch.cache import UNPACKED_FILES
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.fetch.listing import (
    WHOLE_BELOW,
    add_to_listing,
    requirements_under,
    shipped_requirements,
)
from envbuild.fetch.packages import PARALLEL_DOWNLOADS, announce, fetch_package
from envbuild.lock.model import Lock, Package
from envbuild.util.files import read_cached_json

# How much may be fetched of the larger archives that the recipe names. `create` then has them.
_NAMED_BYTES = 16 << 20


def conda_requirements(
    fetcher: Fetcher, lock: Lock, suppliers: dict[str, str]
) -> dict[str, list[str]]:
    """Return the requirements of each distribution whose metadata is cheap to read.

    `suppliers` has the conda package of each distribution.
    """
    names: dict[str, list[str]] = {}
    for name, supplier in suppliers.items():
        names.setdefault(supplier, []).append(name)
    affordable = _affordable(lock, names)

    def read(supplier: str) -> dict[str, list[str]]:
        package = lock.conda[supplier]
        return _requirements(fetcher, lock, package, names[supplier], supplier in affordable)

    found: dict[str, list[str]] = {}
    with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        for stated in pool.map(read, names):
            found |= stated
    return found


def _affordable(lock: Lock, suppliers: Collection[str]) -> set[str]:
    """Return the packages worth fetching: the small ones, and some that the recipe names."""
    named = {spec.name for spec in lock.stack.dependencies}
    sizes = sorted((size, name) for name in suppliers if (size := lock.conda[name].size))
    found, left = set(), _NAMED_BYTES
    for size, name in sizes:
        if size <= WHOLE_BELOW:
            found.add(name)
        elif name in named and size <= left:
            found.add(name)
            left -= size
    return found


def _requirements(
    fetcher: Fetcher, lock: Lock, package: Package, names: list[str], may_fetch: bool
) -> dict[str, list[str]]:
    """Return the requirements of a package's distributions, or none if they are out of reach."""
    cache, found = fetcher.cache, None
    note = read_cached_json(cache.listing(package))
    if "requirements" in note:
        return dict(note["requirements"])
    if note.get("distributions") == {}:  # Its names were only guessed.
        return {}
    if (unpacked := cache.unpacked(package) / UNPACKED_FILES).is_dir():
        found = requirements_under(unpacked)
    elif may_fetch:
        # `create` reads the metadata in any case, and says what the lock breaks.
        with suppress(DownloadFailed, InstallFailed, Failure, UnicodeError):
            if (package.size or 0) > WHOLE_BELOW:
                announce(fetcher, lock, [package], "to read what its metadata requires")
            archive = fetch_package(fetcher, lock, package)
            found = {name: shipped_requirements(archive, name) for name in names}
    if found is not None:
        add_to_listing(cache, package, {"requirements": found})
    return found or {}
