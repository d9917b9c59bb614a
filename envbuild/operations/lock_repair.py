"""The locks that `envbuild lock` starts from, repaired where a merge or an edit has left them."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Selection
from envbuild.errors import BadInput, NewerFormat, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.diff import changes
from envbuild.lock.merge import merge_locks
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import PACKAGES_FILE, STACK_FILE, NotCheckedOut, StoredLock, Unmerged
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import find_lock, unmerged_directories
from envbuild.operations.lock_selection import is_selected
from envbuild.operations.lock_tasks import Locked, LockOptions, LockStatus, LockTask
from envbuild.util import git
from envbuild.util.text import LOCK_LIMIT, read_text


class _Repair(NamedTuple):
    """The start of a solve for a lock that a merge or an edit has left behind.

    The solve keeps what it can of `wanted`, and its changes are told from `baseline`. The
    `doubtful` entries are first looked up in their channels again.
    """

    wanted: Lock
    baseline: Lock
    doubtful: list[Package]
    is_merge: bool


class PreviousLocks:
    """Reads the locks for one command, and remembers which of them it had to repair."""

    def __init__(self, context: Context, options: LockOptions) -> None:
        self._context = context
        self._moves_everything = options.moves_everything
        self._repairs: dict[Path | None, _Repair] = {}

    def read(self, directory: Path) -> StoredLock:
        """Return a directory's lock. One with a merge conflict is made of both its sides."""
        try:
            stored = StoredLock.read(directory)
        except Unmerged:
            repair = self._repairs[directory] = _repair_of_merge(directory)
            return StoredLock.of(repair.wanted, directory)
        if stored.unrecorded:
            self._repairs[directory] = _repair_of_edit(stored)
        return stored

    def unmerged_variants(self, selection: Selection) -> list[Variant]:
        """Return the variants whose locks hold a merge conflict."""
        files, variants = self._context.files, []
        for stored in map(self.read, unmerged_directories(files)):
            if is_selected(stored, selection):
                stack = stored.stack
                target = files.targets.get(stack.target.name or "", stack.target)
                recipe = files.recipes.load(stack.name)
                variants.append(Variant.of(recipe, target, stack.python, stack.accelerator))
        return variants

    def find(self, variant: Variant) -> StoredLock | None:
        """Return a variant's lock. An unreadable one is an error, unless everything is to move."""
        try:
            found = find_lock(self._context.files, variant, self.read)
        except BadInput as error:
            if self._moves_everything and not isinstance(error, NewerFormat | NotCheckedOut):
                return None
            error.hint = (
                error.hint or "restore the lock, or replace it with `envbuild lock --update`"
            )
            raise
        if found and (repair := self._repairs.get(found.directory)):
            return StoredLock.of(
                _with_trusted_entries(self._context.fetcher, repair), found.directory
            )
        return found

    def is_repaired(self, task: LockTask) -> bool:
        return task.previous is not None and task.previous.directory in self._repairs

    def report_repair(self, task: LockTask, result: Locked) -> Locked:
        """Return the result. After a repair, its changes are told from what the admin last saw."""
        repair = self._repairs.get(task.previous.directory) if task.previous else None
        if repair is None:
            return result
        solved, reporter = StoredLock.read(Path(str(result.path))).lock, self._context.reporter
        name = f"{result.recipe}/{result.variant}"
        if repair.is_merge:
            reporter.notice(f"merged both sides of {name}; `git add` it to finish")
        if not self._moves_everything and (lost := _given_up(repair, solved)):
            reporter.warning(f"{name} could not keep {abridge(lost)}")
        return result._replace(status=LockStatus.WRITTEN, changes=changes(repair.baseline, solved))


def _repair_of_edit(stored: StoredLock) -> _Repair:
    return _Repair(stored.lock, stored.lock, stored.unrecorded, is_merge=False)


def _repair_of_merge(directory: Path) -> _Repair:
    """Merge both sides of a conflict, from git's commits or else from the conflict markers."""
    repository = git.Repository(directory)
    if revisions := repository.unfinished_merge():
        base, ours, theirs = (_committed(repository, commit, directory) for commit in revisions)
        if ours and theirs:
            wanted = merge_locks(base.lock if base else None, ours.lock, theirs.lock)
            doubtful = ours.unrecorded + theirs.unrecorded
            return _Repair(wanted, (base or ours).lock, doubtful, is_merge=True)
    texts = (read_text(directory / name, LOCK_LIMIT) for name in (PACKAGES_FILE, STACK_FILE))
    ours, theirs = (
        StoredLock.parse(packages, stack, directory)
        for packages, stack in zip(*map(git.conflict_sides, texts), strict=True)
    )
    wanted = merge_locks(None, ours.lock, theirs.lock)
    # An entry that both sides changed may now hold lines of each.
    agreed = [package for package in ours.lock.packages if package in theirs.lock.packages]
    disputed = [package for package in wanted.packages if package not in agreed]
    return _Repair(wanted, ours.lock, disputed + ours.unrecorded + theirs.unrecorded, is_merge=True)


def _with_trusted_entries(fetcher: Fetcher, repair: _Repair) -> Lock:
    if not repair.doubtful:
        return repair.wanted
    from envbuild.solve.conda.pool import Indexes
    from envbuild.solve.locking import with_indexed_details

    with closing(Indexes(fetcher)) as indexes:
        return with_indexed_details(indexes, repair.wanted, repair.doubtful)


def _given_up(repair: _Repair, solved: Lock) -> list[str]:
    """Return the changes of either side that the solve could not keep."""
    unchanged = {package.filename for package in repair.baseline.packages}
    now = {(package.manager, package.name): package for package in solved.packages}
    return [
        f"{package} (it has {final.version} {final.build})".replace(" )", ")")
        for package in repair.wanted.packages
        if package.filename not in unchanged
        and (final := now.get((package.manager, package.name), package)).filename
        != package.filename
    ]


def _committed(repository: git.Repository, commit: str, directory: Path) -> StoredLock | None:
    with suppress(BadInput):
        packages, stack = (repository.read(commit, name) for name in (PACKAGES_FILE, STACK_FILE))
        return StoredLock.parse(packages, stack, directory)
    return None
