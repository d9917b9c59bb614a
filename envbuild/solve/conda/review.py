"""What an admin should know of a solution, though it is a valid one."""

from collections.abc import Iterator, Sequence

from rattler import RepoDataRecord

from envbuild.errors import abridge
from envbuild.knowledge.frameworks import framework_of
from envbuild.lock.model import Lock, Package
from envbuild.model.externals import external_mpi
from envbuild.model.specs import CondaSpec
from envbuild.solve.conda.causes import Unreadable
from envbuild.solve.conda.explain import too_new
from envbuild.solve.conda.external_mpi import is_real_mpi
from envbuild.solve.conda.pool import Pool
from envbuild.solve.conda.problem import Need, Problem
from envbuild.solve.conda.records import unreadable_spec


def warnings_about(pool: Pool, lock: Lock, updates: Sequence[CondaSpec]) -> Iterator[str]:
    """Yield the warnings for a lock that was just solved from the records in `pool`."""
    problem = Problem(lock.stack, pool, ())
    for name in lock.channels:
        if name.rpartition("/")[2].partition("-")[0] == "current":
            yield f"{name} has served different bytes under one URL: prefer a release's directory"
    site = external_mpi(lock.stack.target.externals)
    for package in lock.conda.values():
        if site and is_real_mpi(package.name, package.build):
            yield f"{package} is a second MPI, beside the external '{site.name}'"
    yield from _foreign_frameworks(lock)
    problem.pool.prefetch(lock.conda)
    if gone := [str(p) for p in lock.conda.values() if not _is_listed(p, problem.pool)]:
        yield (
            f"the lock keeps {abridge(gone)}, which the channel has removed from its index: "
            "`envbuild lock --update NAME` moves on"
        )
    moving = {spec.name for spec in updates}
    later = problem.matching(CondaSpec.of(f"{p.name} >{p.version}") for p in lock.conda.values())
    for name, newer in sorted(later.items()):
        yield from _unreadable(lock, newer)
        if name in moving:
            yield from _held_by_date(problem, [r for r in newer if _would_do(lock, r, updates)])


def _foreign_frameworks(lock: Lock) -> Iterator[str]:
    """Warn of a framework that a dependency pulled in from another channel than the supplier's."""
    own = next(iter(lock.channels), None)
    for package in lock.conda.values():
        is_wanted = lock.source and framework_of(package.name) in lock.stack.frameworks
        if is_wanted and package.channel != own:
            yield f"{package} comes from {package.channel}, and is not Open-CE's"


def _is_listed(package: Package, pool: Pool) -> bool:
    """Return whether a channel still lists the build, in either archive format."""
    records, filename = pool.records(package.name), package.filename
    if any(record.file_name == filename for record in reversed(records)):  # This is quicker.
        return True
    return any(str(r.build) == package.build and str(r.version) == package.version for r in records)


def _unreadable(lock: Lock, newer: list[RepoDataRecord]) -> Iterator[str]:
    for record in sorted(newer, key=lambda record: record.version, reverse=True):
        if (spec := unreadable_spec(record)) is not None and _would_do(lock, record, ()):
            yield from Unreadable(f"{record.name.normalized} {record.version}", spec).lines()
            return


def _held_by_date(problem: Problem, newer: list[RepoDataRecord]) -> Iterator[str]:
    """Warn if `exclude_newer` rules out the newest version of an update, or what that needs."""
    if not (problem.cutoff and newer):
        return
    newest = max(newer, key=lambda record: record.version)
    name = newest.name.normalized
    wanted = problem._replace(
        needs=(Need.of(f"{name} =={newest.version}", f"{name} {newest.version}"),)
    )
    if not wanted.has_solution() and (cause := too_new(wanted)):
        yield "; ".join(line.strip() for line in cause.lines())


def _would_do(lock: Lock, record: RepoDataRecord, updates: Sequence[CondaSpec]) -> bool:
    """Return whether the recipe allows this version."""
    specs = (*lock.requested, *updates)
    name, version = record.name.normalized, str(record.version)
    return all(spec.admits(version) for spec in specs if spec.name == name)
