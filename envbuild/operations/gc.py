"""`envbuild gc`."""

import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.install.usage import usage
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.publish.deployment import Deployment, deployments
from envbuild.util.directory_lock import is_locked
from envbuild.util.files import discard, remove, sweep, walk

DEFAULT_KEEP = 3
GRACE_SECONDS = 14 * 24 * 3600
# A scratch file in the cache that is younger than this may belong to a running command.
_SCRATCH_SECONDS = 3600


class Collected(NamedTuple):
    dry_run: bool
    generations: list[str]
    cache_entries: list[str]
    freed_bytes: int


def gc(context: Context, *, keep: int | None, dry_run: bool) -> Collected:
    if keep is not None and keep < 0:
        raise BadInput("--keep takes a number of generations, 0 or more")
    tally = _Tally(dry_run)
    generations: list[Path] = []
    for deployment in deployments(context.root):
        if deployment.is_busy:
            context.reporter.notice(
                f"passing over {deployment.path}, which another process is changing"
            )
            continue
        with nullcontext() if dry_run else deployment.locked(context.reporter):
            generations += [tally.take(path) for path in _expired(deployment, keep)]
            if not dry_run:
                sweep(deployment.path)
    used, notes = usage(context.fetcher.cache, generations)
    used.update(_locked_keys(context))
    entries = [
        tally.take(path)
        for path in context.fetcher.cache.package_entries()
        if re.fullmatch("[0-9a-f]{32,64}", path.stem)
        and path.stem not in used
        and not (path.is_dir() and is_locked(path / ".claim"))
    ]
    if not dry_run:
        for note in notes:
            remove(note)
        for folder in context.fetcher.cache.scratch_folders():
            sweep(folder, older_than=_SCRATCH_SECONDS)
    return Collected(dry_run, list(map(str, generations)), list(map(str, entries)), tally.freed)


def _locked_keys(context: Context) -> Iterator[str]:
    for directory in all_lock_directories(context.files):
        try:
            yield from (package.key for package in StoredLock.read(directory).lock.downloads)
        except BadInput as error:
            context.reporter.warning(f"this lock's packages are not spared: {error}")


def _expired(deployment: Deployment, keep: int | None) -> list[Path]:
    history, abandoned = deployment.history(), list(deployment.abandoned())
    others = [
        path
        for path in deployment.generations()
        if path != deployment.current and path not in abandoned
    ]
    fallbacks = deployment.fallbacks()
    others.reverse()
    others.sort(key=lambda path: path not in fallbacks)
    surplus = others[max((DEFAULT_KEEP if keep is None else keep) - 1, 0) :]
    if keep is None:
        since = time.time() - GRACE_SECONDS
        surplus = [
            path for path in surplus if (history.get(path.name) or path.stat().st_mtime) < since
        ]
    return [*abandoned, *surplus]


class _Tally:
    """A file's space counts as freed when the last of its hard links goes."""

    def __init__(self, dry_run: bool) -> None:
        self.freed = 0
        self._dry_run = dry_run
        self._links_left: dict[tuple[int, int], int] = {}

    def take(self, path: Path) -> Path:
        entries = [entry for _, entry in walk(path)] if path.is_dir() else []
        for facts in (
            e.stat(follow_symlinks=False) for e in entries if e.is_file(follow_symlinks=False)
        ):
            inode = facts.st_dev, facts.st_ino
            self._links_left[inode] = self._links_left.get(inode, facts.st_nlink) - 1
            self.freed += facts.st_size if self._links_left[inode] == 0 else 0
        if not self._dry_run:
            discard(path)
        return path
