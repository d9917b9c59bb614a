"""The conda half of a lock: choosing the Open-CE source, solving, and checking the result."""

from collections.abc import Sequence
from typing import NamedTuple

from rattler import PackageRecord, RepoDataRecord

from envbuild.errors import BadInput, DownloadFailed, Unsatisfiable
from envbuild.knowledge.frameworks import framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.lock.model import Lock, Package
from envbuild.model.specs import spec_name, spec_subdir, split_channel
from envbuild.model.stack import Stack
from envbuild.solve.conda import needs as asking
from envbuild.solve.conda.conditions import applied_dependencies
from envbuild.solve.conda.explain.causes import (
    NoFramework,
    NoRelease,
    NotSupplied,
    NoVariant,
    Unsolvable,
    describe_kind,
    headline,
)
from envbuild.solve.conda.explain.failure import explain
from envbuild.solve.conda.external_mpi import mpi_limits, second_mpi
from envbuild.solve.conda.kinds import Kinds
from envbuild.solve.conda.minimal_changes import solve_with_minimal_changes
from envbuild.solve.conda.pool import Indexes, Pool
from envbuild.solve.conda.problem import Need, NoSolution, Problem, virtual_records
from envbuild.solve.conda.records import check_spec, to_package, to_record
from envbuild.solve.conda.suppliers import open_supply, served_subdirs
from envbuild.util import urls
from envbuild.util.versions import agree


class Request(NamedTuple):
    """`sources` are tried in order. `updates` are specs for what must not stay as `previous`.

    The `held` packages are in the solution exactly as they are, even if no channel lists them any
    more. A request that needs another version of one fails with a `Clash` that names both.
    """

    stack: Stack
    sources: Sequence[str] = ()
    previous: Sequence[Package] = ()
    updates: Sequence[str] = ()
    quick: bool = False  # A failure is not explained.
    held: Sequence[Package] = ()


class Solved(NamedTuple):
    lock: Lock
    notices: list[str]


def solve_conda(indexes: Indexes, request: Request) -> Solved:
    stack = request.stack
    check_specs(stack, request.updates)
    if not stack.opence:
        return _solve(indexes, request, None)
    lacks: list[Unsolvable] = []
    for source in request.sources:
        try:
            solved = _solve(indexes, request, source)
        except NotSupplied as lack:
            lacks.append(lack)
            continue
        reasons = [headline(cause) for lack in lacks for cause in lack.causes]
        return solved._replace(notices=[*reasons, *solved.notices])
    refusal = not_supplied(stack, request.sources, lacks)
    raise Unsolvable.of(refusal.causes) if request.quick else refusal


def check_specs(stack: Stack, updates: Sequence[str]) -> None:
    for spec in (*stack.dependencies, *updates, *(n.spec for n in asking.framework_needs(stack))):
        check_spec(spec, stack.places.get(spec))


def not_supplied(stack: Stack, tried: Sequence[str], lacks: Sequence[Unsolvable]) -> Unsolvable:
    untried = [source for source in stack.sources if source not in tried]
    causes = [cause for lack in lacks for cause in lack.causes]
    inner = (each for cause in causes if isinstance(cause, NoVariant) for each in cause.causes)
    hints = [f"try --source {untried[0]}"] if untried else []
    if absent := sorted({each.name for each in inner if isinstance(each, NoFramework)}):
        hints.append(
            f"take {' and '.join(absent)} out of `frameworks`, or do without this variant "
            "and remove its lock if it has one"
        )
    return NotSupplied.of(
        causes, details="\n".join(lack.details for lack in lacks), hint="; ".join(hints)
    )


def lack_at(indexes: Indexes, stack: Stack, source: str, variant: str) -> NoRelease | NoVariant:
    """What to say of a source whose index does not list the variant."""
    supply, release = open_supply(indexes, stack, source), f"{stack.opence}{stack.twin}"
    if not supply.pool.has_platform:
        served = served_subdirs(indexes, supply.channel)
        return NoRelease(source, release, stack.target.subdir, served)
    if supply.is_shared and not supply.held(stack):
        return NoRelease(source, release, stack.target.subdir, ())
    return NoVariant(source, release, variant, tuple(supply.offers(stack)))


def _solve(indexes: Indexes, request: Request, source: str | None) -> Solved:
    stack = request.stack
    frameworks, notices = _framework_needs(indexes, request, source)
    pool = stack_pool(indexes, stack, source)
    base = [*frameworks, *asking.variant_needs(stack)]
    implied = [*base, *asking.feature_needs(stack)]
    needs = [*implied, *(Need(spec, spec) for spec in stack.dependencies)]
    held = tuple(to_record(package, pool.alias(package.channel)) for package in request.held)
    problem = Problem(stack, pool, (*needs, *map(asking.held_need, request.held)), held)
    records = _of_the_right_kind(indexes, request, problem, source, base)
    lock = Lock(
        stack=stack,
        packages=_packages(request, problem, records),
        source=source,
        channels={channel.name: channel.url for channel in pool.channels},
        implied=tuple(sorted({need.spec for need in implied if need.is_recorded})),
    )
    return Solved(lock, notices)


