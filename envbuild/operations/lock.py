"""`envbuild lock`."""

from collections.abc import Sequence
from pathlib import Path

from envbuild.config.selection import Selection, Variant, select
from envbuild.errors import BadInput, CheckFailed, EnvbuildError, NewerFormat, abridge
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import as_locked, find_lock, is_written, remember_last
from envbuild.operations.lock_tasks import Locked, LockOptions, Task
from envbuild.solve.freshness import staleness


def lock(
    context: Context, recipes: Sequence[str], selection: Selection, options: LockOptions
) -> list[Locked]:
    if not recipes:
        raise BadInput("name a recipe to lock", hint="`envbuild list` shows them")
    if options.check and (options.update is not None or options.portable):
        raise BadInput("--check writes nothing, so it cannot go with --update or --portable")
    variants = [
        variant
        for name in dict.fromkeys(recipes)
        for variant in select(
            context.files,
            context.files.recipes.load(name),
            selection,
            every=options.every,
            reporter=context.reporter,
        )
    ]
    for variant in variants:
        if (
            options.source
            and variant.recipe.opence
            and options.source not in variant.recipe.sources
        ):
            raise BadInput(
                f"{variant.recipe.name} does not come from {options.source}",
                hint=f"its sources are: {', '.join(variant.recipe.sources)}",
            )
    if options.source and not any(variant.recipe.opence for variant in variants):
        raise BadInput("--source applies to recipes with an `opence` release only")
    if options.every and not options.check and any(variant.cuda is None for variant in variants):
        from envbuild.operations.relock import expand_cuda_variants

        variants = expand_cuda_variants(context, variants)
    if options.every:
        variants = [each for variant in variants for each in as_locked(context.files, variant)]
    tasks = [Task(variant, _previous(context, variant, options)) for variant in variants]
    return _check(tasks, options) if options.check else _write(context, tasks, options)


def _previous(context: Context, variant: Variant, options: LockOptions) -> StoredLock | None:
    try:
        found = find_lock(context.files, variant)
        if found and not found.is_intact and not options.check:
            _ = found.lock
        return found
    except BadInput as error:
        if options.update is None or options.update or isinstance(error, NewerFormat):
            error.hint = (
                error.hint or "restore the lock, or replace it with `envbuild lock --update`"
            )
            raise
        return None


def _check(tasks: list[Task], options: LockOptions) -> list[Locked]:
    results = []
    for task in tasks:
        stack, stored = task.stack, task.previous
        if stored is None:
            results.append(Locked(stack.name, stack.variant, "missing", reasons=["it has no lock"]))
            continue
        reasons = staleness(stored, stack)
        if options.source and stack.opence and options.source != stored.source:
            reasons.append(f"it comes from {stored.source}, not {options.source}")
        status = "stale" if reasons else "fresh"
        results.append(Locked.of(stored, status, stored.directory)._replace(reasons=reasons))
    if lines := [
        f"{r.recipe}/{r.variant} is stale: {abridge(r.reasons, 4)}" for r in results if r.reasons
    ]:
        raise CheckFailed(
            "\n".join(lines), hint="run `envbuild lock` with the same options", result=results
        )
    return results


def _is_settled(task: Task, options: LockOptions) -> bool:
    stored = task.previous
    return (
        stored is not None
        and options.update is None
        and (options.source in (None, stored.source) or not stored.source)
        and (stored.portable or not options.portable)
        and stored.is_intact
        and stored.stack == task.stack
        and is_written(stored, Path(str(stored.directory)))
    )


def _write(context: Context, tasks: list[Task], options: LockOptions) -> list[Locked]:
    for text in dict.fromkeys(text for task in tasks for text in task.stack.notices):
        context.reporter.notice(text)
    for text in dict.fromkeys(text for task in tasks for text in task.stack.cautions):
        context.reporter.warning(text)
    unsettled = [task for task in tasks if not _is_settled(task, options)]
    outcomes: list[Locked | EnvbuildError] = []
    if unsettled:
        from envbuild.operations.relock import relock

        outcomes = relock(context, unsettled, options)
    results, errors = [], []
    for task in tasks:
        if task.previous and task not in unsettled:
            results.append(Locked.of(task.previous, "unchanged", task.previous.directory))
        elif isinstance(outcome := outcomes.pop(0), Locked):
            results.append(outcome)
        else:
            results.append(
                Locked(task.stack.name, task.stack.variant, "failed", reasons=[str(outcome)])
            )
            errors.append(outcome)
    remember_last(context.files, (Path(result.path) for result in results if result.path))
    if errors:
        errors[0].result = results
        raise errors[0] if len(tasks) == 1 else _joined(errors, results)
    return results


def _joined(errors: list[EnvbuildError], results: list[Locked]) -> EnvbuildError:
    names: dict[str, list[str]] = {}
    for result in results:
        if result.status == "failed":
            names.setdefault(result.reasons[0], []).append(f"{result.recipe}/{result.variant}")
    lines = [f"{abridge(failed, 3)}: {reason}" for reason, failed in names.items()]
    worst = max(errors, key=lambda error: error.exit_code)
    details = "\n".join(error.details for error in errors if error.details)
    return type(worst)("\n".join(lines), hint=worst.hint, details=details, result=results)
