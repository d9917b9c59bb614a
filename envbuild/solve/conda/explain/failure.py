"""Why a solve failed, with the cause first."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from envbuild.errors import EnvbuildError, nearest
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.specs import split_channel
from envbuild.solve.conda.explain.causes import (
    Cause,
    Clash,
    Given,
    Incompatible,
    Missing,
    MissingDependency,
    TooNew,
    Unreadable,
)
from envbuild.solve.conda.explain.clash import find_clash
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.problem import Need, NoSolution, Problem
from envbuild.solve.conda.records import parsed, unreadable_spec

T = TypeVar("T")

_MOST_SPECS = 200


def explain(problem: Problem, indexes: Indexes) -> list[Cause]:
    required = [need for need in problem.needs if not need.is_constraint]
    if absent := [need for need in required if not problem.candidates(need.spec)]:
        return [_missing(problem, need, indexes) for need in absent]
    core = _fewest(problem.needs, lambda rest: not problem._replace(needs=rest).has_solution())
    labels = tuple(dict.fromkeys(need.label for need in core))
    if late := too_new(problem._replace(needs=core)):
        return [late]
    cause = find_clash(problem, core)
    if cause is None:
        return [Incompatible(labels), *_unreadable(problem, core)]
    if isinstance(cause, MissingDependency):
        cause = cause._replace(elsewhere=_elsewhere(problem, cause.demand.specs, indexes))
    roots = {demand.root for demand in (cause if isinstance(cause, Clash) else [cause.demand])}
    others = tuple(label for label in labels if label not in roots)
    return [cause, Given(others)] if others else [cause]


def _unreadable(problem: Problem, core: Sequence[Need]) -> list[Unreadable]:
    """The nearest requirement whose every build is malformed, if there is one."""
    specs = [need.spec for need in core if not need.is_constraint]
    seen = set(specs)
    for spec in islice(specs, _MOST_SPECS):  # The list grows meanwhile.
        records = sorted(problem.candidates(spec), key=lambda record: record.version)
        odd = [unreadable_spec(record) for record in records]
        if records and None not in odd:
            return [
                Unreadable(f"{records[-1].name.normalized} {records[-1].version}", str(odd[-1]))
            ]
        needed = {each for record in records[-1:] for each in record.depends if parsed(each)}
        specs += sorted(needed - seen)
        seen |= needed
    return []


def _missing(problem: Problem, need: Need, indexes: Indexes) -> Missing:
    pool, channel = problem.pool, split_channel(need.spec)[0]
    others = problem.candidates(f"{channel}::{need.name}" if channel else need.name)
    elsewhere = _elsewhere(problem, [need.spec], indexes)
    is_unknown = not elsewhere and not pool.records(need.name)
    return Missing(
        need.label,
        problem.stack.places.get(need.label),
        (channel,) if channel else tuple(each.name for each in pool.channels),
        pool.subdir,
        tuple(map(str, sorted({record.version for record in others}, reverse=True))),
        elsewhere,
        nearest(need.name, pool.names()) if is_unknown else None,
    )


def too_new(problem: Problem) -> TooNew | None:
    """The cause, where a problem that has no solution would have one without its cutoff date."""
    stack, cutoff = problem.stack, problem.cutoff
    if cutoff is None:
        return None
    required = tuple(need for need in problem.needs if not need.is_constraint)
    blamed, in_time = problem.needs, []
    with suppress(NoSolution):  # Staying near what the date allows keeps the exemptions few.
        in_time = problem._replace(needs=required).solve()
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


def _elsewhere(problem: Problem, specs: Sequence[str], indexes: Indexes) -> tuple[str, ...]:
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
