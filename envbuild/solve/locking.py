"""A whole lock: conda, then pip, with every hash filled in and the result proven closed."""

from collections.abc import Sequence
from dataclasses import replace

from envbuild.errors import BadInput, Unsatisfiable, abridge, suggest
from envbuild.lock.model import Lock
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import spec_name
from envbuild.model.stack import Stack
from envbuild.solve import closure
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request, Solved, solve_conda


def make_lock(
    indexes: Indexes,
    stack: Stack,
    sources: Sequence[str],
    previous: Lock | None,
    updates: Sequence[str],
) -> Solved:
    conda_updates, pip_updates = _by_manager(updates, previous)
    kept = list(previous.conda.values()) if previous else []
    request = Request(stack, sources, kept, conda_updates)
    solved = solve_conda(indexes, request)
    lock = with_all_hashes(indexes, solved.lock)
    if stack.pip:
        from envbuild.solve.pip.locking import add_pip_packages

        lock = with_all_hashes(
            indexes, add_pip_packages(indexes, request, lock, previous, pip_updates)
        )
    if previous is None:
        _by_manager(updates, lock)  # Only now can a name that is not there be told.
    if faults := [*closure.conda_faults(lock, stack), *closure.missing_dependencies(lock)]:
        raise Unsatisfiable(f"the solution is not closed: {abridge(faults, 3)}")
    return solved._replace(lock=lock)


def with_all_hashes(indexes: Indexes, lock: Lock) -> Lock:
    """Fill in the hashes that a channel's index lacks."""
    lacking = {
        package.url for package in lock.conda.values() if not (package.sha256 and package.md5)
    }
    if not lacking:
        return lock
    from envbuild.fetch.packages import with_hashes

    packages = (
        with_hashes(indexes.fetcher, lock, p)[0] if p.url in lacking else p for p in lock.packages
    )
    return replace(lock, packages=tuple(packages))


def _by_manager(updates: Sequence[str], previous: Lock | None) -> tuple[list[str], list[str]]:
    conda, pip = [], []
    for update in updates:
        name = spec_name(update)
        if previous is None or name in previous.conda:
            conda.append(update)
        elif canonical_name(name) in previous.pip:
            pip.append(_pip_requirement(update))
        else:
            raise BadInput(
                f"cannot update '{name or update}': the lock has no such package",
                hint=suggest(name, [*previous.conda, *previous.pip]),
            )
    return conda, pip


def _pip_requirement(update: str) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(update))
    except InvalidRequirement:
        raise BadInput(
            f"'{update}' is not a pip requirement", hint="write it like `einops==0.4.1`"
        ) from None
