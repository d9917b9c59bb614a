"""`envbuild mirror`: every file that some locks need, as channels that work offline."""

from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import fetch_packages
from envbuild.lock.model import Lock
from envbuild.lock.stored import StoredLock
from envbuild.mirror.directory import CHANNELS_FILE, Mirror, opened_mirror, path_in_mirror
from envbuild.solve.conda.records import locked_dependencies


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
    missing = []
    with fetcher.reporter.progress("Checking the mirror", len(unseen)) as advance:
        for package in unseen:
            was_added[path_in_mirror(package)] = is_missing = not target.holds(package)
            if is_missing:
                missing.append(package)
            advance(1)
    fetched = fetch_packages(fetcher, lock, missing) if missing else {}
    with fetcher.reporter.progress("Copying to the mirror", len(missing)) as advance:
        for package in missing:
            target.copy_in(package, fetched[package.key])
            advance(1)
    for package in lock.downloads:
        depends = locked_dependencies(package) if package.manager == "conda" else []
        target.enter(package, [spec.text for spec in depends])
    target.list_on_indexes(lock)
