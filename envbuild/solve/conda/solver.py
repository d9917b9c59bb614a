"""The conda half of a lock: gathering what the stack needs, solving, and recording the result."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rattler import PackageRecord

from envbuild.config.channels import Channel
from envbuild.errors import BadInput, DownloadFailed, Unsatisfiable
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.lock.cpu_builds import must_suit_variant
from envbuild.lock.model import Lock, Package
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.solve.conda.causes import Cause, Unsolvable, describe_kind
from envbuild.solve.conda.cuda_builds import BuildJudge
from envbuild.solve.conda.explain import explain
from envbuild.solve.conda.external_mpi import mpi_limits, second_mpi
from envbuild.solve.conda.minimal_changes import solve_with_minimal_changes
from envbuild.solve.conda.needs import (
    build_limits,
    builds_of_the_right_kind,
    feature_needs,
    framework_needs,
    frameworks_in,
    held_need,
    variant_needs,
)
from envbuild.solve.conda.pool import Indexes, Pool, Records
from envbuild.solve.conda.problem import Need, NoSolution, Problem, virtual_records
from envbuild.solve.conda.records import (
    applied_dependencies,
    dependency_names,
    to_package,
    to_record,
)
from envbuild.util import urls


class FrameworkSupplier(Protocol):
    """A channel that goes before a stack's own and gives it its frameworks, as Open-CE's do."""

    @property
    def source(self) -> str:
        """The name that the lock records, such as `osu`."""

    @property
    def channel(self) -> Channel: ...

    def framework_needs(
        self, stack: Stack, locked: Sequence[Package]
    ) -> tuple[list[Need], list[str]]:
        """Return the needs for the frameworks, and a notice for each that is left out."""

    def narrowed(self, stack: Stack, pool: Pool, allowed: dict[str, Records]) -> dict[str, Records]:
        """Return the builds that are `allowed` for each package, less those that it rules out."""

    def refusal(self, stack: Stack, causes: Sequence[Cause], details: str) -> Unsolvable:
        """Return the error for frameworks that do not solve even by themselves."""


class CondaRequest(NamedTuple):
    """What to solve. `updates` are specs for what must not stay as in `previous`.

    The `held` packages are in the solution exactly as they are, even if no channel lists them any
    more. A request that needs another version of one fails with a `Clash` that names both.
    """

    stack: Stack
    supplier: FrameworkSupplier | None = None
    previous: Sequence[Package] = ()
    updates: Sequence[CondaSpec] = ()
    quick: bool = False  # A failure is not explained.
    held: Sequence[Package] = ()


class Solved(NamedTuple):
    lock: Lock
    notices: list[str]


def solve_conda(indexes: Indexes, request: CondaRequest) -> Solved:
    """Return a lock with the stack's conda packages, or raise `Unsolvable`."""
    stack, supplier = request.stack, request.supplier
    check_specs(stack, request.updates)
    if supplier:
        frameworks, notices = supplier.framework_needs(stack, [*request.held, *request.previous])
    else:
        frameworks, notices = framework_needs(stack), []
    pool = stack_pool(indexes, stack, supplier)
    core = [*frameworks, *variant_needs(stack)]
    implied = [*core, *feature_needs(stack)]
    listed = [Need(spec, spec.text) for spec in stack.dependencies]
    held = tuple(to_record(package, pool.alias(package.channel)) for package in request.held)
    problem = Problem(stack, pool, (*implied, *listed, *map(held_need, request.held)), held)
    records = _solve_for_the_variant(indexes, request, problem, core)
    lock = Lock(
        stack=stack,
        packages=_packages(request, problem, records),
        source=supplier.source if supplier else None,
        channels={channel.name: channel.url for channel in pool.channels},
        implied=tuple(sorted({need.spec for need in implied if need.is_recorded})),
    )
    return Solved(lock, notices)


def check_specs(stack: Stack, updates: Sequence[CondaSpec] = ()) -> None:
    """Raise `BadInput` for a spec that the solver would misread."""
    for spec in (*stack.dependencies, *updates, *(need.spec for need in framework_needs(stack))):
        spec.check()


