"""What a stack asks of the solver, beyond the specs that its recipe lists."""

import re

from rattler import RepoDataRecord

from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import (
    CUDA_VERSION_PACKAGES,
    FRAMEWORKS,
    framework_of,
    is_cuda_build,
)
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.mpi import MPI_PACKAGES
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.model.specs import series, spec_name
from envbuild.model.stack import Stack
from envbuild.solve.conda.pool import Pool
from envbuild.solve.conda.problem import Need
from envbuild.solve.conda.records import dependency_names, matcher


def describe_kind(cuda: str) -> str:
    return "CPU" if cuda == CPU else f"CUDA {cuda}"


def variant_needs(stack: Stack) -> list[Need]:
    needs = []
    if stack.python:
        needs.append(Need(f"python {series(stack.python)}", f"python {stack.python}"))
    if stack.cuda != CPU:
        needs += [
            Need(f"{name} {series(stack.cuda)}", f"cuda {stack.cuda}", is_constraint=True)
            for name in CUDA_VERSION_PACKAGES
        ]
    return needs


def feature_needs(stack: Stack) -> list[Need]:
    """The packages that `activation` and `pip` call for."""
    needs = [Need("libaio", "libaio (activation.libaio)")] if stack.activation.libaio else []
    if stack.pip:
        needs.append(Need("python", "python (for pip)"))
    oneapi = stack.activation.oneapi
    if oneapi and oneapi.root == "conda" and not oneapi.optional:
        named = {spec_name(spec) for spec in stack.dependencies}
        for component in oneapi.components:
            packages = ONEAPI_COMPONENTS[component].packages
            if not named.intersection(packages):
                needs.append(Need(packages[0], f"{packages[0]} (oneAPI's {component})"))
    return needs


def framework_needs(stack: Stack) -> list[Need]:
    """The frameworks of a stack that is not Open-CE."""
    specs = (f"{name} {series(version)}".strip() for name, version in stack.frameworks.items())
    return [Need(spec, spec) for spec in specs]


def opence_needs(stack: Stack, pool: Pool, *, is_shared: bool) -> tuple[list[Need], list[str]]:
    """The frameworks, tied to the pool's first channel, and notices on those left out.

    A shared channel holds many releases, so every version that the table knows is pinned.
    """
    source = pool.channels[0].name
    build = opence.build_of(stack.opence, stack.cuda)
    needs, notices = [], []
    for name, version in stack.frameworks.items():
        framework = FRAMEWORKS[name]
        package = name
        if stack.cuda == CPU and framework.cpu_name and _offered(pool, framework.cpu_name, stack):
            package = framework.cpu_name
        if not version:
            offered = [record.version for record in _offered(pool, package, stack)]
            if not offered:
                notices.append(
                    f"{name} is left out: {source} has no {describe_kind(stack.cuda)} build of it"
                )
                continue
            hinted = build.frameworks.get(name) if build else None
            version = hinted if hinted and hinted in map(str, offered) else str(max(offered))
        condition = series(version)
        needs.append(Need(f"{source}::{package} {condition}", f"{package} {version}"))
        if framework.base:
            label = f"{framework.base} {version}"
            needs.append(Need(f"{framework.base} {condition}", label, is_constraint=True))
    for name, version in build.libraries.items() if build and is_shared else ():
        label = f"{name} {version} (of Open-CE {stack.opence})"
        needs.append(Need(f"{name} {series(version)}", label, is_constraint=True))
    return needs, notices


def offered_cudas(pool: Pool) -> list[str]:
    """The CUDA versions that a release's channel has frameworks for, the fullest first."""
    frameworks: dict[str, set[str]] = {}
    for name, framework in FRAMEWORKS.items():
        for package in filter(None, (name, framework.base, framework.cpu_name)):
            for record in pool.records(package):
                for spec in record.depends:
                    if found := re.match(r"(?:cudatoolkit|cuda-version)\D+(\d+\.\d+)", spec):
                        frameworks.setdefault(found[1], set()).add(name)
                if is_cuda_build(package, dependency_names(record)) is False:
                    frameworks.setdefault(CPU, set()).add(name)
    return sorted(frameworks, key=lambda cuda: (cuda == CPU, -len(frameworks[cuda]), cuda))


def is_right_kind(name: str, dependencies: list[str], cuda: str) -> bool:
    return is_cuda_build(name, dependencies) in (None, cuda != CPU)


def kind_limits(stack: Stack, pool: Pool, families: set[str]) -> list[Need]:
    """Allow only CUDA builds of these frameworks, or only CPU builds."""
    limits = []
    for family in sorted(families):
        for name in filter(None, (family, FRAMEWORKS[family].base)):
            records = pool.records(name)
            allowed = [r for r in records if is_right_kind(name, dependency_names(r), stack.cuda)]
            if (
                name == "horovod"
                and stack.opence
                and name not in map(spec_name, stack.dependencies)
            ):
                # Open-CE's `system` build needs an MPI from outside the lock.
                allowed = [r for r in allowed if _brings_mpi(r)] or allowed
            if len(allowed) < len(records):
                builds = "|".join(sorted({re.escape(str(record.build)) for record in allowed}))
                spec = f'{name}[build="^({builds})$"]' if allowed else f"{name} <0.0a0"
                kind = "CPU" if stack.cuda == CPU else "CUDA"
                limits.append(Need(spec, f"a {kind} build of {name}", is_constraint=True))
    return limits


def families_in(names: list[str]) -> set[str]:
    return {family for name in names if (family := framework_of(name))}


def _brings_mpi(record: RepoDataRecord) -> bool:
    return any(name in MPI_PACKAGES for name in dependency_names(record))


def _offered(pool: Pool, name: str, stack: Stack) -> list[RepoDataRecord]:
    """The source's builds of a package that suit the stack's CUDA version."""

    def suits(record: RepoDataRecord) -> bool:
        stated = [
            matcher(s).version or ""
            for s in record.depends
            if spec_name(s) in CUDA_VERSION_PACKAGES
        ]
        pins = [pin for text in stated for pin in re.findall(r"^(?:==|>=)?(\d+\.\d+)", text)]
        same_cuda = not pins or stack.cuda in pins
        return same_cuda and is_right_kind(name, dependency_names(record), stack.cuda)

    return [r for r in pool.records(name) if pool.channel_of(r) == pool.channels[0] and suits(r)]
