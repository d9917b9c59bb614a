"""A lock that a merge or an edit has left behind, made into the start of a new solve."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.merge import merge_locks
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import PACKAGES_FILE, STACK_FILE, StoredLock
from envbuild.util import git
from envbuild.util.text import LOCK_LIMIT, read_text


class Mending(NamedTuple):
    """The solve keeps what it can of `wish`, and its changes are told from `baseline`."""

    wish: Lock
    baseline: Lock
    doubtful: list[Package]
    is_merge: bool


def mending_of_edit(stored: StoredLock) -> Mending:
    return Mending(stored.lock, stored.lock, stored.unrecorded, is_merge=False)


def mending_of_merge(directory: Path) -> Mending:
    """git's own record tells which side changed what. Without it, the markers must serve."""
    repository = git.Repository(directory)
    if revisions := repository.unfinished_merge():
        base, ours, theirs = (_committed(repository, commit, directory) for commit in revisions)
        if ours and theirs:
            wish = merge_locks(base.lock if base else None, ours.lock, theirs.lock)
            doubtful = ours.unrecorded + theirs.unrecorded
            return Mending(wish, (base or ours).lock, doubtful, is_merge=True)
    texts = (read_text(directory / name, LOCK_LIMIT) for name in (PACKAGES_FILE, STACK_FILE))
    ours, theirs = (
        StoredLock.parse(packages, stack, directory)
        for packages, stack in zip(*map(git.conflict_sides, texts), strict=True)
    )
    wish = merge_locks(None, ours.lock, theirs.lock)
    # An entry that both sides changed may now hold lines of each.
    agreed = [package for package in ours.lock.packages if package in theirs.lock.packages]
    disputed = [package for package in wish.packages if package not in agreed]
    return Mending(wish, ours.lock, disputed + ours.unrecorded + theirs.unrecorded, is_merge=True)


def trusted_wish(fetcher: Fetcher, mending: Mending) -> Lock:
    if not mending.doubtful:
        return mending.wish
    from envbuild.solve.conda.pool import Indexes
    from envbuild.solve.conda.refresh import with_indexed_details

    with closing(Indexes(fetcher)) as indexes:
        return with_indexed_details(indexes, mending.wish, mending.doubtful)


def given_up(mending: Mending, solved: Lock) -> list[str]:
    """The changes of either side that the solve could not keep."""
    unchanged = {package.filename for package in mending.baseline.packages}
    now = {(package.manager, package.name): package for package in solved.packages}
    return [
        f"{wished} (it has {final.version} {final.build})".replace(" )", ")")
        for wished in mending.wish.packages
        if wished.filename not in unchanged
        and (final := now.get((wished.manager, wished.name), wished)).filename != wished.filename
    ]


def _committed(repository: git.Repository, commit: str, directory: Path) -> StoredLock | None:
    with suppress(BadInput):
        packages, stack = (repository.read(commit, name) for name in (PACKAGES_FILE, STACK_FILE))
        return StoredLock.parse(packages, stack, directory)
    return None