def _solve_for_the_variant(
    indexes: Indexes, request: CondaRequest, unlimited: Problem, core: list[Need]
) -> Records:
    """Return a solution whose frameworks are CUDA builds in a CUDA variant, and else CPU builds.

    `core` are the needs for the frameworks, Python and CUDA.
    """
    stack, pool, supplier = unlimited.stack, unlimited.pool, request.supplier
    # Limits take time to list, and with no GPU on offer the solver seldom needs them.
    is_plain = stack.cuda == CPU and not supplier
    limited = set() if is_plain else frameworks_in(need.name for need in unlimited.needs)
    updates = [Need(spec, f"--update {spec}", is_constraint=True) for spec in request.updates]
    one_mpi = mpi_limits(stack, pool)
    while True:
        allowed = builds_of_the_right_kind(stack, pool, limited, unlimited.held)
        if supplier:
            allowed = supplier.narrowed(stack, pool, allowed)
        limits = build_limits(stack, pool, allowed)
        problem = unlimited.with_needs(*limits, *one_mpi)
        try:
            records = solve_with_minimal_changes(problem, request.previous, updates)
        except NoSolution as failure:
            if request.quick:
                raise Unsolvable(str(failure)) from None
            alone = problem._replace(needs=(*core, *limits), held=())
            if supplier and not request.held and not alone.has_solution():
                raise supplier.refusal(stack, explain(alone, indexes), str(failure)) from None
            problem = problem.with_needs(*updates)
            causes = [mpi] if (mpi := second_mpi(problem, one_mpi)) else explain(problem, indexes)
            raise Unsolvable.of(causes, details=str(failure)) from None
        wrong = _of_the_wrong_kind(problem, records)
        if not wrong:
            return records
        # A framework that a dependency pulled in had no limit yet, and gets one in another round.
        pulled_in = frameworks_in(record.name.normalized for record in wrong) - limited
        if not pulled_in:
            names = ", ".join(record.file_name for record in wrong)
            raise Unsolvable(f"these are not {describe_kind(stack.cuda)} builds: {names}")
        limited |= pulled_in


def _of_the_wrong_kind(problem: Problem, records: Records) -> Records:
    """Return the frameworks' CPU builds in a CUDA variant, and the other way round."""
    judge = BuildJudge(problem.pool.records)
    settled = {record.name.normalized for record in problem.held}
    needs = {record.name.normalized: list(dependency_names(record)) for record in records}
    return [
        record
        for record in records
        if must_suit_variant(problem.stack, record.name.normalized, needs)
        and record.name.normalized not in settled
        and not judge.fits(record, problem.stack.cuda)
    ]


def _packages(request: CondaRequest, problem: Problem, records: Records) -> tuple[Package, ...]:
    solved = {record.name.normalized: record for record in records}
    solution: dict[str, PackageRecord] = {**virtual_records(problem.stack), **solved}
    applied = applied_dependencies([need.spec for need in problem.required], solution)
    held = {package.name: package for package in request.held}
    return tuple(
        held.get(name) or to_package(record, problem.pool.channel_of(record), solved, applied[name])
        for name, record in sorted(solved.items())
    )


def stack_pool(indexes: Indexes, stack: Stack, supplier: FrameworkSupplier | None = None) -> Pool:
    """Return the records of the supplier, the stack's channels, and those that its specs name."""
    known = indexes.fetcher.channels
    places = {name: stack.places.get(name) for name in stack.channels}
    for spec in stack.dependencies:
        if spec.subdir not in (None, "noarch", stack.target.subdir):
            raise Unsatisfiable(
                f"'{spec}' is for another platform than {stack.target.subdir}",
                place=spec.place,
                hint="leave the platform out, or give the entry a `when: {arch: ...}`",
            )
        if spec.channel and spec.name:
            places.setdefault(spec.channel, spec.place)
    channels = [known.resolve(name, place) for name, place in places.items()]
    if supplier:
        others = [channel for channel in channels if channel.name != supplier.channel.name]
        channels = [supplier.channel, *others]
    names = [known.name_of(c.name) or "" if "://" in c.name else c.name for c in channels]
    if {name.partition("/")[0] for name in names}.issuperset(SOURCES):
        raise BadInput(
            f"{stack.name} would mix OSU's and MIT's builds, which do not fit together",
            hint="name at most one of them under `channels`, and none beside `opence`",
        )
    pool = indexes.pool(channels, stack.target.subdir)
    for channel in channels:
        if channel.serves(pool.subdir) and not (pool.has(channel) or indexes.subdirs_of(channel)):
            raise DownloadFailed(
                f"there is no channel at {urls.masked(channel.url)}: it has no "
                f"repodata.json for {pool.subdir} or noarch",
                place=places.get(channel.name),
                hint="check the URL, or add a mirror to channels.yaml",
            )
    return pool
