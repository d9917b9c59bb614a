"""`envbuild lock`: find the variants that are meant, keep their fresh locks, and solve the rest.

`lock_selection.py` finds the variants, `lock_repair.py` reads their locks, and `relock.py` solves.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.config.selection import Purpose, Selection, require_few
from envbuild.errors import BadInput, EnvbuildError, abridge, joined
from envbuild.lock.diff import changes
from envbuild.lock.schema import fingerprint
from envbuild.lock.stored import StoredLock
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_check import check_variants, check_workspace
from envbuild.operations.lock_directories import (
    as_locked,
    is_written,
    readable_locks,
    remember_last,
    set_aside,
    unmerged_directories,
    write_lock,
)
from envbuild.operations.lock_repair import PreviousLocks
from envbuild.operations.lock_selection import MeantVariants, lost_target, meant_variants
from envbuild.operations.lock_tasks import Locked, LockOptions, LockStatus, LockTask
from envbuild.solve.freshness import staleness


def lock(
    context: Context, recipes: Sequence[str], selection: Selection, options: LockOptions
) -> list[Locked]:
    """Lock or check the recipes. With none, check every lock, or finish a merge."""
    if options.check and (options.update is not None or options.portable):
        raise BadInput("--check writes nothing, so it cannot go with --update or --portable")
    if options.check and not recipes:
        return check_workspace(context.files, selection, options.source)
    previous = PreviousLocks(context, options)
    if recipes:
        meant = _variants_of(context, recipes, selection, options, previous)
    elif variants := previous.unmerged_variants(selection):
        meant = MeantVariants(variants, {}, {})
    else:
        raise BadInput(
            "name a recipe to lock", hint="see `envbuild list` and `envbuild lock --help`"
        )
    if options.check:
        return check_variants(context.files, meant, options.source)
    tasks = [LockTask(variant, previous.find(variant)) for variant in meant.variants]
    if meant.unlisted and all(map(_is_portable, meant.unlisted)):
        # The successor of a portable lock is portable too.
        is_alike = all(task.previous.portable for task in tasks if task.previous)
        options = options._replace(portable=options.portable or is_alike)
    results = _run_tasks(context, tasks, options, previous)
    for directory, reason in meant.unlisted.items():
        # A successor that its wheels have named may have taken the very directory.
        if directory.exists() and str(directory) not in [result.path for result in results]:
            aside = set_aside(context.files, directory)
            context.reporter.notice(f"{directory.name} was moved to {aside}, since {reason}")
    if any(map(previous.is_repaired, tasks)) and (left := unmerged_directories(context.files)):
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
    previous = PreviousLocks(context, options)
    (made,) = _run_tasks(context, [LockTask(variant, None)], options, previous)
    context.reporter.notice(f"locked {made.path}" + (f" from {made.source}" if made.source else ""))
    return StoredLock.read(Path(str(made.path)))


def _is_portable(directory: Path) -> bool:
    with suppress(BadInput):
        return StoredLock.read(directory).portable
    return False


def _variants_of(
    context: Context,
    recipes: Sequence[str],
    selection: Selection,
    options: LockOptions,
    previous: PreviousLocks,
) -> MeantVariants:
    """Return the variants that the recipes' names stand for, each once."""
    files = context.files
    by_recipe = [
        meant_variants(context, recipe, selection, Purpose.LOCK, every=options.every)
        for recipe in map(files.recipes.load, dict.fromkeys(recipes))
    ]
    if options.source:
        _check_source([each for own in by_recipe for each in own.variants], options.source)
    distinct: dict[object, Variant] = {}
    meant = MeantVariants([], {}, {})
    for variants, unlisted, targetless in by_recipe:
        if options.every and variants:
            variants = _with_all_of_the_release(context, variants, options)
            variants = [each for v in variants for each in as_locked(files, v, previous.read)]
        for each in variants:
            name = (each.recipe.name, each.target.label, each.python, each.accelerator)
            distinct.setdefault(name, each)
        meant.unlisted.update(unlisted)
        meant.targetless.update(targetless)
    return meant._replace(variants=list(distinct.values()))


def _with_all_of_the_release(
    context: Context, variants: list[Variant], options: LockOptions
) -> list[Variant]:
    """Return what `--all` stands for, if one recipe's variants are left to Open-CE's channels."""
    if not variants[0].is_open:
        return variants
    from envbuild.opence.variants import every_variant

    recipe = variants[0].recipe
    every = every_variant(
        context.fetcher,
        variants,
        [stored.stack for stored in readable_locks(context.files, recipe.name)],
        source=options.source,
        may_ask=not options.check,
        must_ask=options.update is not None,
    )
    require_few(recipe, len(every))
    return every or variants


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


def _run_tasks(
    context: Context, tasks: list[LockTask], options: LockOptions, previous: PreviousLocks
) -> list[Locked]:
    """Bring each task's lock up to date. One that fails does not stop the others."""
    for text in dict.fromkeys(text for task in tasks for text in task.stack.notices):
        context.reporter.notice(text)
    chosen = [task for task in tasks if task.previous or not task.variant.is_open]
    for text in dict.fromkeys(text for task in chosen for text in task.stack.cautions):
        context.reporter.warning(text)
    kept = [
        None if previous.is_repaired(t) else _keep_if_unchanged(context, t, options) for t in tasks
    ]
    outcomes: list[Locked | EnvbuildError] = []
    if unsettled := [task for task, result in zip(tasks, kept, strict=True) if result is None]:
        from envbuild.operations.relock import relock

        outcomes = relock(context, unsettled, options)
    results, errors = [], []
    for task, result in zip(tasks, kept, strict=True):
        outcome = result or outcomes.pop(0)
        if isinstance(outcome, Locked):
            results.append(previous.report_repair(task, outcome))
        else:
            name, variant = task.stack.name, task.stack.variant.text
            results.append(Locked(name, variant, LockStatus.FAILED, reasons=[str(outcome)]))
            errors.append(outcome)
    remember_last(context.files, (Path(result.path) for result in results if result.path))
    if errors:
        errors[0].result = results
        raise errors[0] if len(tasks) == 1 else _joined_failure(errors, results)
    return results


def _keep_if_unchanged(context: Context, task: LockTask, options: LockOptions) -> Locked | None:
    """Return the result if no package can change, and else None.

    Only a new description, or a file that is damaged, is then written.
    """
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
    if (
        not task.variant.recipe.accelerators()
    ):  # The channel chose the default, and is not asked again.
        stack = replace(stack, is_default=stored.stack.is_default)
    if stored.stack == stack and is_written(stored, stored.directory):
        return Locked.of(stored, LockStatus.UNCHANGED, stored.directory)
    new = StoredLock.of(replace(stored.lock, stack=stack))
    written = Locked.of(new, LockStatus.WRITTEN, write_lock(context.files, new))
    return written._replace(changes=changes(stored.lock, new.lock))


def _joined_failure(errors: list[EnvbuildError], results: list[Locked]) -> EnvbuildError:
    """Return one error, with a line for each reason and the highest of the exit codes."""
    names: dict[str, list[str]] = {}
    for result in results:
        if result.status is LockStatus.FAILED:
            names.setdefault(result.reasons[0], []).append(f"{result.recipe}/{result.variant}")
    lines = [f"{abridge(failed, 3)}: {reason}" for reason, failed in names.items()]
    return joined(errors, "\n".join(lines), results)
