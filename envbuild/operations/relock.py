"""The part of `envbuild lock` that solves. It is loaded only when there is something to do."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from envbuild.config.selection import Variant
from envbuild.errors import EnvbuildError, Unsatisfiable, counted
from envbuild.lock.diff import changes
from envbuild.lock.portable import make_portable
from envbuild.lock.stored import StoredLock
from envbuild.model.fit import incompatibility
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import spec_name
from envbuild.model.stack import Stack, resolve
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import remove_lock, write_lock
from envbuild.operations.lock_tasks import Locked, LockOptions, Task
from envbuild.solve.conda.needs import offered_cudas
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request, solve_conda, source_pool
from envbuild.solve.locking import make_lock
from envbuild.util import host

if TYPE_CHECKING:
    from envbuild.lock.model import Lock

MAX_PARALLEL_SOLVES = 4


def relock(
    context: Context, tasks: list[Task], options: LockOptions
) -> list[Locked | EnvbuildError]:
    indexes = Indexes(context.fetcher)

    def attempt(task: Task) -> Locked | EnvbuildError:
        try:
            return _relock(
                context,
                indexes,
                task,
                options,
                _updates(task, tasks, options),
                is_alone=len(tasks) == 1,
            )
        except EnvbuildError as error:
            return error
        finally:
            advance(1)

    label = f"Solving {counted(len(tasks), 'variant')}"
    with closing(indexes), context.reporter.progress(label, len(tasks)) as advance:
        if len(tasks) == 1:
            return [attempt(tasks[0])]
        pool = ThreadPoolExecutor(min(host.cores(), MAX_PARALLEL_SOLVES))
        try:
            return list(pool.map(attempt, tasks))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def expand_cuda_variants(context: Context, variants: list[Variant]) -> list[Variant]:
    """Give a release that the table lacks one variant for each CUDA version in its channel."""
    with closing(Indexes(context.fetcher)) as indexes:
        return [
            variant._replace(cuda=cuda)
            for variant in variants
            for cuda in ([variant.cuda] if variant.cuda else _offered(indexes, variant))
        ]


def _offered(indexes: Indexes, variant: Variant) -> list[str]:
    stack = variant.stack()
    cudas = offered_cudas(source_pool(indexes, stack, stack.sources[0]))
    if fitting := [
        cuda for cuda in cudas if incompatibility(stack.opence, cuda, stack.target) is None
    ]:
        return fitting
    reasons = [str(incompatibility(stack.opence, cuda, stack.target)) for cuda in cudas]
    raise Unsatisfiable(
        "\n".join(reasons) or f"the channel of Open-CE {stack.opence} has no frameworks"
    )


def _relock(
    context: Context,
    indexes: Indexes,
    task: Task,
    options: LockOptions,
    updates: Sequence[str],
    *,
    is_alone: bool,
) -> Locked:
    old = task.previous
    stack = task.stack
    if task.variant.cuda is None and old is None:
        stack = task.variant._replace(cuda=_offered(indexes, task.variant)[0]).stack()
    elif not task.variant.recipe.cuda and task.variant.cuda:
        stack = replace(stack, is_default=bool(old and old.stack.is_default))
    sources = stack.sources
    if options.source or (old and old.source in sources):
        sources = (options.source or str(old and old.source),)
    starts_afresh = old is None or (options.update is not None and not options.update)
    previous: Lock | None = None if starts_afresh or old is None else old.lock
    try:
        lock, notices = make_lock(indexes, stack, sources, previous, updates)
    except Unsatisfiable as error:
        if old and stack.python and not task.variant.python and "python" in error.message:
            kept = f"{old.variant} was locked with --python {stack.python}, and keeps it"
            error.hint = f"{kept}: give another, or remove {old.directory}"
        elif is_alone and (others := _solving_variants(indexes, task.variant, stack, sources)):
            error.hint = "; ".join(filter(None, [f"these variants do solve: {others}", error.hint]))
        raise
    if lock.source:
        notices.append(f"Open-CE {stack.opence} comes from {lock.source}")
    for notice in notices:
        (context.reporter.warning if "/current " in notice else context.reporter.notice)(notice)
    if options.portable or (old and old.portable):
        lock = make_portable(lock, context.files.channels)
    stored = StoredLock.of(lock)
    directory = write_lock(context.files, stored)
    if old and old.directory and old.directory != directory and old.stack.python is None:
        context.reporter.notice(
            f"{old.variant} became {stored.variant}, since the solver chooses its Python"
        )
        remove_lock(old.directory)
    is_same = old is not None and old.files == stored.files
    locked = Locked.of(stored, "unchanged" if is_same else "written", directory)
    return locked._replace(changes=changes(old.lock, lock)) if old else locked


def _updates(task: Task, tasks: list[Task], options: LockOptions) -> list[str]:
    """With several variants, a package needs to be in one of them only."""

    def has(task: Task, spec: str) -> bool:
        lock = task.previous.lock if task.previous else None
        return bool(
            lock and (spec_name(spec) in lock.conda or canonical_name(spec_name(spec)) in lock.pip)
        )

    return [u for u in options.update or () if has(task, u) or not any(has(t, u) for t in tasks)]


def _solving_variants(
    indexes: Indexes, variant: Variant, failed: Stack, sources: Sequence[str]
) -> str:
    """Only the conda half is tried, so a failure of pip or of --update names none."""

    def solves(stack: Stack) -> bool:
        try:
            solve_conda(indexes, Request(stack, sources, quick=True))
        except EnvbuildError:
            return False
        return True

    if solves(failed):
        return ""
    recipe, target = variant.recipe, variant.target
    return ", ".join(
        f"--python {python} --cuda {cuda}" if python else f"--cuda {cuda}"
        for python, cuda in product(recipe.python or [failed.python], recipe.cuda or [failed.cuda])
        if (python, cuda) != (failed.python, failed.cuda)
        and not incompatibility(recipe.opence, cuda, target)
        and solves(resolve(recipe, target, python, cuda))
    )
