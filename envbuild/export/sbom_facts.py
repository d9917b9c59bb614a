"""What a bill of materials says besides the lock: the base, and conda's Python distributions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import NamedTuple

from envbuild.errors import DownloadFailed, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.locations import locations
from envbuild.lock.model import Lock, Package

# For each conda package, the versions of the distributions that it ships, by their names.
Distributions = dict[str, dict[str, str]]


class ImageFacts(NamedTuple):
    """`base` is None for an archive. `checks` names the runtime checks that an image carries."""

    distributions: Distributions
    base: str | None = None
    checks: tuple[str, ...] = ()


def shipped_distributions(fetcher: Fetcher, lock: Lock) -> Distributions:
    """From the cache, or else from the start of each archive.

    An outage is an error, since a scanner would pass the shorter list. An archive that is gone, or
    is not cached when offline, is only reported.
    """
    from envbuild.fetch.listing import distributions

    if "python" not in lock.conda:
        return {}
    outage = Event()

    def read(package: Package) -> dict[str, str] | None:
        # After one failure, waiting for each of the other packages would take hours.
        source = replace(fetcher, offline=True) if outage.is_set() else fetcher
        try:
            return distributions(source, package, locations(source, lock, package))
        except DownloadFailed:
            outage.set()
            if source.offline:
                return None
            raise

    with ThreadPoolExecutor(8) as pool:
        found = dict(zip(lock.conda, pool.map(read, lock.conda.values()), strict=True))
    if unread := sorted(name for name, shipped in found.items() if shipped is None):
        fetcher.reporter.warning(
            f"the SBOM lacks the Python distributions of {abridge(unread)}, "
            "whose archives cannot be had"
        )
    return {name: shipped for name, shipped in found.items() if shipped}
