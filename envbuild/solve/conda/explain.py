"""Finding out why a solve failed: the fewest needs that fail, and what clashes among them."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from rattler import RepoDataRecord

from envbuild.errors import EnvbuildError, nearest
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.specs import CondaSpec
from envbuild.solve.conda.causes import (
    Cause,
    Clash,
    Demand,
    Given,
    Incompatible,
    Missing,
    MissingDependency,
    TargetLacks,
    TooNew,
    Unreadable,
    any_of,
)
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.problem import Need, NoSolution, Problem, virtual_records
from envbuild.solve.conda.records import dependencies_of, unreadable_spec

T = TypeVar("T")

_MOST_SPECS = 200
_MAX_DEPTH = 5
_MAX_DEMANDS = 600


def explain(problem: Problem, indexes: Indexes) -> list[Cause]:
    """Return the causes for a problem that has no solution."""
    if absent := [need for need in problem.required if not problem.candidates(need.spec)]:
        return [_missing(problem, need, indexes) for need in absent]
    core = _fewest(problem.needs, lambda rest: not problem._replace(needs=rest).has_solution())
    labels = tuple(dict.fromkeys(need.label for need in core))
    if late := too_new(problem._replace(needs=core)):
        return [late]
    cause = _find_clash(problem, core)
    if cause is None:
        return [Incompatible(labels), *_unreadable(problem, core)]
    if isinstance(cause, MissingDependency):
        cause = cause._replace(elsewhere=_elsewhere(problem, cause.demand.specs, indexes))
    roots = {demand.root for demand in (cause if isinstance(cause, Clash) else [cause.demand])}
    others = tuple(label for label in labels if label not in roots)
    return [cause, Given(others)] if others else [cause]


def _unreadable(problem: Problem, core: Sequence[Need]) -> list[Unreadable]:
    """Return the nearest requirement whose every build is malformed, if there is one."""
    specs = [need.spec for need in core if not need.is_constraint]
    seen = set(specs)
    for spec in islice(specs, _MOST_SPECS):  # The list grows meanwhile.
        records = sorted(problem.candidates(spec), key=lambda record: record.version)
        odd = [unreadable_spec(record) for record in records]
        if records and None not in odd:
            return [
                Unreadable(f"{records[-1].name.normalized} {records[-1].version}", str(odd[-1]))
            ]
        needed = {each for r in records[-1:] for each in dependencies_of(r) if each.is_readable}
        specs += sorted(needed - seen)
        seen |= needed
    return []


def _missing(problem: Problem, need: Need, indexes: Indexes) -> Missing:
    pool, channel = problem.pool, need.spec.channel
    others = problem.candidates(CondaSpec(f"{channel}::{need.name}" if channel else need.name))
    elsewhere = _elsewhere(problem, [need.spec], indexes)
    is_unknown = not elsewhere and not pool.records(need.name)
    return Missing(
        need.label,
        need.spec.place,
        (channel,) if channel else tuple(each.name for each in pool.channels),
        pool.subdir,
        tuple(map(str, sorted({record.version for record in others}, reverse=True))),
        elsewhere,
        nearest(need.name, pool.names()) if is_unknown else None,
    )


def too_new(problem: Problem) -> TooNew | None:
    """Return the cause, if a problem with no solution would have one without its cutoff date."""
    stack, cutoff = problem.stack, problem.cutoff
    if cutoff is None:
        return None
    blamed, in_time = problem.needs, []
    with suppress(NoSolution):  # Staying near what the date allows keeps the exemptions few.
        in_time = problem._replace(needs=problem.required).solve()
        blamed = tuple(need for need in problem.needs if need.is_constraint)
    labels = tuple(dict.fromkeys(need.label for need in blamed))
    try:
        undated = problem._replace(stack=replace(stack, exclude_newer=None))
        records = undated.solve(preferred=in_time)
    except NoSolution:
        return None

    def suffice(names: tuple[str, ...]) -> bool:
        exempt = replace(stack, exclude_newer_except=stack.exclude_newer_except + names)
        return problem._replace(stack=exempt).has_solution()

    late = sorted(record.name.normalized for record in records if problem.is_too_new(record))
    return TooNew(labels, _fewest(late, suffice), cutoff, stack.exclude_newer_except)


def _elsewhere(problem: Problem, specs: Sequence[CondaSpec], indexes: Indexes) -> tuple[str, ...]:
    """Return the other platforms for which a channel has one of the specs."""
    found = []
    for subdir in SUBDIRS.values():
        with suppress(EnvbuildError):  # This only adds to a message.
            if subdir != problem.pool.subdir:
                other = problem._replace(pool=indexes.pool(problem.pool.channels, subdir))
                found += [subdir] if any(map(other.candidates, specs)) else []
    return tuple(found)


def _fewest(items: Iterable[T], suffice: Callable[[tuple[T, ...]], bool]) -> tuple[T, ...]:
    """Drop items, in halves and then one by one, for as long as the rest suffice."""
    core = tuple(items)
    size = max(len(core) // 2, 1)
    while size:
        start = 0
        while start < len(core):
            rest = core[:start] + core[start + size :]
            if rest and suffice(rest):
                core = rest
            else:
                start += size
        size //= 2
    return core


def _find_clash(
    problem: Problem, needs: Sequence[Need]
) -> Clash | MissingDependency | TargetLacks | None:
    """Follow what each need forces, breadth first, until two demands exclude each other."""
    pending = deque(Demand(n.label, (n.label,), n.name, (n.spec,), n.is_constraint) for n in needs)
    limits = [need for need in needs if need.is_constraint]
    seen: dict[str, list[tuple[Demand, set[str]]]] = {}
    for _ in range(_MAX_DEMANDS):
        if not pending:
            break
        demand = pending.popleft()
        if demand.name.startswith("__"):
            if lack := _against_target(problem, demand):
                return lack
            continue
        earlier = seen.setdefault(demand.name, [])
        if any(other.specs == demand.specs for other, _ in earlier):
            continue
        records = {r.url: r for spec in demand.specs for r in problem.candidates(spec)}
        if not records and not demand.is_constraint:
            return MissingDependency(demand, problem.pool.subdir)
        for other, allowed in earlier:
            if allowed.isdisjoint(records) and not (demand.is_constraint and other.is_constraint):
                return Clash(other, demand)
        earlier.append((demand, set(records)))
        if not demand.is_constraint and len(demand.chain) < _MAX_DEPTH:
            mine = [limit.spec.match_spec for limit in limits if limit.name == demand.name]
            usable = [r for r in records.values() if all(limit.matches(r) for limit in mine)]
            pending += _forced(problem, demand, usable or list(records.values()))
    return None


def _forced(problem: Problem, demand: Demand, records: list[RepoDataRecord]) -> list[Demand]:
    """Return the demands that every one of the records makes."""
    channels = ", ".join(dict.fromkeys(filter(None, map(problem.channel_name, records))))
    chain = (*demand.chain[:-1], demand.chain[-1] + (f" [{channels}]" if channels else ""))
    forced = []
    for is_constraint in (False, True):
        stated = [_by_name(r.constrains if is_constraint else r.depends) for r in records]
        for name in sorted(set(stated[0]).intersection(*stated)):
            specs = tuple(sorted({specs[name] for specs in stated}))
            forced.append(Demand(demand.root, (*chain, any_of(specs)), name, specs, is_constraint))
    return forced


def _against_target(problem: Problem, demand: Demand) -> TargetLacks | None:
    record = virtual_records(problem.stack).get(demand.name)
    is_cpu_variant = problem.stack.cuda == CPU
    if record is None:
        return None if demand.is_constraint else TargetLacks(demand, None, is_cpu_variant)
    if any(spec.match_spec.matches(record) for spec in demand.specs):
        return None
    has = record.build if demand.name == "__archspec" else record.version
    return TargetLacks(demand, str(has).removesuffix(".999"), is_cpu_variant)


def _by_name(texts: list[str]) -> dict[str, CondaSpec]:
    """Return the unconditional specs. Of two for one name, the longer says more."""
    specs = map(CondaSpec.of, sorted(texts, key=len))
    return {spec.name: spec for spec in specs if spec.is_unconditional}
