"""The part of `envbuild lock` that solves. It is imported only when there is something to solve."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, product

from envbuild.errors import EnvbuildError, NoFittingBuild, Unsatisfiable, counted
from envbuild.knowledge.accelerators import Accelerator
from envbuild.knowledge.frameworks import framework_of
from envbuild.lock.diff import changes
from envbuild.lock.model import Lock
from envbuild.lock.portable import make_portable
from envbuild.lock.site_nvcc import with_site_nvcc
from envbuild.lock.stored import StoredLock
from envbuild.model.fit import incompatibility
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack, VariantChoice
from envbuild.opence.choosing import Chooser, offered_by
from envbuild.opence.supply import Supply, open_supply
from envbuild.operations.build_names import check_build_names, other_locks
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import find_lock, remove_lock, write_lock
from envbuild.operations.lock_tasks import Locked, LockOptions, LockStatus, LockTask
from envbuild.solve.conda.causes import Unsolvable
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.review import warnings_about
from envbuild.solve.conda.solver import CondaRequest, Solved, check_specs, solve_conda, stack_pool
from envbuild.solve.locking import make_lock
from envbuild.util import host

MAX_PARALLEL_SOLVES = 4
_MOST_VARIANTS_TRIED = 24


def relock(
    context: Context, tasks: list[LockTask], options: LockOptions
) -> list[Locked | EnvbuildError]:
    """Solve the tasks side by side and write their locks. Return each one's result or error."""
    indexes = Indexes(context.fetcher)
    jobs = [_Relock(context, indexes, t, options, _updates_for(t, tasks, options)) for t in tasks]

    def attempt(job: _Relock) -> StoredLock | EnvbuildError:
        try:
            return job.solve(suggests_variants=len(jobs) == 1)
        except EnvbuildError as error:
            return error
        finally:
            advance(1)

    label = f"Solving {counted(len(tasks), 'variant')}"
    with closing(indexes), context.reporter.progress(label, len(tasks)) as advance:
        if len(jobs) == 1:
            return _write_all(context, {jobs[0]: attempt(jobs[0])})
        pool = ThreadPoolExecutor(min(host.cores(), MAX_PARALLEL_SOLVES))
        try:
            return _write_all(context, dict(zip(jobs, pool.map(attempt, jobs), strict=True)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _write_all(
    context: Context, outcomes: "dict[_Relock, StoredLock | EnvbuildError]"
) -> list[Locked | EnvbuildError]:
    """Write the locks, once all are solved: a name under `build` may be in one variant only."""
    solved = {job: new.lock for job, new in outcomes.items() if isinstance(new, StoredLock)}
    replaced = {job.task.previous.directory for job in solved if job.task.previous}

    def write(job: _Relock, new: StoredLock) -> Locked | EnvbuildError:
        recipe = job.task.variant.recipe
        siblings = [other for other in solved.values() if other.stack.name == recipe.name]
        variants = chain(siblings, other_locks(context.files, recipe.name, replaced))
        try:
            check_build_names(recipe, new.lock, variants, context.reporter)
            return job.write(new)
        except EnvbuildError as error:
            return error

    return [write(job, x) if isinstance(x, StoredLock) else x for job, x in outcomes.items()]


def _updates_for(task: LockTask, tasks: list[LockTask], options: LockOptions) -> list[CondaSpec]:
    """Return the packages of `--update` that a task moves. Each need be in one variant only."""

    def has(task: LockTask, spec: CondaSpec) -> bool:
        lock = task.previous.lock if task.previous else None
        return bool(lock and (spec.name in lock.conda or canonical_name(spec.name) in lock.pip))

    specs = map(CondaSpec, options.update or ())
    return [spec for spec in specs if has(task, spec) or not any(has(t, spec) for t in tasks)]


def _has_cpu_torch(stored: StoredLock) -> bool:
    """Return whether a lock is named for CPUs and its PyTorch is true to that. It then stays so."""
    lock = stored.lock
    return "torch" in lock.pip and not (lock.has_gpu_wheels or lock.stack.accelerator.is_gpu)


class _Relock:
    """Solves one task, and writes its lock.

    `_old` is the lock that it replaces. `_start` is the one whose packages stay where they can:
    the same, unless the channel chooses a variant that has a lock of its own.
    """

    def __init__(
        self,
        context: Context,
        indexes: Indexes,
        task: LockTask,
        options: LockOptions,
        updates: Sequence[CondaSpec],
    ) -> None:
        self._context, self._indexes, self._options = context, indexes, options
        self.task, self._variant, self._updates = task, task.variant, updates
        self._old = self._start = task.previous
        self._stack = task.stack
        if self._old and self._stack.follows_wheels and _has_cpu_torch(self._old):
            self._stack = replace(self._stack, follows_wheels=False)
        source = options.source or (self._old and self._old.source)
        self._sources = (source,) if source in self._stack.sources else self._stack.sources

    def solve(self, *, suggests_variants: bool) -> StoredLock:
        """Return the new lock, after reporting what an admin should know of it."""
        try:
            check_specs(self._stack)
            solved = self._choose() if self._must_choose() else self._solve_under_some_name()
        except Unsatisfiable as error:
            error.hint = "; ".join(filter(None, [self._hint(error, suggests_variants), error.hint]))
            raise
        lock, reporter = self._named(solved.lock), self._context.reporter
        stack = lock.stack
        for notice in solved.notices:
            reporter.notice(notice)
        if lock.source:
            twin = f", as its twin {stack.opence}{stack.twin} for {stack.target.cpu}"
            reporter.notice(f"Open-CE {stack.opence} comes from {lock.source}{stack.twin and twin}")
        pool = stack_pool(self._indexes, stack, self._supply(stack, lock.source))
        for warning in warnings_about(pool, lock, self._updates):
            reporter.warning(warning)
        stack = with_site_nvcc(stack, self._variant.site_cuda, lambda: lock)
        return self._rendered(replace(lock, stack=stack))

    def _named(self, lock: Lock) -> Lock:
        """Name a lock whose recipe states no accelerator. It comes named after its wheels.

        Users load it by its first name, so that stays, unless it promises other GPUs or another
        major version than the wheels now have, or the recipe gains its first GPU wheels.
        """
        held, old = lock.stack.accelerator, self._old
        asked = old.stack.accelerator if old else self._variant.accelerator
        if not lock.stack.follows_wheels or asked is None:
            return lock
        if asked.is_gpu and (asked.vendor, asked.major) != (held.vendor, held.major):
            if old:
                return lock
            raise Unsatisfiable(
                f"{lock.stack.name} holds no wheel for {asked}",
                hint=f"add `{asked.setting}` to the recipe",
            )
        if held.is_gpu and not asked.is_gpu:
            if old and old.stack.pip != lock.stack.pip and not old.lock.has_gpu_wheels:
                return lock
            self._context.reporter.warning(
                f"this lock keeps the name that ends in -cpu, and holds wheels for {held}: "
                f"add `{held.setting}` to the recipe, and jobs and images get their GPUs"
            )
        return replace(lock, stack=lock.stack.named_after(asked if asked.is_gpu else None))

    def _rendered(self, lock: Lock) -> StoredLock:
        """Return the stored form. Its text is made now, while other solves keep the cores busy."""
        if self._options.portable or (self._start and self._start.portable):
            lock = make_portable(lock, self._context.files.channels)
        stored = StoredLock.of(lock)
        _ = stored.files
        return stored

    def _must_choose(self) -> bool:
        """Return whether Open-CE's channels are to decide the source and the open versions."""
        old, stack = self._old, self._stack
        return bool(stack.opence) and (
            old is None
            or self._options.moves_everything
            or old.source not in self._sources
            or (old.stack.opence, old.stack.target.cpu) != (stack.opence, stack.target.cpu)
        )

    def _choose(self) -> Solved:
        locked = VariantChoice(self._old.stack.python, self._old.stack.cuda) if self._old else None
        chooser = Chooser(self._indexes, self._variant, self._solve_chosen, locked)
        solved = chooser.choose(self._sources)
        cautions = solved.lock.stack.cautions if self._variant.is_open else []
        for warning in filter(None, [chooser.cpu_warning, *cautions]):
            self._context.reporter.warning(warning)
        return solved

    def _solve_chosen(self, stack: Stack, source: str) -> Solved:
        """Solve a candidate of the chooser's, starting from the lock that it has, if any."""
        chosen = self._variant.having(stack.python, stack.cuda)
        old = self._start = self._old
        may_have_a_lock = self._variant.is_open and not self._options.moves_everything
        if old and old.stack.variant == stack.variant:
            if old.stack.opence == stack.opence:  # It must stand for the same options as before.
                kept = chosen.stack(old.stack)
                stack = replace(stack, offered=kept.offered, is_default=kept.is_default)
        elif may_have_a_lock and (own := find_lock(self._context.files, chosen)):
            # The variant was locked by name before it was the channel's choice. It must not move.
            self._start = own
            if own.source in self._sources and own.stack.opence == stack.opence:
                kept, source = chosen.stack(own.stack), own.source
                stack = replace(kept, offered=stack.offered, is_default=stack.is_default)
        return self._solve(stack, source)

    def _solve_under_some_name(self) -> Solved:
        """Solve the stack. One that its wheels named gives that name up if nothing fits it now."""
        try:
            return self._solve_as_locked()
        except NoFittingBuild:
            if not (self._old and self._stack.is_named_by_wheels):
                raise
        self._stack = self._stack.named_after(None)
        return self._solve_as_locked()

    def _solve_as_locked(self) -> Solved:
        stack = self._stack
        if any(framework_of(spec.name) for spec in self._updates):
            # The lock may still have the release table's versions, which would hold it back.
            stack = replace(stack, frameworks=self._variant.stack().frameworks)
        return self._solve(stack, next(iter(self._sources), None))

    def _solve(self, stack: Stack, source: str | None) -> Solved:
        self._stack = stack
        previous = self._start.lock if self._start and not self._options.moves_everything else None
        return make_lock(self._indexes, stack, self._supply(stack, source), previous, self._updates)

    def _supply(self, stack: Stack, source: str | None) -> Supply | None:
        return open_supply(self._indexes, stack, source) if source else None

    def write(self, stored: StoredLock) -> Locked:
        """Write the lock's directory, and remove the old one if the variant's name has changed."""
        files, old, start, lock = self._context.files, self._old, self._start, stored.lock
        directory = write_lock(files, stored)
        by_wheels = (
            old and lock.stack.follows_wheels and old.stack.accelerator != lock.stack.accelerator
        )
        is_chosen = self._variant.is_open or by_wheels or (old and old.stack.python is None)
        if old and old.directory and old.directory != directory and is_chosen:
            why = "its wheels decide its name" if by_wheels else "the solver chooses its Python"
            why = "the channel decides its variant" if lock.source else why
            self._context.reporter.notice(f"{old.variant} became {stored.variant}, since {why}")
            remove_lock(old.directory)
        is_same = start is not None and start.files == stored.files
        locked = Locked.of(
            stored, LockStatus.UNCHANGED if is_same else LockStatus.WRITTEN, directory
        )
        return locked._replace(changes=changes(start.lock, lock)) if start else locked

    def _hint(self, error: Unsatisfiable, suggests_variants: bool) -> str:
        """Return what to try next after a failed solve, which may take more solves to find."""
        old, stack = self._old, self._stack
        is_conda = isinstance(error, Unsolvable)
        keeps_python = stack.python and not self._variant.python and not stack.opence
        if old and keeps_python and (not is_conda or self._is_down_to_python()):
            kept = f"{old.variant} was locked with --python {stack.python}, and keeps it"
            return f"{kept}: give another, or remove {old.directory}"
        if not (suggests_variants and is_conda):
            return self._other_toolkits(error)
        if self._updates and self._solves(stack, self._sources):  # Only the update is at fault.
            return ""
        options = []
        others, sources = self._other_variants()
        for python, cuda in others[:_MOST_VARIANTS_TRIED]:
            other = replace(stack, python=python, cuda=cuda, wheel_accelerator=None)
            if other.variant != stack.variant and self._solves(other, sources):
                options.append(f"--python {python} --cuda {cuda}" if python else f"--cuda {cuda}")
        return f"these variants do solve: {', '.join(options)}" if options else ""

    def _other_toolkits(self, error: Unsatisfiable) -> str:
        """Name the recipe's other versions of CUDA or ROCm, if this one has no build that fits."""
        own, target = self._stack.accelerator, self._stack.target
        others = [
            each.option
            for each in self._variant.recipe.accelerators()
            if each != own and each.vendor is own.vendor and not incompatibility(None, each, target)
        ]
        is_relevant = others and isinstance(error, NoFittingBuild)
        return f"the recipe also has {', '.join(others)}" if is_relevant else ""

    def _is_down_to_python(self) -> bool:
        stack = self._stack
        return not self._solves(stack, ()) and self._solves(replace(stack, python=None), ())

    def _solves(self, stack: Stack, sources: Sequence[str]) -> bool:
        """Return whether the conda half of a stack solves, with any of the sources."""
        for source in sources or [""]:
            with suppress(EnvbuildError):
                request = CondaRequest(stack, self._supply(stack, source), quick=True)
                solve_conda(self._indexes, request)
                return True
        return False

    def _other_variants(self) -> tuple[list[VariantChoice], list[str]]:
        """Return the variants that the recipe allows, and the first source that has any."""
        recipe, target, failed = self._variant.recipe, self._variant.target, self._stack
        if not recipe.opence:
            pairs = product(recipe.python or [failed.python], recipe.cuda or [failed.cuda])
            return [
                VariantChoice(python, cuda)
                for python, cuda in pairs
                if not incompatibility(None, Accelerator.of_cuda(cuda), target)
            ], []
        any_variant = self._variant.having(None, None)
        with suppress(EnvbuildError):
            for source in self._sources:
                if offered := any_variant.choices(offered_by(self._indexes, any_variant, source)):
                    allowed = [
                        choice
                        for choice in offered
                        if choice.python in (recipe.python or [choice.python])
                        and choice.cuda in (recipe.cuda or [choice.cuda])
                    ]
                    return allowed, [source]
        return [], []
