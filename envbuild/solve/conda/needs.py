"""What a stack asks of the solver, beyond the specs that its recipe lists."""

import re
from collections.abc import Iterable, Mapping

from rattler import RepoDataRecord

from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES, FRAMEWORKS, framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.lock.cpu_builds import must_suit_variant
from envbuild.lock.model import Package
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.solve.conda.cuda_builds import BuildJudge, suits_variant
from envbuild.solve.conda.pool import Pool, Records
from envbuild.solve.conda.problem import Need
from envbuild.solve.conda.records import dependency_names
from envbuild.util.versions import series


def variant_needs(stack: Stack) -> list[Need]:
    """Return the needs that hold Python and CUDA to the variant's versions."""
    needs = []
    if stack.python:
        needs.append(Need.of(f"python {series(stack.python)}", f"python {stack.python}"))
    if stack.cuda != CPU:
        for name in CUDA_VERSION_PACKAGES:
            needs.append(Need.limit(f"{name} {series(stack.cuda)}", f"cuda {stack.cuda}"))
    return needs


def feature_needs(stack: Stack) -> list[Need]:
    """Return the packages that `activation` and `pip` call for."""
    needs = [Need.of("libaio", "libaio (activation.libaio)")] if stack.activation.libaio else []
    if stack.pip:
        needs.append(Need.of("python", "python (for pip)"))
    oneapi = stack.activation.oneapi
    if oneapi and oneapi.root == "conda" and not oneapi.optional:
        named = {spec.name for spec in stack.dependencies}
        for component in oneapi.components:
            packages = ONEAPI_COMPONENTS[component].packages
            if not named.intersection(packages):
                needs.append(Need.of(packages[0], f"{packages[0]} (oneAPI's {component})"))
    return needs


def framework_needs(stack: Stack) -> list[Need]:
    """Return the frameworks of a stack that has no supplier."""
    return [Need.of(f"{name} {series(at)}".strip()) for name, at in stack.frameworks.items()]


def held_need(package: Package) -> Need:
    """Return the need that keeps a package of a layer's base exactly as it is."""
    spec = CondaSpec(f"{package.name} =={package.version} {package.build}")
    return Need(spec, f"{package} (in the base)", is_held=True)


def builds_of_the_right_kind(
    stack: Stack, pool: Pool, frameworks: set[str], held: Iterable[RepoDataRecord]
) -> dict[str, Records]:
    """Return each package's CUDA builds in a CUDA variant, and its CPU builds otherwise."""
    judge, allowed = BuildJudge(pool.records), {}
    settled = {record.name.normalized for record in held}
    for framework in sorted(frameworks):
        for name in filter(None, (framework, FRAMEWORKS[framework].base)):
            if name not in settled and must_suit_variant(stack, name, {}):
                allowed[name] = _of_the_right_kind(stack, judge, pool.records(name))
    return allowed


def build_limits(stack: Stack, pool: Pool, allowed: Mapping[str, Records]) -> list[Need]:
    """Return the constraints that rule out every other build of these packages."""
    kind = "CPU" if stack.cuda == CPU else "CUDA"
    limits = []
    for name, records in allowed.items():
        if len(records) < len(pool.records(name)):
            builds = "|".join(sorted({re.escape(str(record.build)) for record in records}))
            spec = f'{name}[build="^({builds})$"]' if records else f"{name} <0.0a0"
            limits.append(Need.limit(spec, f"a {kind} build of {name}"))
    return limits


def frameworks_in(names: Iterable[str]) -> set[str]:
    """Return the frameworks to which these packages belong."""
    return {framework for name in names if (framework := framework_of(name))}


def _of_the_right_kind(stack: Stack, judge: BuildJudge, records: Records) -> Records:
    """Return the builds of one package that fit the variant.

    Beside a CUDA build of its version, one that needs only another framework is for CPUs.
    """

    def edition(record: RepoDataRecord) -> tuple[str, str]:
        return str(record.channel), str(record.version)

    def follows_another(record: RepoDataRecord) -> bool:
        own = framework_of(record.name.normalized)
        return judge.is_cuda(record) is None and own not in frameworks_in(dependency_names(record))

    fitting = [record for record in records if judge.fits(record, stack.cuda)]
    for_cuda = {
        edition(record)
        for record in fitting
        if judge.is_cuda(record) and suits_variant(record, stack.python, stack.cuda)
    }
    return [r for r in fitting if not (edition(r) in for_cuda and follows_another(r))]