def _framework_needs(
    indexes: Indexes, request: Request, source: str | None
) -> tuple[list[Need], list[str]]:
    stack = request.stack
    if source is None:
        return asking.framework_needs(stack), []
    supply = open_supply(indexes, stack, source)
    needs, left_out = asking.opence_needs(stack, supply, [*request.held, *request.previous])
    held = supply.held(stack) if left_out else []
    has_none = left_out and not any(need.is_recorded for need in needs)
    if not supply.pool.has_platform or (has_none and not (stack.named_frameworks and held)):
        raise NotSupplied.of([lack_at(indexes, stack, source, stack.variant)])
    elsewise = {each.framework for each in held if agree(stack.cuda, each.choice.cuda)}
    kind = describe_kind(stack.cuda)
    lacks = [
        NoFramework(name, supply.channel.name, kind, stack.python if name in elsewise else None)
        for name in left_out
    ]
    if named := tuple(lack for lack in lacks if lack.name in stack.named_frameworks):
        release = f"{stack.opence}{stack.twin}"
        raise NotSupplied.of([NoVariant(source, release, stack.variant, causes=named)])
    return needs, [f"{lack.name} is left out: {lack.reason}" for lack in lacks]


def _of_the_right_kind(
    indexes: Indexes, request: Request, unlimited: Problem, source: str | None, base: list[Need]
) -> list[RepoDataRecord]:
    """A solution whose frameworks are CUDA builds in a CUDA variant, and CPU builds otherwise."""
    stack, pool = unlimited.stack, unlimited.pool
    # Limits take time to list, and with no GPU on offer the solver seldom needs them.
    is_plain = stack.cuda == CPU and not source
    families = set() if is_plain else asking.families_in([need.name for need in unlimited.needs])
    updates = [Need(spec, f"--update {spec}", is_constraint=True) for spec in request.updates]
    one_mpi = mpi_limits(stack, pool)
    judge, settled = Kinds(pool.records), {record.name.normalized for record in unlimited.held}
    while True:
        limits = asking.kind_limits(stack, pool, families, unlimited.held)
        problem = unlimited._replace(needs=(*unlimited.needs, *limits, *one_mpi))
        try:
            records = solve_with_minimal_changes(problem, request.previous, updates)
        except NoSolution as failure:
            if request.quick:
                raise (NotSupplied if source else Unsolvable)(str(failure)) from None
            alone = problem._replace(needs=(*base, *limits), held=())
            if source and not request.held and not alone.has_solution():
                lack = _unsolvable_release(indexes, alone, source)
                raise NotSupplied.of([lack], details=str(failure)) from None
            problem = problem._replace(needs=(*problem.needs, *updates))
            causes = [mpi] if (mpi := second_mpi(problem, one_mpi)) else explain(problem, indexes)
            raise Unsolvable.of(causes, details=str(failure)) from None
        wrong = [
            record
            for record in records
            if framework_of(record.name.normalized)
            and record.name.normalized not in settled
            and not judge.fits(record, stack.cuda)
        ]
        # A framework of the wrong kind that had no limit yet gets one in another round.
        pulled_in = asking.families_in([record.name.normalized for record in wrong]) - families
        if not pulled_in:
            break
        families |= pulled_in
    if wrong:
        names = ", ".join(record.file_name for record in wrong)
        raise Unsolvable(f"these are not {describe_kind(stack.cuda)} builds: {names}")
    return records


def _unsolvable_release(indexes: Indexes, alone: Problem, source: str) -> NoVariant:
    stack = alone.stack
    causes = tuple(explain(alone, indexes))
    return NoVariant(source, f"{stack.opence}{stack.twin}", stack.variant, causes=causes)


def _packages(
    request: Request, problem: Problem, records: list[RepoDataRecord]
) -> tuple[Package, ...]:
    solved = {record.name.normalized: record for record in records}
    solution: dict[str, PackageRecord] = {**virtual_records(problem.stack), **solved}
    roots = [need.spec for need in problem.needs if not need.is_constraint]
    applied = applied_dependencies(roots, solution)
    held = {package.name: package for package in request.held}
    return tuple(
        held.get(name) or to_package(record, problem.pool.channel_of(record), solved, applied[name])
        for name, record in sorted(solved.items())
    )


def stack_pool(indexes: Indexes, stack: Stack, source: str | None) -> Pool:
    known = indexes.fetcher.channels
    places = {name: stack.places.get(name) for name in stack.channels}
    for spec in stack.dependencies:
        if spec_subdir(spec) not in (None, "noarch", stack.target.subdir):
            raise Unsatisfiable(
                f"'{spec}' is for another platform than {stack.target.subdir}",
                place=stack.places.get(spec),
                hint="leave the platform out, or give the entry a `when: {arch: ...}`",
            )
        if (name := split_channel(spec)[0]) and spec_name(spec):
            places.setdefault(name, stack.places.get(spec))
    channels = [known.resolve(name, place) for name, place in places.items()]
    if source:
        first = open_supply(indexes, stack, source).channel
        channels = [first, *(channel for channel in channels if channel.name != first.name)]
    suppliers = {
        (known.name_of(c.name) or "" if "://" in c.name else c.name).partition("/")[0]
        for c in channels
    }
    if suppliers.issuperset(SOURCES):
        raise BadInput(
            f"{stack.name} would mix OSU's and MIT's builds, which do not fit together",
            hint="name at most one of them under `channels`, and none beside `opence`",
        )
    pool = indexes.pool(channels, stack.target.subdir)
    for channel in channels:
        if (
            channel.serves(pool.subdir)
            and not pool.has(channel)
            and not served_subdirs(indexes, channel)
        ):
            raise DownloadFailed(
                f"there is no channel at {urls.masked(channel.url)}: it has no "
                f"repodata.json for {pool.subdir} or noarch",
                place=places.get(channel.name),
                hint="check the URL, or add a mirror to channels.yaml",
            )
    return pool
