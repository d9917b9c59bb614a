"""What the LOCK argument of a command stands for."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from envbuild.config.selection import Purpose, Selection
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, CheckFailed, Place, abridge, suggest
from envbuild.install.options import can_run
from envbuild.knowledge.platforms import parse_arch
from envbuild.lock.stored import PACKAGES_FILE, STACK_FILE, StoredLock
from envbuild.model.recipe import Recipe
from envbuild.model.target import Target
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import (
    all_lock_directories,
    find_lock,
    last_written,
)
from envbuild.operations.lock_selection import is_selected, meant_variant, usual_targets
from envbuild.operations.sif_references import find_sif
from envbuild.operations.stale_locks import require_fresh, stale_error, stale_reasons
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.deployment import deployments
from envbuild.report import Reporter
from envbuild.solve.freshness import package_faults
from envbuild.util import host


def resolve_lock(
    context: Context,
    reference: str | Path,
    selection: Selection,
    purpose: Purpose,
    *,
    if_unlocked: Callable[[Variant], StoredLock] | None = None,
) -> StoredLock:
    """Return the one lock that is meant. `if_unlocked` deals with a variant that has none."""
    if stored := _at_reference(context, reference, selection, purpose):
        return stored
    variant = meant_variant(context, context.files.recipes.load(str(reference)), selection, purpose)
    stored = find_lock(context.files, variant)
    if stored is None:
        if if_unlocked is None:
            raise BadInput(no_lock_for(variant), hint=_other_locks(context.files, variant))
        return if_unlocked(variant)
    return _by_name(context, stored, variant.recipe, purpose)


def resolve_locks(
    context: Context, reference: str | Path, selection: Selection
) -> list[StoredLock]:
    """Return the locks to inspect. A recipe's name with no target stands for each that it has."""
    purpose = Purpose.INSPECT
    if stored := _at_reference(context, reference, selection, purpose):
        return [stored]
    files, recipe = context.files, context.files.recipes.load(str(reference))
    if selection.names_a_target:
        return [resolve_lock(context, reference, selection, purpose)]
    locks = map(StoredLock.read, all_lock_directories(files, recipe.name))
    chosen = [_by_name(context, s, recipe, purpose) for s in locks if is_selected(s, selection)]
    return chosen or [resolve_lock(context, reference, selection, purpose)]


def no_lock_for(variant: Variant) -> str:
    return f"{variant.recipe.name} has no lock for {variant.stack().variant}"


def _other_locks(files: WorkspaceFiles, variant: Variant) -> str:
    name = variant.recipe.name
    others = abridge(path.name for path in all_lock_directories(files, name))
    return f"it has locks for {others}" if others else f"run `envbuild lock {name}`"


def _at_reference(
    context: Context, reference: str | Path, selection: Selection, purpose: Purpose
) -> StoredLock | None:
    """Return the lock in a file or directory, or None if the reference is a recipe's name."""
    if sif := find_sif(context, reference, selection):
        return (
            sif.stored_lock if purpose is Purpose.INSPECT else require_consistent(sif.stored_lock)
        )
    if not is_path(context, reference):
        return None
    stored = _at_path(context, context.files.path(reference), selection, purpose)
    if purpose is Purpose.INSPECT:
        return stored
    require_consistent(stored)
    if purpose is not Purpose.SHIP:
        require_fresh(context.files, stored)
    return stored


def _by_name(context: Context, stored: StoredLock, recipe: Recipe, purpose: Purpose) -> StoredLock:
    if reasons := stale_reasons(context.files, stored, recipe):
        error = stale_error([(stored, reasons)])
        if purpose is not Purpose.INSPECT:
            raise error
        context.reporter.warning(error.message)
    return stored


def default_lock(context: Context, selection: Selection) -> StoredLock:
    """Return the lock written last, else the only one for the default target or this host."""
    files = context.files
    every = all_lock_directories(files)
    listed: list[StoredLock] = []
    for paths, is_last_written in ((last_written(files), True), (every, False)):
        locks = [s for s in map(StoredLock.read, paths) if is_selected(s, selection)]
        fitting = _likeliest(files, locks, selection, is_last_written=is_last_written)
        if len(fitting) == 1:
            require_fresh(files, require_consistent(fitting[0]))
            return fitting[0]
        listed = fitting or locks
    if not listed:
        lack = f"there is no lock in {files.locks}"
        lack += " that matches the variant options" if every else ""
        raise BadInput(lack, hint="name a recipe; `envbuild list` shows them")
    lines = "".join(f"\n  locks/{stored.stack.name}/{stored.variant}" for stored in listed)
    raise BadInput(
        f"name the lock to create:{lines}", hint="for example: envbuild create " + lines.split()[0]
    )


def _likeliest(
    files: WorkspaceFiles, locks: list[StoredLock], selection: Selection, *, is_last_written: bool
) -> list[StoredLock]:
    """Narrow locks to the default target, to what this host can run, and to a default variant."""
    if not selection.names_a_target:
        usual = files.default_target.name if files.default_target else ""
        locks = [stored for stored in locks if stored.stack.target.name == usual] or locks
        if len(locks) > 1 or not is_last_written:
            locks = [stored for stored in locks if can_run(stored.stack.target)]
    if len({(stored.stack.name, stored.stack.target.label) for stored in locks}) == 1:
        return [stored for stored in locks if stored.stack.is_default] or locks
    return locks


def is_path(context: Context, reference: str | Path) -> bool:
    """Return whether an argument names a file or directory, and not a recipe."""
    if reference == "":
        raise BadInput("the name of the recipe or environment is empty")
    if isinstance(reference, Path) or "/" in reference or reference.startswith("."):
        return True
    return not context.files.recipes.has(reference) and context.files.path(reference).exists()


def _at_path(context: Context, path: Path, selection: Selection, purpose: Purpose) -> StoredLock:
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
    file = path / PACKAGES_FILE if path.is_dir() else path
    if purpose in (Purpose.CREATE, Purpose.CREATE_FOREIGN) and not selection.names_a_target:
        name = adopt(file, target, Reporter()).stack.name
        target = _published_target(context, name, purpose) or target
    lock = adopt(file, target, context.reporter)
    if selection.names_a_target and lock.stack.target.arch != target.arch:
        raise BadInput(f"{path} locks {lock.stack.target.subdir} only")
    stored = StoredLock.of(lock)
    stored.is_adopted = True
    return stored


def _published_target(context: Context, name: str, purpose: Purpose) -> Target | None:
    """Return the target for which another tool's file, which names none, was published."""
    known = {}
    for deployment in deployments(context.root, name):
        if generation := deployment.current or deployment.staged:
            with suppress(BadInput):
                stack = Prefix(generation).stored_lock.stack
                target = context.files.targets.get(stack.target.label)
                if target and not stack.is_from_recipe:
                    known[target.label] = target
    return usual_targets(context.files, name, list(known.values()), purpose)[0] if known else None


def _target_to_adopt_for(files: WorkspaceFiles, selection: Selection) -> Target:
    if selection.target:
        return files.target(selection.values("target")[0])
    if selection.arch:
        return Target(arch=parse_arch(selection.values("arch")[0]))
    only = files.own_targets[0] if len(files.own_targets) == 1 else None
    return files.default_target or only or Target(arch=parse_arch(host.arch()))


def require_consistent(stored: StoredLock) -> StoredLock:
    """Return the lock, if it is as envbuild wrote it, or was edited and is still closed."""
    if stored.is_intact:
        return stored
    _ = stored.lock  # A file that does not parse is reported as that.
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
