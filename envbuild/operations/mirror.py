"""`envbuild mirror`: every file that some locks need, as channels that work offline."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from envbuild.errors import BadInput
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import fetch_packages
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.mirror.directory import CHANNELS_FILE, Mirror, opened_mirror, path_in_mirror
from envbuild.report import Reporter
from envbuild.solve.conda.records import locked_dependencies
from envbuild.util import host

T = TypeVar("T")
_MOST_THREADS = 8


class Mirrored(NamedTuple):
    """The result of `mirror`.

    `added` counts the files that were written, damaged ones too, and `kept` those that were found
    whole. `removed` counts those that none of the locks needs, and is 0 unless the mirror was
    pruned.
    """

    directory: str
    channels_file: str
    added: int
    kept: int
    removed: int = 0


def mirror(
    fetcher: Fetcher, locks: list[StoredLock], output: Path, *, prune: bool = False
) -> Mirrored:
    """Add the locks' files to the mirror at `output`. With `prune`, remove all others."""
    if not locks:
        raise BadInput("there is no lock to mirror", hint="envbuild mirror LOCK... -o DIR")
    wanted = [stored.lock for stored in locks]
    packages = [package for lock in wanted for package in lock.downloads]
    was_added: dict[str, bool] = {}
    removed = 0
    with opened_mirror(output, fetcher.reporter) as target:
        if prune:
            target.forget_replaced(packages)
        target.refuse_clashes(packages)
        for lock in wanted:
            _add(fetcher, target, lock, was_added)
            target.publish()
        if prune:  # Last, so that a run that fails has taken nothing away.
            removed = target.keep_only(wanted, fetcher.channels)
            target.publish()
    added = sum(was_added.values())
    return Mirrored(
        str(output), str(output / CHANNELS_FILE), added, len(was_added) - added, removed
    )


def _add(fetcher: Fetcher, target: Mirror, lock: Lock, was_added: dict[str, bool]) -> None:
    """Add one lock's files, and note in `was_added` whether each had to be copied."""
    target.add_channels(lock, fetcher.channels)
    unseen = [package for package in lock.downloads if path_in_mirror(package) not in was_added]
    held = _in_threads(fetcher.reporter, "Checking the mirror", target.holds, unseen)
    missing = [package for package, is_held in zip(unseen, held, strict=True) if not is_held]
    was_added |= {path_in_mirror(package): False for package in unseen}
    was_added |= {path_in_mirror(package): True for package in missing}
    fetched = fetch_packages(fetcher, lock, missing) if missing else {}

    def copy_in(package: Package) -> None:
        target.copy_in(package, fetched[package.key])
        target.enter(package)

    _in_threads(fetcher.reporter, "Copying to the mirror", copy_in, missing)
    for package in lock.downloads:
        target.enter(package)
        if package.manager == "conda":
            target.patch_record(package, [spec.text for spec in locked_dependencies(package)])
    target.list_on_indexes(lock)


def _in_threads(
    reporter: Reporter, label: str, work: Callable[[Package], T], packages: list[Package]
) -> list[T]:
    """Return `work` for each package. Hashing and copying let other threads run."""
    results = []
    with (
        reporter.progress(label, len(packages)) as advance,
        ThreadPoolExecutor(min(host.cores(), _MOST_THREADS)) as pool,
    ):
        for result in pool.map(work, packages):
            results.append(result)
            advance(1)
    return results
