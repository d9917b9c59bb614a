"""The part of `envbuild lock` that solves. It is loaded only when there is something to do."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from envbuild.errors import EnvbuildError, Unsatisfiable, counted
from envbuild.knowledge.frameworks import framework_of
from envbuild.lock.diff import changes
from envbuild.lock.model import Lock
from envbuild.lock.portable import make_portable
from envbuild.lock.site_nvcc import with_site_nvcc
from envbuild.lock.stored import StoredLock
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import spec_name
from envbuild.model.stack import Stack, VariantChoice
from envbuild.model.variant import Variant
from envbuild.operations.build_names import check_build_names, other_locks
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import find_lock, remove_lock, write_lock
from envbuild.operations.lock_tasks import Locked, LockOptions, LockStatus, Task
from envbuild.operations.solve_hints import is_down_to_python, solves, solving_variants
from envbuild.solve.conda.choosing import Chooser
from envbuild.solve.conda.explain.causes import Unsolvable
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.review import warnings_about
from envbuild.solve.conda.solver import Solved, check_specs
from envbuild.solve.locking import make_lock
from envbuild.util import host

MAX_PARALLEL_SOLVES = 4


def relock(
    context: Context, tasks: list[Task], options: LockOptions
) -> list[Locked | EnvbuildError]:
    indexes = Indexes(context.fetcher)

    def attempt(task: Task) -> _Solution | EnvbuildError:
        try:
            job = _Relock(context, indexes, task, options, _updates(task, tasks, options))
            return _Solution(task, job, job.solve(with_hints=len(tasks) == 1))
        except EnvbuildError as error:
            return error
        finally:
            advance(1)

    label = f"Solving {counted(len(tasks), 'variant')}"
    with closing(indexes), context.reporter.progress(label, len(tasks)) as advance:
        if len(tasks) == 1:
            return _written(context, [attempt(tasks[0])])
        pool = ThreadPoolExecutor(min(host.cores(), MAX_PARALLEL_SOLVES))
        try:
            return _written(context, list(pool.map(attempt, tasks)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class _Solution(NamedTuple):
    task: Task
    job: "_Relock"
    lock: Lock


def _written(
    context: Context, outcomes: list[_Solution | EnvbuildError]
) -> list[Locked | EnvbuildError]:
    """Writing waits for every solve, since a name under `build` may be in one variant only."""
    solved = [outcome for outcome in outcomes if isinstance(outcome, _Solution)]
    replaced = {each.task.previous.directory for each in solved if each.task.previous}

    def write(task: Task, job: _Relock, lock: Lock) -> Locked | EnvbuildError:
        try:
            others = other_locks(context.files, lock.stack.name, replaced)
            siblings = (each.lock for each in solved if each.lock.stack.name == lock.stack.name)
            check_build_names(task.variant.recipe, lock, chain(siblings, others), context.reporter)
            return job.write(lock)
        except EnvbuildError as error:
            return error

    return [write(*each) if isinstance(each, _Solution) else each for each in outcomes]


class _Relock:
    """Solves one task, and writes its lock."""

    def __init__(
        self,
        context: Context,
        indexes: Indexes,
        task: Task,
        options: LockOptions,
        updates: Sequence[str],
    ) -> None:
        self._context, self._indexes, self._options = context, indexes, options
        self._variant, self._updates = task.variant, updates
        self._starts_afresh = options.update is not None and not options.update
        self._old = self._start = task.previous
        self._stack = task.stack
        source = options.source or (self._old and self._old.source)
        self._sources = (source,) if source in self._stack.sources else self._stack.sources

    def solve(self, *, with_hints: bool) -> Lock:
        try:
            check_specs(self._stack, ())
            solved = self._choose() if self._must_choose() else self._solve_in_place()
        except Unsatisfiable as error:
            error.hint = "; ".join(filter(None, [self._hint(error, with_hints), error.hint]))
            raise
        lock, reporter = solved.lock, self._context.reporter
        for notice in (*solved.notices, *_origin(lock)):
            reporter.notice(notice)
        for warning in warnings_about(self._indexes, lock, self._updates):
            reporter.warning(warning)
        stack = with_site_nvcc(lock.stack, self._variant.site_cuda, lambda: lock)
        return replace(lock, stack=stack)

    def _must_choose(self) -> bool:
        """Whether the channels are to decide the supplier, its twin and the open versions."""
        old, stack = self._old, self._stack
        return bool(stack.opence) and (
            old is None
            or self._starts_afresh
            or old.source not in self._sources
            or (old.stack.opence, old.stack.target.cpu) != (stack.opence, stack.target.cpu)
        )

    def _choose(self) -> Solved:
        locked = VariantChoice(self._old.stack.python, self._old.stack.cuda) if self._old else None
        chooser = Chooser(self._indexes, self._variant, self._solve_chosen, locked)
        solved = chooser.choose(self._sources)
        stack, reporter = solved.lock.stack, self._context.reporter
        if chooser.is_cpu_fallback:
            why = "; ".join(chooser.misfits()) or f"Open-CE {stack.opence} has no such CUDA build"
            reporter.warning(f"{stack.variant} uses no GPU: {why}")
        for caution in stack.cautions if self._variant.is_open else ():
            reporter.warning(caution)
        return solved._replace(notices=[*chooser.notices, *solved.notices])

    def _solve_chosen(self, stack: Stack, source: str) -> Solved:
        closed = self._variant._replace(python=stack.python, cuda=stack.cuda)
        old = self._start = self._old
        if old and old.stack.variant == stack.variant:
            if old.stack.opence == stack.opence:  # It must stand for the same options as before.
                kept = closed.stack(old.stack)
                stack = replace(stack, offered=kept.offered, is_default=kept.is_default)
        elif own := self._lock_of(closed):
            # The variant was locked by name before it was the channel's choice. It must not move.
            self._start = own
            if own.source in self._sources and own.stack.opence == stack.opence:
                kept, source = closed.stack(own.stack), own.source
                stack = replace(kept, offered=stack.offered, is_default=stack.is_default)
        return self._solve(stack, [source])

    def _lock_of(self, variant: Variant) -> StoredLock | None:
        is_new = self._variant.is_open and not self._starts_afresh
        return find_lock(self._context.files, variant) if is_new else None

    def _solve_in_place(self) -> Solved:
        stack = self._stack
        if any(framework_of(spec_name(spec)) for spec in self._updates):
            # The lock may still have the release table's versions, which would hold it back.
            stack = replace(stack, frameworks=self._variant.stack().frameworks)
        return self._solve(stack, self._sources)

    def _solve(self, stack: Stack, sources: Sequence[str]) -> Solved:
        self._stack = stack
        previous = self._start.lock if self._start and not self._starts_afresh else None
        return make_lock(self._indexes, stack, sources, previous, self._updates)

    def _hint(self, error: Unsatisfiable, with_variants: bool) -> str:
        old, stack, indexes, sources = self._old, self._stack, self._indexes, self._sources
        is_conda = isinstance(error, Unsolvable)
        keeps_python = stack.python and not self._variant.python and not stack.opence
        if old and keeps_python and (not is_conda or is_down_to_python(indexes, stack)):
            kept = f"{old.variant} was locked with --python {stack.python}, and keeps it"
            return f"{kept}: give another, or remove {old.directory}"
        if not (with_variants and is_conda) or (self._updates and solves(indexes, stack, sources)):
            return ""
        options = ", ".join(
            f"--python {python} --cuda {cuda}" if python else f"--cuda {cuda}"
            for python, cuda in solving_variants(indexes, self._variant, stack, sources)
        )
        return options and f"these variants do solve: {options}"

    def write(self, lock: Lock) -> Locked:
        files, old, start = self._context.files, self._old, self._start
        if self._options.portable or (start and start.portable):
            lock = make_portable(lock, files.channels)
        stored = StoredLock.of(lock)
        directory = write_lock(files, stored)
        is_chosen = self._variant.is_open or (old and old.stack.python is None)
        if old and old.directory and old.directory != directory and is_chosen:
            why = "the solver chooses its Python"
            why = "the channel decides its variant" if lock.source else why
            self._context.reporter.notice(f"{old.variant} became {stored.variant}, since {why}")
            remove_lock(old.directory)
        is_same = start is not None and start.files == stored.files
        locked = Locked.of(
            stored, LockStatus.UNCHANGED if is_same else LockStatus.WRITTEN, directory
        )
        return locked._replace(changes=changes(start.lock, lock)) if start else locked


def _origin(lock: Lock) -> list[str]:
    stack = lock.stack
    twin = f", as its twin {stack.opence}{stack.twin} for {stack.target.cpu}" if stack.twin else ""
    return [f"Open-CE {stack.opence} comes from {lock.source}{twin}"] if lock.source else []


def _updates(task: Task, tasks: list[Task], options: LockOptions) -> list[str]:
    """With several variants, a package needs to be in one of them only."""

    def has(task: Task, spec: str) -> bool:
        lock = task.previous.lock if task.previous else None
        return bool(
            lock and (spec_name(spec) in lock.conda or canonical_name(spec_name(spec)) in lock.pip)
        )

    return [u for u in options.update or () if has(task, u) or not any(has(t, u) for t in tasks)]
