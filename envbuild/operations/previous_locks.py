"""The locks that `envbuild lock` starts from, mended where a merge or an edit has left them."""

from pathlib import Path

from envbuild.config.selection import Selection
from envbuild.errors import BadInput, NewerFormat, abridge
from envbuild.lock.diff import changes
from envbuild.lock.stored import NotCheckedOut, StoredLock, Unmerged
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import find_lock, unmerged_directories
from envbuild.operations.lock_mending import (
    Mending,
    given_up,
    mending_of_edit,
    mending_of_merge,
    trusted_wish,
)
from envbuild.operations.lock_selection import is_selected
from envbuild.operations.lock_tasks import Locked, LockOptions, LockStatus, Task


class PreviousLocks:
    def __init__(self, context: Context, options: LockOptions) -> None:
        self._context = context
        self._starts_afresh = options.update is not None and not options.update
        self._mendings: dict[Path | None, Mending] = {}

    def read(self, directory: Path) -> StoredLock:
        try:
            stored = StoredLock.read(directory)
        except Unmerged:
            mending = self._mendings[directory] = mending_of_merge(directory)
            return StoredLock.of(mending.wish, directory)
        if stored.unrecorded:
            self._mendings[directory] = mending_of_edit(stored)
        return stored

    def unmerged_variants(self, selection: Selection) -> list[Variant]:
        """Those whose locks hold a merge conflict."""
        files, variants = self._context.files, []
        for stored in map(self.read, unmerged_directories(files)):
            if is_selected(stored, selection):
                stack = stored.stack
                target = files.targets.get(stack.target.name or "", stack.target)
                recipe = files.recipes.load(stack.name)
                variants.append(Variant.of(recipe, target, stack.python, stack.cuda))
        return variants

    def find(self, variant: Variant) -> StoredLock | None:
        """A lock that cannot be read is given up only where everything is to move."""
        try:
            found = find_lock(self._context.files, variant, self.read)
        except BadInput as error:
            if self._starts_afresh and not isinstance(error, NewerFormat | NotCheckedOut):
                return None
            error.hint = (
                error.hint or "restore the lock, or replace it with `envbuild lock --update`"
            )
            raise
        if found and (mending := self._mendings.get(found.directory)):
            return StoredLock.of(trusted_wish(self._context.fetcher, mending), found.directory)
        return found

    def is_mended(self, task: Task) -> bool:
        return task.previous is not None and task.previous.directory in self._mendings

    def account_for_mending(self, task: Task, result: Locked) -> Locked:
        """Tell the changes from what the admin last saw, and not from the mended start."""
        mending = self._mendings.get(task.previous.directory) if task.previous else None
        if mending is None:
            return result
        solved, reporter = StoredLock.read(Path(str(result.path))).lock, self._context.reporter
        name = f"{result.recipe}/{result.variant}"
        if mending.is_merge:
            reporter.notice(f"merged both sides of {name}; `git add` it to finish")
        if not self._starts_afresh and (lost := given_up(mending, solved)):
            reporter.warning(f"{name} could not keep {abridge(lost)}")
        return result._replace(status=LockStatus.WRITTEN, changes=changes(mending.baseline, solved))
