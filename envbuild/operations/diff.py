"""`envbuild diff`: comparing two locks, or the workspace's locks with those of a git revision."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Purpose, Selection
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, suggest
from envbuild.lock.diff import Change, changes
from envbuild.lock.stored import PACKAGES_FILE, STACK_FILE, StoredLock
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_references import resolve_lock
from envbuild.operations.lock_selection import is_selected
from envbuild.util.enums import StrEnum
from envbuild.util.git import Repository


class DiffStatus(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    UNCHANGED = "unchanged"


class LockDiff(NamedTuple):
    """How one variant's lock has changed since a revision."""

    recipe: str
    variant: str
    status: DiffStatus
    changes: list[Change]


def diff(
    context: Context, earlier: str | Path, later: str | Path, selection: Selection
) -> list[Change]:
    """Return the changes between two locks or environments."""
    old = resolve_lock(context, earlier, selection, Purpose.INSPECT)
    new = resolve_lock(context, later, selection, Purpose.INSPECT)
    if not (old.is_adopted or new.is_adopted):
        return changes(old.lock, new.lock)
    side = "neither side has" if old.is_adopted == new.is_adopted else "one side has no"
    context.reporter.notice(f"{side} settings (stack.json), so only the packages are compared")
    return changes(old.lock, new.lock, with_settings=False)


def diff_git(
    files: WorkspaceFiles, revision: str, recipes: Sequence[str], selection: Selection
) -> list[LockDiff]:
    """Compare each lock with its state at a revision. `recipes` and `selection` narrow them."""
    before = _committed_locks(files, revision)
    now = [StoredLock.read(directory) for directory in all_lock_directories(files)]
    known = {stored.stack.name for stored in (*before, *now)}
    for name in recipes:
        if name not in known:
            message = f"'{name}' has no lock, here or at {revision}"
            raise BadInput(message, hint=suggest(name, known))

    def chosen(locks: list[StoredLock]) -> dict[tuple[str, ...], StoredLock]:
        named = (stored for stored in locks if not recipes or stored.stack.name in recipes)
        return {_identity(stored): stored for stored in named if is_selected(stored, selection)}

    old, new = chosen(before), chosen(now)
    return [_compared(old.get(key), new.get(key)) for key in sorted(old.keys() | new.keys())]


def _committed_locks(files: WorkspaceFiles, revision: str) -> list[StoredLock]:
    """Read the workspace's locks as they were at a revision."""
    repository = Repository(files.directory)
    commit = repository.commit(revision)
    locks = []
    for path in repository.files(commit, files.locks.name):
        folder, _, name = path.rpartition("/")
        if name == STACK_FILE and folder.count("/") == 2:  # locks/<recipe>/<variant>
            packages = repository.read(commit, f"{folder}/{PACKAGES_FILE}")
            stack = repository.read(commit, path)
            locks.append(StoredLock.parse(packages, stack, files.directory / folder))
    return locks


def _identity(stored: StoredLock) -> tuple[str, ...]:
    """Return what pairs a lock with its earlier self.

    That is not its name, which changes when the solver chooses another Python.
    """
    stack = stored.stack
    return stack.name, stack.target.label, stack.python or "", stack.accelerator.name


def _compared(old: StoredLock | None, new: StoredLock | None) -> LockDiff:
    either = new or old
    assert either is not None
    if old and new and (old.text, old.document) == (new.text, new.document):
        # Most locks are untouched, and parsing their packages would be most of the work.
        return LockDiff(new.stack.name, str(new.variant), DiffStatus.UNCHANGED, [])
    empty = replace(either.lock, packages=())
    found = changes(old.lock if old else empty, new.lock if new else empty)
    if old and new:
        status = DiffStatus.CHANGED if found else DiffStatus.UNCHANGED
    else:
        status = DiffStatus.ADDED if new else DiffStatus.REMOVED
    return LockDiff(either.stack.name, str(either.variant), status, found)
