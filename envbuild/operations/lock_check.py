"""`envbuild lock --check`. It reads no channel, and writes nothing."""

from collections.abc import Iterator
from pathlib import Path

from envbuild.config.selection import Selection
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, CheckFailed, abridge
from envbuild.lock.stored import StoredLock, Unmerged
from envbuild.model.variant import Variant
from envbuild.operations.lock_directories import all_lock_directories, damaged_files, find_lock
from envbuild.operations.lock_selection import MeantVariants, is_selected
from envbuild.operations.lock_tasks import Locked, LockStatus
from envbuild.operations.stale_locks import stale_reasons


def check_variants(files: WorkspaceFiles, meant: MeantVariants, source: str | None) -> list[Locked]:
    """Check the locks of the variants that are meant. Raises `CheckFailed` unless all are fresh."""
    results = [_check_variant(files, variant, source) for variant in meant.variants]
    lost = {path: f"the target {name} no longer exists" for path, name in meant.targetless.items()}
    for path, reason in (meant.unlisted | lost).items():
        recipe, variant = path.parts[-2:]
        results.append(Locked(recipe, variant, LockStatus.STALE, str(path), reasons=[reason]))
    return _all_fresh(results, "run `envbuild lock` with the same options")


def check_workspace(
    files: WorkspaceFiles, selection: Selection, source: str | None
) -> list[Locked]:
    """Check every lock that the variant options choose, as `check_variants` does."""
    results = list(_check_directories(files, selection, source))
    if not results:
        raise BadInput(f"there is no such lock in {files.locks}", hint="`envbuild list` shows them")
    return _all_fresh(results, "run `envbuild lock` for each of those recipes")


def _check_variant(files: WorkspaceFiles, variant: Variant, source: str | None) -> Locked:
    try:
        stored = find_lock(files, variant)
    except Unmerged as error:
        return _unreadable(error.directory, error)
    if stored is None:
        stack = variant.stack()
        return Locked(
            stack.name, stack.variant.text, LockStatus.MISSING, reasons=["it has no lock"]
        )
    return _judged(stored, stale_reasons(files, stored, variant.recipe), source)


def _check_directories(
    files: WorkspaceFiles, selection: Selection, source: str | None
) -> Iterator[Locked]:
    """Yield a result for each lock. One that cannot be read does not hide the others."""
    for directory in all_lock_directories(files):
        try:
            stored = StoredLock.read(directory)
            if not is_selected(stored, selection):
                continue
            name = directory.parent.name
            reasons = ["its recipe no longer exists"]
            if files.recipes.has(name):
                reasons = stale_reasons(files, stored, files.recipes.load(name))
            if (stored.stack.name, stored.variant.text) != (name, directory.name):
                reasons.append(f"it is a copy of {stored.stack.name}/{stored.variant}")
            yield _judged(stored, reasons, source)._replace(recipe=name, variant=directory.name)
        except BadInput as error:
            yield _unreadable(directory, error)


def _judged(stored: StoredLock, reasons: list[str], source: str | None) -> Locked:
    """Return a lock's result, with the faults of its own files added to `reasons`."""
    if source and stored.stack.opence and source != stored.source:
        reasons.append(f"it comes from {stored.source}, not {source}")
    if unrecorded := [str(package) for package in stored.unrecorded]:
        reasons.append(f"stack.json has no record of {abridge(unrecorded, 3)}")
    if stored.directory:
        reasons += map(" ".join, damaged_files(stored, stored.directory).items())
    status = LockStatus.STALE if reasons else LockStatus.FRESH
    return Locked.of(stored, status, stored.directory)._replace(reasons=reasons)


def _unreadable(directory: Path, error: BadInput) -> Locked:
    reason = f"{error} ({error.hint})" if error.hint else str(error)
    recipe, variant = directory.parts[-2:]
    return Locked(recipe, variant, LockStatus.STALE, str(directory), reasons=[reason])


def _all_fresh(results: list[Locked], hint: str) -> list[Locked]:
    stale = [result for result in results if result.reasons]
    if lines := [f"{r.recipe}/{r.variant} is stale: {abridge(r.reasons, 4)}" for r in stale]:
        raise CheckFailed("\n".join(lines), hint=hint, result=results)
    return results
