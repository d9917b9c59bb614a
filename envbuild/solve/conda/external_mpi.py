"""Solving beside the cluster's own MPI, so that the prefix gets no second one."""

from collections.abc import Iterable

from rattler import RepoDataRecord

from envbuild.knowledge.mpi import MPI_PACKAGES, MPICH_COMPATIBLE
from envbuild.model.externals import External, external_mpi
from envbuild.model.stack import Stack
from envbuild.solve.conda.causes import SecondMpi
from envbuild.solve.conda.pool import Pool
from envbuild.solve.conda.problem import Need, NoSolution, Problem
from envbuild.solve.conda.records import dependency_names
from envbuild.util.versions import agree, minor_version, numbers

_EMPTY_BUILD = "external"


def is_real_mpi(name: str, build: str) -> bool:
    """Return whether a package holds an MPI. conda-forge's `external_*` builds are empty."""
    return name in MPI_PACKAGES and not build.startswith(_EMPTY_BUILD)


def mpi_limits(stack: Stack, pool: Pool) -> list[Need]:
    """Allow only the empty build of the external's own kind, unless the recipe wants a real one."""
    site = external_mpi(stack.target.externals)
    if site is None:
        return []
    limits = []
    for name in MPI_PACKAGES:
        versions = _standing_in(site, name, pool.records(name))
        any_of = "|".join(f"=={version}" for version in versions)
        spec = f"{name} {any_of} {_EMPTY_BUILD}*" if versions else f"{name} <0.0a0"
        limit = Need.limit(spec, f"the external '{site.name}' in place of {name}")
        asked = [each.match_spec for each in stack.dependencies if each.name == name]
        empty = filter(limit.spec.match_spec.matches, pool.records(name))
        if not asked or any(all(each.matches(record) for each in asked) for record in empty):
            limits.append(limit)
    return limits


def second_mpi(problem: Problem, limits: Iterable[Need]) -> SecondMpi | None:
    """Return the cause of a failure, if it is only `limits` that rule out a solution."""
    site, lifted = external_mpi(problem.stack.target.externals), set(limits)
    if site is None:
        return None
    try:
        records = problem._replace(needs=tuple(n for n in problem.needs if n not in lifted)).solve()
    except NoSolution:
        return None
    names = {need.name for need in lifted} & {record.name.normalized for record in records}
    needing = [r.name.normalized for r in records if names.intersection(dependency_names(r))]
    kind = " ".join(filter(None, [site.mpi_implementation, site.version]))
    return SecondMpi(
        tuple(sorted(names)), tuple(sorted(needing)), site.name, site.mpi_implementation and kind
    )


def _standing_in(site: External, name: str, records: list[RepoDataRecord]) -> list[str]:
    """Return the empty builds' versions that stand for the site's: its series, or an earlier."""
    kind = site.mpi_implementation
    if name != kind and not (name == "mpich" and kind in MPICH_COMPATIBLE):
        return []
    versions = sorted({str(r.version) for r in records if not is_real_mpi(name, str(r.build))})
    if name != kind or not site.version:
        return versions
    own = minor_version(site.version)
    return [version for version in versions if agree(own, version)] or [
        version
        for version in versions
        if numbers(version)[0] == numbers(own)[0] and numbers(version) < numbers(own)
    ]
