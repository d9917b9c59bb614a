"""What the LOCK argument of a command stands for."""

from contextlib import suppress
from pathlib import Path

from envbuild.config.selection import Selection, select_one
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, CheckFailed, Place, abridge, suggest
from envbuild.install.settings import can_run
from envbuild.knowledge.platforms import parse_arch
from envbuild.lock.stored import PACKAGES_FILE, STACK_FILE, StoredLock
from envbuild.model.target import Target
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import (
    all_lock_directories,
    find_lock,
    last_written,
)
from envbuild.operations.lock_selection import is_selected
from envbuild.operations.sif_references import find_sif
from envbuild.operations.stale_locks import stale_reasons
from envbuild.prefix import STATE_DIRECTORY
from envbuild.solve.freshness import package_faults, staleness
from envbuild.util import host


def resolve_lock(
    context: Context,
    reference: str | Path,
    selection: Selection,
    *,
    must_be_fresh: bool = True,
    may_lock: bool = False,
) -> StoredLock:
    if sif := find_sif(context, reference, selection):
        return _checked(sif.stored_lock, must_be_fresh)
    if is_path(context, reference):
        return _checked(_at_path(context, context.files.path(reference), selection), must_be_fresh)
    variant = select_one(context.files, context.files.recipes.load(str(reference)), selection)
    stored = find_lock(context.files, variant)
    if stored is None and may_lock:
        from envbuild.operations.lock import lock
        from envbuild.operations.lock_tasks import LockOptions

        (made,) = lock(context, [variant.recipe.name], selection, LockOptions())
        context.reporter.notice(
            f"locked {made.path}" + (f" from {made.source}" if made.source else "")
        )
        return StoredLock.read(Path(str(made.path)))
    if stored is None:
        others = [path.name for path in all_lock_directories(context.files, variant.recipe.name)]
        raise BadInput(
            f"{reference} has no lock for {variant.stack().variant}",
            hint=f"it has locks for {abridge(others)}"
            if others
            else f"run `envbuild lock {reference}`",
        )
    if reasons := staleness(stored, variant.stack(stored.stack)):
        message = f"the lock {stored.directory} is stale: {abridge(reasons, 4)}"
        if must_be_fresh:
            raise CheckFailed(
                message,
                hint=(
                    f"run `envbuild lock {reference}` with the same options, or name the "
                    "lock's directory"
                ),
            )
        context.reporter.warning(message)
    return stored


def default_lock(context: Context, selection: Selection) -> StoredLock:
    """The lock that was written last, else the only one for the default target or this host."""
    listed: list[StoredLock] = []
    usual = context.files.default_target.name if context.files.default_target else ""
    for paths, must_run in (
        (last_written(context.files), False),
        (all_lock_directories(context.files), True),
    ):
        locks = [s for s in map(StoredLock.read, paths) if is_selected(s, selection)]
        if len(locks) > 1 and not (selection.arch or selection.target):
            locks = [s for s in locks if s.stack.target.name == usual] or locks
        must_run = (must_run or len(locks) > 1) and not (selection.arch or selection.target)
        fitting = [stored for stored in locks if not must_run or can_run(stored.stack.target)]
        if len(fitting) == 1:
            _warn_if_stale(context, fitting[0])
            return _checked(fitting[0], must_be_fresh=True)
        listed = fitting or locks
    if not listed:
        raise BadInput(
            f"there is no lock in {context.files.locks}",
            hint="name a recipe; `envbuild list` shows them",
        )
    lines = "".join(f"\n  locks/{stored.stack.name}/{stored.variant}" for stored in listed)
    raise BadInput(
        f"name the lock to create:{lines}", hint="for example: envbuild create " + lines.split()[0]
    )


def _warn_if_stale(context: Context, stored: StoredLock) -> None:
    """A lock is installed without its recipe, so a missing or broken one is no fault."""
    with suppress(BadInput):
        if reasons := stale_reasons(
            context.files, context.files.recipes.load(stored.stack.name), stored
        ):
            context.reporter.warning(
                f"{stored.directory} is behind its recipe: {abridge(reasons, 4)}"
            )


def is_path(context: Context, reference: str | Path) -> bool:
    if reference == "":
        raise BadInput("the name of the recipe or environment is empty")
    if isinstance(reference, Path) or "/" in reference or reference.startswith("."):
        return True
    return not context.files.recipes.has(reference) and context.files.path(reference).exists()


def _at_path(context: Context, path: Path, selection: Selection) -> StoredLock:
    if not path.exists():
        known = [
            str(found.relative_to(context.files.directory))
            for found in all_lock_directories(context.files)
        ]
        raise BadInput(
            "there is no such lock",
            place=Place(str(path)),
            hint=suggest("/".join(path.parts[-3:]), known),
        )
    folder = path.parent if path.name in (PACKAGES_FILE, STACK_FILE) else path
    for directory in (folder, folder / STATE_DIRECTORY, folder / "current" / STATE_DIRECTORY):
        if (directory / STACK_FILE).is_file():
            stored = StoredLock.read(directory)
            if not is_selected(stored, selection):
                raise BadInput(
                    f"{path} locks {stored.variant}, which the variant options contradict"
                )
            return stored
    from envbuild.lock.adopted import adopt

    target = _target_to_adopt_for(context.files, selection)
    lock = adopt(path / PACKAGES_FILE if path.is_dir() else path, target, context.reporter)
    if (selection.arch or selection.target) and lock.stack.target.arch != target.arch:
        raise BadInput(f"{path} locks {lock.stack.target.subdir} only")
    stored = StoredLock.of(lock)
    stored.is_adopted = True
    return stored


def _target_to_adopt_for(files: WorkspaceFiles, selection: Selection) -> Target:
    if selection.target:
        return files.target(selection.values("target")[0])
    if selection.arch:
        return Target(arch=parse_arch(selection.values("arch")[0]))
    return files.default_target or Target(arch=parse_arch(host.arch()))


def _checked(stored: StoredLock, must_be_fresh: bool) -> StoredLock:
    """A lock that was edited by hand must still be closed."""
    if not must_be_fresh or stored.is_intact:
        return stored
    _ = stored.lock
    faults = (
        ["its two files come from different runs"]
        if stored.is_torn
        else package_faults(stored, stored.stack)
    )
    if faults:
        raise CheckFailed(
            f"the lock {stored.directory} is not whole: {abridge(faults, 4)}",
            hint="restore it, or lock its recipe again",
        )
    return stored
