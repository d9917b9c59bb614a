"""Proof, with no channel, that a lock's packages meet each other's needs and their stack's."""

from collections.abc import Iterator

from rattler import PackageRecord

from envbuild.knowledge.frameworks import framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.lock.model import Lock, Package
from envbuild.model.specs import spec_name, split_channel
from envbuild.model.stack import Stack
from envbuild.solve.conda.conditions import applies
from envbuild.solve.conda.explain.causes import describe_kind
from envbuild.solve.conda.kinds import Kinds
from envbuild.solve.conda.needs import variant_needs
from envbuild.solve.conda.problem import virtual_records
from envbuild.solve.conda.records import check_spec, depends_of, matcher, to_record


def entry_fault(package: Package) -> str | None:
    """What an edit by hand can break within one entry."""
    if not (package.sha256 or package.commit):
        return f"{package.name} has no sha256"
    if package.manager == "conda":
        if not package.filename.lower().startswith(f"{package.name}-{package.version.lower()}-"):
            return f"{package.name} {package.version} has the file {package.filename}"
        for spec in (f"{package.name} =={package.version}", *depends_of(package)):
            check_spec(spec, None)
    return None


def conda_faults(lock: Lock, stack: Stack) -> Iterator[str]:
    records: dict[str, PackageRecord] = {name: to_record(p) for name, p in lock.conda.items()}
    records |= virtual_records(stack)
    # A library's CUDA build, where the solver had a choice, does not make its users CUDA builds.
    judge = Kinds(lambda name: [records[name]] if name in records and stack.cuda != CPU else [])

    def unmet(who: str, spec: str, *, is_constraint: bool = False) -> Iterator[str]:
        name, channel = spec_name(spec), split_channel(spec)[0]
        if not applies(spec, records):
            return
        if name not in records:
            if not is_constraint:
                yield f"{who} needs {spec}, which the lock lacks"
        elif not matcher(spec).matches(records[name]):
            yield (
                f"{who} needs {spec}, and the lock has {name} {records[name].version} "
                f"{records[name].build}"
            )
        elif channel and name in lock.conda and channel != lock.conda[name].channel:
            yield f"{who} needs {spec}, and the lock has it from {lock.conda[name].channel}"

    for asked in (*stack.dependencies, *lock.implied):
        check_spec(asked, stack.places.get(asked))
        yield from unmet("the recipe", asked)
    for need in variant_needs(stack):
        yield from unmet("the variant", need.spec, is_constraint=need.is_constraint)
    for package in lock.conda.values():
        for spec in depends_of(package):
            yield from unmet(package.name, spec)
        for spec in package.constrains:
            yield from unmet(package.name, split_channel(spec)[1], is_constraint=True)
        if framework_of(package.name) and not judge.fits(records[package.name], stack.cuda):
            yield f"{package} is not a {describe_kind(stack.cuda)} build"


def missing_dependencies(lock: Lock) -> Iterator[str]:
    for package in lock.pip.values():
        for name in package.dependencies:
            if name not in lock.pip and lock.provided.get(name, ("",))[0] not in lock.conda:
                yield f"{package.name} needs {name}, which the lock lacks"


def unneeded(lock: Lock, conda_roots: list[str], pip_roots: list[str]) -> list[str]:
    pending = [lock.conda[name] for name in conda_roots if name in lock.conda]
    pending += [lock.pip[name] for name in pip_roots if name in lock.pip]
    reached = set()
    while pending:
        package = pending.pop()
        if package.url not in reached:
            reached.add(package.url)
            pending += lock.requirements_of(package)
    return [package.name for package in lock.packages if package.url not in reached]
