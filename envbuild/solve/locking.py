"""A whole lock: conda, then pip, with every hash filled in and the result proven closed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from envbuild.errors import BadInput, Unsatisfiable, abridge, suggest
from envbuild.knowledge.frameworks import FRAMEWORKS, framework_of
from envbuild.knowledge.gpu_wheels import WHEEL_FRAMEWORKS, plugin_in
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.solve import closure
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.records import to_package
from envbuild.solve.conda.solver import CondaRequest, FrameworkSupplier, Solved, solve_conda


def make_lock(
    indexes: Indexes,
    stack: Stack,
    supplier: FrameworkSupplier | None,
    previous: Lock | None,
    updates: Sequence[CondaSpec],
) -> Solved:
    """Solve a stack. What `previous` holds stays where it can, except the packages in `updates`."""
    conda_updates, pip_updates = _by_manager(updates, previous)
    kept = list(previous.conda.values()) if previous else []
    request = CondaRequest(stack, supplier, kept, conda_updates)
    solved = solve_conda(indexes, request)
    lock = with_all_hashes(indexes, solved.lock)
    if stack.pip:
        from envbuild.solve.pip.locking import add_pip_packages

        lock = with_all_hashes(
            indexes, add_pip_packages(indexes, request, lock, previous, pip_updates)
        )
    elif stack.follows_wheels:
        lock = replace(lock, stack=lock.stack.named_after(None))
    _require_wheel_frameworks(lock)
    if previous is None:
        _by_manager(updates, lock)  # Only now can a name that is not there be told.
    if faults := [*closure.conda_faults(lock, stack), *closure.missing_dependencies(lock)]:
        raise Unsatisfiable(f"the solution is not closed: {abridge(faults, 3)}")
    return solved._replace(lock=lock)


def _require_wheel_frameworks(lock: Lock) -> None:
    """Refuse conda's CPU build of a framework in a variant for ROCm or XPU."""
    wanted = lock.stack.wheel_accelerator
    if wanted is None or lock.stack.is_named_by_wheels:
        return
    versions = {name: package.version for name, package in lock.pip.items()}
    by_module = {framework.module: framework for framework in WHEEL_FRAMEWORKS}
    for name in lock.frameworks:
        framework = by_module.get(FRAMEWORKS[name].module)
        own = [package for package in lock.conda.values() if framework_of(package.name) == name]
        is_served = any(wanted.key in package.build for package in own)
        if framework and not (is_served or plugin_in(framework, versions)):
            raise Unsatisfiable(
                f"conda's {own[0]} is not built for {wanted}, so it cannot serve "
                f"{lock.stack.variant}",
                hint=f"take {framework.module} from `pip`, and limit what brings conda's with "
                "`when: {gpu: [nvidia, none]}`",
            )


def with_all_hashes(indexes: Indexes, lock: Lock) -> Lock:
    """Fill in the hashes that a channel's index lacks."""
    lacking = {
        package.url for package in lock.conda.values() if not (package.sha256 and package.md5)
    }
    if not lacking:
        return lock
    from envbuild.fetch.packages import announce, with_hashes

    unhashed = [package for package in lock.conda.values() if package.url in lacking]
    announce(indexes.fetcher, lock, unhashed, "to hash, as the channel's index lacks a hash")
    packages = (
        with_hashes(indexes.fetcher, lock, p)[0] if p.url in lacking else p for p in lock.packages
    )
    return replace(lock, packages=tuple(packages))


def _by_manager(
    updates: Sequence[CondaSpec], previous: Lock | None
) -> tuple[list[CondaSpec], list[str]]:
    """Split the updates into conda's specs and pip's requirements, by what the lock holds."""
    conda, pip = [], []
    for update in updates:
        name = update.name
        if previous is None or name in previous.conda:
            conda.append(update)
        elif canonical_name(name) in previous.pip:
            pip.append(_pip_requirement(update.text))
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


def with_indexed_details(indexes: Indexes, lock: Lock, doubtful: Collection[Package]) -> Lock:
    """Return the lock with its `doubtful` entries looked up again.

    A conda entry becomes what its channel says of that file, or goes if it has none such. A pip
    entry only loses its hash, which the pip solve takes from the index again.
    """

    def refreshed(package: Package) -> list[Package]:
        if package not in doubtful:
            return [package]
        if package.manager == "pip":
            return [package._replace(sha256=None, md5=None)]
        if package.channel not in lock.channels:
            return []
        channel = indexes.fetcher.channels.resolve(package.channel)
        records = indexes.pool([channel], lock.stack.target.subdir).records(package.name)
        same = [record for record in records if record.file_name == package.filename]
        return [to_package(record, channel, set(lock.conda)) for record in same[:1]]

    return replace(lock, packages=tuple(new for old in lock.packages for new in refreshed(old)))
