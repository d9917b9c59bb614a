"""Proof, with no channel, that a lock's packages meet each other's needs and their stack's."""

from collections.abc import Iterator

from rattler import PackageRecord

from envbuild.knowledge.gpus import CPU
from envbuild.lock.cpu_builds import conda_needs, must_suit_variant
from envbuild.lock.model import Lock, Package
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.solve.conda.causes import describe_kind
from envbuild.solve.conda.cuda_builds import BuildJudge
from envbuild.solve.conda.needs import variant_needs
from envbuild.solve.conda.problem import virtual_records
from envbuild.solve.conda.records import applies, locked_dependencies, to_record


def entry_fault(package: Package) -> str | None:
    """Return what an edit has broken within one entry of a lock, if anything."""
    if not (package.sha256 or package.commit):
        return f"{package.name} has no sha256"
    if package.manager == "conda":
        if not package.filename.lower().startswith(f"{package.name}-{package.version.lower()}-"):
            return f"{package.name} {package.version} has the file {package.filename}"
        own = CondaSpec(f"{package.name} =={package.version}")
        for spec in (own, *locked_dependencies(package)):
            spec.check()
    return None


def conda_faults(lock: Lock, stack: Stack) -> Iterator[str]:
    """Yield each spec, of the stack or of a conda package, that the lock does not meet."""
    records: dict[str, PackageRecord] = {name: to_record(p) for name, p in lock.conda.items()}
    records |= virtual_records(stack)
    # A library's CUDA build, where the solver had a choice, does not make its users CUDA builds.
    judge = BuildJudge(
        lambda name: [records[name]] if name in records and stack.cuda != CPU else []
    )

    def unmet(who: str, spec: CondaSpec, *, is_constraint: bool = False) -> Iterator[str]:
        name, channel = spec.name, spec.channel
        if not applies(spec, records):
            return
        if name not in records:
            if not is_constraint:
                yield f"{who} needs {spec}, which the lock lacks"
        elif not spec.match_spec.matches(records[name]):
            yield (
                f"{who} needs {spec}, and the lock has {name} {records[name].version} "
                f"{records[name].build}"
            )
        elif channel and name in lock.conda and channel != lock.conda[name].channel:
            yield f"{who} needs {spec}, and the lock has it from {lock.conda[name].channel}"

    for asked in (*stack.dependencies, *lock.implied):
        asked.check()
        yield from unmet("the recipe", asked)
    for need in variant_needs(stack):
        yield from unmet("the variant", need.spec, is_constraint=need.is_constraint)
    needs = conda_needs(lock)
    for package in lock.conda.values():
        for spec in locked_dependencies(package):
            yield from unmet(package.name, spec)
        for text in package.constrains:
            limit = CondaSpec.of(CondaSpec.of(text).without_channel)
            yield from unmet(package.name, limit, is_constraint=True)
        is_bound = must_suit_variant(stack, package.name, needs)
        if is_bound and not judge.fits(records[package.name], stack.cuda):
            yield f"{package} is not a {describe_kind(stack.cuda)} build"


def missing_dependencies(lock: Lock) -> Iterator[str]:
    """Yield each dependency of a pip package that the lock lacks."""
    for package in lock.pip.values():
        for name in package.dependencies:
            if name not in lock.pip and lock.provided.get(name, ("",))[0] not in lock.conda:
                yield f"{package.name} needs {name}, which the lock lacks"


def unneeded(lock: Lock, conda_roots: list[str], pip_roots: list[str]) -> list[str]:
    """Return the packages that none of the roots leads to."""
    pending = [lock.conda[name] for name in conda_roots if name in lock.conda]
    pending += [lock.pip[name] for name in pip_roots if name in lock.pip]
    reached = set()
    while pending:
        package = pending.pop()
        if package.url not in reached:
            reached.add(package.url)
            pending += lock.requirements_of(package)
    return [package.name for package in lock.packages if package.url not in reached]
