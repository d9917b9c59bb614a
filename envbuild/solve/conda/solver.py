"""The conda half of a lock: choosing the Open-CE source, solving, and checking the result."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuild.config.channels import Channel
from envbuild.errors import BadInput, DownloadFailed, Unsatisfiable
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.lock.model import Lock, Package
from envbuild.model.specs import spec_name, split_channel
from envbuild.model.stack import Stack
from envbuild.solve.conda import needs as asking
from envbuild.solve.conda.explain.failure import explain
from envbuild.solve.conda.minimal_changes import solve_with_minimal_changes
from envbuild.solve.conda.pool import Indexes, Pool
from envbuild.solve.conda.problem import Need, NoSolution, Problem
from envbuild.solve.conda.records import check_spec, dependency_names, to_package


class Request(NamedTuple):
    """`sources` are tried in order. `updates` are specs for what must not stay as `previous`."""

    stack: Stack
    sources: Sequence[str] = ()
    previous: Sequence[Package] = ()
    updates: Sequence[str] = ()
    quick: bool = False  # A failure is not explained.


class Solved(NamedTuple):
    lock: Lock
    notices: list[str]


class _SourceLacks(Unsatisfiable):
    """The release or the variant is not at this source, so the next may be asked."""


def solve_conda(indexes: Indexes, request: Request) -> Solved:
    stack = request.stack
    for spec in (*stack.dependencies, *request.updates):
        check_spec(spec, stack.places.get(spec))
    for need in asking.framework_needs(stack):
        check_spec(need.spec, None)
    if not stack.opence:
        return _solve(indexes, request, None)
    lacks: list[_SourceLacks] = []
    for source in request.sources:
        try:
            solved = _solve(indexes, request, source)
        except _SourceLacks as lack:
            lacks.append(lack)
            continue
        reasons = [lack.message.partition("\n")[0].rstrip(":") for lack in lacks]
        return solved._replace(notices=[*reasons, *solved.notices])
    untried = [source for source in stack.sources if source not in request.sources]
    raise Unsatisfiable(
        "\n".join(lack.message for lack in lacks),
        details="\n".join(lack.details for lack in lacks),
        hint=f"try --source {untried[0]}" if untried else "",
    )


def source_pool(indexes: Indexes, stack: Stack, source: str) -> Pool:
    """The source's channel alone. An outage is an error: it must not change the supplier."""
    known = indexes.fetcher.channels
    channel = known.resolve(known.for_release(source, str(stack.opence)))
    subdir = stack.target.subdir
    try:
        pool = indexes.pool([channel], subdir)
    except DownloadFailed as error:
        ways = [
            f"or take Open-CE from another supplier with --source {other}"
            for other in stack.sources
            if other != source
            and known.resolve(known.for_release(other, str(stack.opence))).serves(subdir)
        ]
        # A new error, since every variant that needs this channel gets the same one.
        raise DownloadFailed(
            error.message,
            place=error.place,
            hint="; ".join([error.hint, *ways]),
            details=error.details,
        ) from None
    if not pool.has_platform:
        raise _SourceLacks(
            f"{source} has no Open-CE {stack.opence} for {subdir}{_other_arches(indexes, channel)}"
        )
    return pool


def _other_arches(indexes: Indexes, channel: Channel) -> str:
    try:
        pools = [indexes.pool([channel], subdir) for subdir in SUBDIRS.values()]
    except DownloadFailed:
        return ""
    served = [pool.subdir for pool in pools if pool.has_platform]
    return f" (it serves {' and '.join(served)})" if served else ""


def _solve(indexes: Indexes, request: Request, source: str | None) -> Solved:
    stack = request.stack
    pool = _pool(indexes, stack, source)
    notices = [
        f"{channel.name} has served different bytes under one URL: prefer a release's directory"
        for channel in pool.channels
        if channel.name.endswith("/current")
    ]
    if source:
        frameworks, left_out = asking.opence_needs(
            stack, pool, is_shared=pool.channels[0].name == source
        )
        if stack.frameworks and not any(not need.is_constraint for need in frameworks):
            raise _SourceLacks(_lack(stack, source) + "\n  " + "\n  ".join(left_out))
        notices += left_out
    else:
        frameworks = asking.framework_needs(stack)
    base = [*frameworks, *asking.variant_needs(stack)]
    implied = [*base, *asking.feature_needs(stack)]
    needs = [*implied, *(Need(spec, spec) for spec in stack.dependencies)]
    # Limits take time to list, and with no GPU on offer the solver seldom needs them.
    is_plain = stack.cuda == CPU and not source
    families = set() if is_plain else asking.families_in([need.name for need in needs])
    updates = [Need(spec, f"--update {spec}", is_constraint=True) for spec in request.updates]
    while True:
        limits = asking.kind_limits(stack, pool, families)
        problem = Problem(stack, pool, (*needs, *limits))
        try:
            records = solve_with_minimal_changes(problem, request.previous, updates)
        except NoSolution as failure:
            if request.quick:
                raise _SourceLacks(str(failure)) from None
            alone = problem._replace(needs=(*base, *limits))
            if source and not alone.has_solution():
                lines = [_lack(stack, source), *(f"  {line}" for line in explain(alone, indexes))]
                raise _SourceLacks("\n".join(lines), details=str(failure)) from None
            lines = explain(problem._replace(needs=(*problem.needs, *updates)), indexes)
            raise Unsatisfiable("\n".join(lines), details=str(failure)) from None
        wrong = [
            r for r in records if _is_wrong_kind(r.name.normalized, dependency_names(r), stack)
        ]
        # A framework of the wrong kind that had no limit yet gets one in another round.
        pulled_in = asking.families_in([record.name.normalized for record in wrong]) - families
        if not pulled_in:
            break
        families |= pulled_in
    if wrong:
        names = ", ".join(record.file_name for record in wrong)
        raise Unsatisfiable(f"these are not {asking.describe_kind(stack.cuda)} builds: {names}")
    solved = {record.name.normalized for record in records}
    packages = [to_package(record, pool.channel_of(record), solved) for record in records]
    lock = Lock(
        stack=stack,
        packages=tuple(sorted(packages, key=lambda package: package.name)),
        source=source,
        channels={channel.name: channel.url for channel in pool.channels},
        implied=tuple(sorted({need.spec for need in implied if not need.is_constraint})),
    )
    return Solved(lock, notices)


def _is_wrong_kind(name: str, dependencies: list[str], stack: Stack) -> bool:
    return bool(asking.families_in([name])) and not asking.is_right_kind(
        name, dependencies, stack.cuda
    )


def _lack(stack: Stack, source: str) -> str:
    return f"{source} cannot supply Open-CE {stack.opence} as {stack.variant}:"


def _pool(indexes: Indexes, stack: Stack, source: str | None) -> Pool:
    known = indexes.fetcher.channels
    places = {name: stack.places.get(name) for name in stack.channels}
    for spec in stack.dependencies:
        if (name := split_channel(spec)[0]) and spec_name(spec):
            places.setdefault(name, stack.places.get(spec))
    channels = [known.resolve(name, place) for name, place in places.items()]
    if source:
        first = source_pool(indexes, stack, source).channels[0]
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
            and not _other_arches(indexes, channel)
        ):
            raise DownloadFailed(
                f"there is no channel at {channel.url}: it has no repodata.json for "
                f"{pool.subdir} or noarch",
                place=places.get(channel.name),
                hint="check the URL, or add a mirror to channels.yaml",
            )
    return pool
