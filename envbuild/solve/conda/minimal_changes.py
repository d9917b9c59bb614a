"""Solving again so that as little as possible moves."""

from collections.abc import Iterable
from contextlib import suppress

from rattler import RepoDataRecord

from envbuild.lock.model import Package
from envbuild.model.specs import CondaSpec
from envbuild.solve.conda.problem import Need, NoSolution, Problem
from envbuild.solve.conda.records import real_url, to_record


def solve_with_minimal_changes(
    problem: Problem, previous: Iterable[Package], updates: Iterable[Need]
) -> list[RepoDataRecord]:
    """Keep each previous package that can stay. Those in `updates` go as far as they can."""
    updates = tuple(updates)
    problem = problem.with_needs(*updates)
    moving = {need.name for need in updates}
    free = moving | {record.name.normalized for record in problem.held}
    records = _as_records(problem, [package for package in previous if package.name not in free])
    kept = {r.name.normalized: r for r in records if _still_allowed(problem, r)}
    if not kept:
        return problem.solve()
    if moving:
        # Left to itself, the solver would hold the package back to spare its dependencies.
        first = tuple(need._replace(is_constraint=False) for need in updates)
        furthest = problem._replace(needs=first + problem.needs).solve()
        goals = [
            f"{r.name.normalized} =={r.version}" for r in furthest if r.name.normalized in moving
        ]
        problem = problem.with_needs(*map(Need.limit, goals))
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


def _as_records(problem: Problem, packages: list[Package]) -> list[RepoDataRecord]:
    listed = problem.matching(CondaSpec(f"{p.name} =={p.version}") for p in packages)
    return [_as_record(problem, package, listed.get(package.name, [])) for package in packages]


def _as_record(problem: Problem, package: Package, listed: list[RepoDataRecord]) -> RepoDataRecord:
    """Return the lock's own record, so that a patched index moves nothing, with what it lacks."""
    own = to_record(package, problem.pool.alias(package.channel))
    for record in listed:
        channel = problem.pool.channel_of(record)
        is_same_place = channel.name == package.channel or real_url(record, channel) == package.url
        if not is_same_place or record.file_name != package.filename:
            continue
        is_conditional = record.extra_depends or any("[" in spec for spec in record.depends)
        if is_conditional and record.sha256 in (None, own.sha256):
            return record
        own.indexed_timestamp, own.flags = record.indexed_timestamp, record.flags
        own.subdir = record.subdir
        return RepoDataRecord(own, record.file_name, record.url, record.channel)
    return own


def _still_allowed(problem: Problem, record: RepoDataRecord) -> bool:
    channel = problem.channel_name(record)
    return (
        channel is not None
        and not problem.is_too_new(record)
        and all(
            need.spec.channel in (None, channel) and need.spec.match_spec.matches(record)
            for need in problem.needs
            if need.name == record.name.normalized and need.spec.is_unconditional
        )
    )
