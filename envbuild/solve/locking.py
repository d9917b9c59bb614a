"""A whole lock: conda, then pip, with every hash filled in and the result proven closed."""

from collections.abc import Sequence
from dataclasses import replace

from envbuild.errors import BadInput, Unsatisfiable, abridge, suggest
from envbuild.lock.model import Lock, Package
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
    lock, notices = solve_conda(indexes, Request(stack, sources, kept, conda_updates))
    lock = _hashed(indexes, lock)
    if stack.pip:
        from envbuild.solve.pip.python_tools import solve_pip_lowering_python_tools

        lock = _hashed(
            indexes, solve_pip_lowering_python_tools(indexes, lock, previous, pip_updates)
        )
    if previous is None:
        _by_manager(updates, lock)  # Only now can a name that is not there be told.
    if faults := [*closure.conda_faults(lock, stack), *closure.missing_dependencies(lock)]:
        raise Unsatisfiable(f"the solution is not closed: {abridge(faults, 3)}")
    notices += [
        f"{package} will be built at create time: {_why_built(package, lock)}"
        for package in lock.pip.values()
        if package.needs_build
    ]
    return Solved(lock, notices)


def _why_built(package: Package, lock: Lock) -> str:
    from envbuild.solve.pip.request import is_barred_from_wheels

    if package.commit or is_barred_from_wheels(package.name, lock.stack.pip):
        return "the recipe asks for its source"
    target, python = lock.stack.target, lock.conda["python"].version
    return f"it has no wheel for {target.arch}, glibc {target.glibc} and Python {python}"


def _hashed(indexes: Indexes, lock: Lock) -> Lock:
    """Fill in the hashes that a channel's index lacks."""
    lacking = {
        package.url for package in lock.conda.values() if not (package.sha256 and package.md5)
    }
    if not lacking:
        return lock
    from envbuild.solve.pip.files import with_hashes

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
