"""`envbuild lock`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.config.selection import Purpose, Selection
from envbuild.errors import BadInput, EnvbuildError, abridge
from envbuild.lock.diff import changes
from envbuild.lock.schema import fingerprint
from envbuild.lock.stored import StoredLock
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_check import check_variants, check_workspace
from envbuild.operations.lock_directories import (
    as_locked,
    is_written,
    remember_last,
    set_aside,
    unmerged_directories,
    write_lock,
)
from envbuild.operations.lock_selection import Meant, lost_target, meant_variants
from envbuild.operations.lock_tasks import Locked, LockOptions, LockStatus, Task
from envbuild.operations.previous_locks import PreviousLocks
from envbuild.solve.freshness import staleness


def lock(
    context: Context, recipes: Sequence[str], selection: Selection, options: LockOptions
) -> list[Locked]:
    if options.check and (options.update is not None or options.portable):
        raise BadInput("--check writes nothing, so it cannot go with --update or --portable")
    if options.check and not recipes:
        return check_workspace(context.files, selection, options.source)
    previous = PreviousLocks(context, options)
    if recipes:
        meant = _meant(context, recipes, selection, options, previous)
    elif variants := previous.unmerged_variants(selection):
        meant = Meant(variants, {}, {})
    else:
        raise BadInput(
            "name a recipe to lock", hint="see `envbuild list` and `envbuild lock --help`"
        )
    if options.check:
        return check_variants(context.files, meant, options.source)
    tasks = [Task(variant, previous.find(variant)) for variant in meant.variants]
    if meant.unlisted and all(map(_is_portable, meant.unlisted)):
        is_alike = all(task.previous.portable for task in tasks if task.previous)
        options = options._replace(portable=options.portable or is_alike)
    results = _write(context, tasks, options, previous)
    for directory, reason in meant.unlisted.items():
        if directory.exists():
            aside = set_aside(context.files, directory)
            context.reporter.notice(f"{directory.name} was moved to {aside}, since {reason}")
    if any(map(previous.is_mended, tasks)) and (left := unmerged_directories(context.files)):
        names = abridge("/".join(directory.parts[-2:]) for directory in left)
        context.reporter.warning(f"{names} must be merged too: run `envbuild lock` with no recipe")
    for directory, name in meant.targetless.items():
        error = lost_target(directory, name)
        error.result = results
        raise error
    return results


def lock_variant(context: Context, variant: Variant) -> StoredLock:
    """Write the first lock of one variant, for a command that needs it."""
    options = LockOptions()
    (made,) = _write(context, [Task(variant, None)], options, PreviousLocks(context, options))
    context.reporter.notice(f"locked {made.path}" + (f" from {made.source}" if made.source else ""))
    return StoredLock.read(Path(str(made.path)))


def _is_portable(directory: Path) -> bool:
    with suppress(BadInput):
        return StoredLock.read(directory).portable
    return False


def _meant(
    context: Context,
    recipes: Sequence[str],
    selection: Selection,
    options: LockOptions,
    previous: PreviousLocks,
) -> Meant:
    files, every = context.files, options.every
    variants: list[Variant] = []
    joined = Meant([], {}, {})
    for recipe in map(files.recipes.load, dict.fromkeys(recipes)):
        meant = meant_variants(context, recipe, selection, Purpose.LOCK, every=every)
        variants += meant.variants
        joined.unlisted.update(meant.unlisted)
        joined.targetless.update(meant.targetless)
    if options.source:
        _check_source(variants, options.source)
    if every:
        from envbuild.operations.release_variants import every_variant

        variants = every_variant(context, variants, options)
        variants = [each for v in variants for each in as_locked(files, v, previous.read)]
    distinct: dict[object, Variant] = {}
    for each in variants:
        distinct.setdefault((each.recipe.name, each.target.label, each.python, each.cuda), each)
    return joined._replace(variants=list(distinct.values()))


def _check_source(variants: list[Variant], source: str) -> None:
    releases = [variant.recipe for variant in variants if variant.recipe.opence]
    if not releases:
        raise BadInput("--source applies to recipes with an `opence` release only")
    for recipe in releases:
        if source not in recipe.sources:
            raise BadInput(
                f"{recipe.name} does not come from {source}",
                hint=f"its sources are: {', '.join(recipe.sources)}",
            )


def _write(
    context: Context, tasks: list[Task], options: LockOptions, previous: PreviousLocks
) -> list[Locked]:
    for text in dict.fromkeys(text for task in tasks for text in task.stack.notices):
        context.reporter.notice(text)
    chosen = [task for task in tasks if task.previous or not task.variant.is_open]
    for text in dict.fromkeys(text for task in chosen for text in task.stack.cautions):
        context.reporter.warning(text)
    kept = [None if previous.is_mended(t) else _without_solve(context, t, options) for t in tasks]
    outcomes: list[Locked | EnvbuildError] = []
    if unsettled := [task for task, result in zip(tasks, kept, strict=True) if result is None]:
        from envbuild.operations.relock import relock

        outcomes = relock(context, unsettled, options)
    results, errors = [], []
    for task, result in zip(tasks, kept, strict=True):
        if isinstance(outcome := result or outcomes.pop(0), Locked):
            results.append(previous.account_for_mending(task, outcome))
        else:
            stack = task.stack
            results.append(
                Locked(stack.name, stack.variant, LockStatus.FAILED, reasons=[str(outcome)])
            )
            errors.append(outcome)
    remember_last(context.files, (Path(result.path) for result in results if result.path))
    if errors:
        errors[0].result = results
        raise errors[0] if len(tasks) == 1 else _joined(errors, results)
    return results


def _without_solve(context: Context, task: Task, options: LockOptions) -> Locked | None:
    """The result, where no package can change. Only new words and damaged files are written."""
    stored, stack = task.previous, task.stack
    if (
        stored is None
        or stored.directory is None
        or options.update is not None
        or (stored.source and options.source not in (None, stored.source))
        or (options.portable and not stored.portable)
        or not stored.is_intact
        or stored.is_torn
        or stored.fingerprint != fingerprint(stack)
        or staleness(stored, stack)
    ):
        return None
    if not task.variant.recipe.cuda:  # The channel chose the default, and is not asked again.
        stack = replace(stack, is_default=stored.stack.is_default)
    if stored.stack == stack and is_written(stored, stored.directory):
        return Locked.of(stored, LockStatus.UNCHANGED, stored.directory)
    new = StoredLock.of(replace(stored.lock, stack=stack))
    written = Locked.of(new, LockStatus.WRITTEN, write_lock(context.files, new))
    return written._replace(changes=changes(stored.lock, new.lock))


def _joined(errors: list[EnvbuildError], results: list[Locked]) -> EnvbuildError:
    names: dict[str, list[str]] = {}
    for result in results:
        if result.status is LockStatus.FAILED:
            names.setdefault(result.reasons[0], []).append(f"{result.recipe}/{result.variant}")
    lines = [f"{abridge(failed, 3)}: {reason}" for reason, failed in names.items()]
    worst = max(errors, key=lambda error: error.exit_code)
    details = "\n".join(error.details for error in errors if error.details)
    return type(worst)("\n".join(lines), hint=worst.hint, details=details, result=results)
