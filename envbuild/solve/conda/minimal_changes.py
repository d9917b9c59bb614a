"""Solving again so that as little as possible moves."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from rattler import RepoDataRecord

from envbuild.lock.model import Package
from envbuild.model.specs import split_channel
from envbuild.solve.conda.problem import Need, NoSolution, Problem
from envbuild.solve.conda.records import matcher, to_record


def solve_with_minimal_changes(
    problem: Problem, previous: Iterable[Package], updates: Iterable[Need]
) -> list[RepoDataRecord]:
    """Keep each previous package that can stay. Those in `updates` go as far as they can."""
    updates = tuple(updates)
    problem = problem._replace(needs=problem.needs + updates)
    moving = {need.name for need in updates}
    records = (
        (p, to_record(p, problem.pool.alias(p.channel))) for p in previous if p.name not in moving
    )
    kept = {p.name: record for p, record in records if _still_allowed(problem, p, record)}
    if not kept:
        return problem.solve()
    if moving:
        # Left to itself, the solver would hold the package back to spare its dependencies.
        first = tuple(need._replace(is_constraint=False) for need in updates)
        furthest = problem._replace(needs=first + problem.needs).solve()
        goals = [
            f"{r.name.normalized} =={r.version}" for r in furthest if r.name.normalized in moving
        ]
        problem = problem._replace(needs=problem.needs + tuple(Need(g, g, True) for g in goals))
    with suppress(NoSolution):
        return problem.solve(fixed=kept.values())
    solution = problem.solve(preferred=kept.values())
    for name in sorted(_moved(kept, solution)):
        moved = _moved(kept, solution)
        if name in moved:
            fixed = [
                record for other, record in kept.items() if other == name or other not in moved
            ]
            with suppress(NoSolution):
                solution = problem.solve(fixed=fixed, preferred=[kept[n] for n in moved - {name}])
    return solution


def _moved(kept: dict[str, RepoDataRecord], solution: list[RepoDataRecord]) -> set[str]:
    names = ((record.name.normalized, record.url) for record in solution)
    return {name for name, url in names if name in kept and kept[name].url != url}


def _still_allowed(problem: Problem, package: Package, record: RepoDataRecord) -> bool:
    cutoff = problem.stack.exclude_newer
    if cutoff and (package.timestamp or 0) > datetime.fromisoformat(cutoff).timestamp() * 1000:
        return False
    return any(channel.name == package.channel for channel in problem.pool.channels) and all(
        split_channel(need.spec)[0] in (None, package.channel)
        and matcher(need.spec).matches(record)
        for need in problem.needs
        if need.name == package.name
    )
