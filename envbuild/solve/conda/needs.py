"""What a stack asks of the solver, beyond the specs that its recipe lists."""

import re
from collections.abc import Sequence

from rattler import RepoDataRecord

from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import (
    CUDA_VERSION_PACKAGES,
    FRAMEWORKS,
    framework_of,
)
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.mpi import MPI_PACKAGES
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.lock.model import Package
from envbuild.model.externals import external_mpi
from envbuild.model.specs import spec_name
from envbuild.model.stack import Stack
from envbuild.solve.conda.holdings import suits
from envbuild.solve.conda.kinds import Kinds
from envbuild.solve.conda.pool import Pool
from envbuild.solve.conda.problem import Need
from envbuild.solve.conda.records import dependency_names, matcher
from envbuild.solve.conda.suppliers import Supply
from envbuild.util.versions import agree, series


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


def held_need(package: Package) -> Need:
    spec = f"{package.name} =={package.version} {package.build}"
    return Need(spec, f"{package} (in the base)", is_held=True)


def opence_needs(
    stack: Stack, supply: Supply, locked: Sequence[Package]
) -> tuple[list[Need], list[str]]:
    """The frameworks, tied to the release's channel, and the names of those that it lacks.

    A framework that is `locked` stays, even where the channel has dropped it since.
    """
    channel = supply.channel.name
    held = [
        each
        for each in supply.held(stack)
        if agree(stack.python, each.choice.python) and agree(stack.cuda, each.choice.cuda)
    ]
    earlier = {package.name: package for package in locked if package.channel == channel}
    needs, left_out = [], []
    # A lock of envbuild's first release lists only the frameworks that the release table had.
    for name, stated in (dict.fromkeys(stack.named_frameworks, "") | stack.frameworks).items():
        framework = FRAMEWORKS[name]
        found = next((each for each in held if each.framework == name), None)
        kept = earlier.get(framework.cpu_name or name) or earlier.get(name)
        if not (found or kept or stated):
            left_out.append(name)
            continue
        package = found.package if found else kept.name if kept else name
        version = stated
        if supply.is_shared and not stated:  # Only its version ties a build to the release.
            version = found.version if found else kept.version if kept else ""
        needs.append(_pinned(package, version, channel))
        if found and found.base:
            needs.append(_pinned(found.base, version, channel)._replace(follows=True))
        elif framework.base and version:
            needs.append(_pinned(framework.base, version)._replace(is_constraint=True))
    return needs + (_library_limits(stack, supply.pool) if supply.is_shared else []), left_out


def _pinned(package: str, version: str, channel: str | None = None) -> Need:
    spec = f"{package} {series(version)}".strip()
    return Need(f"{channel}::{spec}" if channel else spec, f"{package} {version}".strip())


def _library_limits(stack: Stack, pool: Pool) -> list[Need]:
    """Hold a mixed channel's libraries to the release's versions, where it has those."""
    build = opence.build_of(stack.opence, stack.cuda)
    return [
        Need(spec, f"{name} {version} (of Open-CE {stack.opence})", is_constraint=True)
        for name, version in (build.libraries.items() if build else ())
        if any(map(matcher(spec := f"{name} {series(version)}").matches, pool.records(name)))
    ]


def kind_limits(
    stack: Stack, pool: Pool, families: set[str], held: Sequence[RepoDataRecord] = ()
) -> list[Need]:
    """Allow only CUDA builds of these frameworks, or only CPU builds."""
    judge, allowed = Kinds(pool.records), {}
    settled = {record.name.normalized for record in held}
    for family in sorted(families):
        for name in filter(None, (family, FRAMEWORKS[family].base)):
            if name not in settled:
                allowed[name] = _of_the_kind(stack, judge, pool.records(name))
    if stack.opence:
        if "horovod" in allowed:
            allowed["horovod"] = _for_the_mpi(stack, pool, allowed["horovod"])
        allowed["openmpi"] = _open_mpis(stack, pool, judge)
    kind = "CPU" if stack.cuda == CPU else "CUDA"
    return [
        Need(_one_of(name, records), f"a {kind} build of {name}", is_constraint=True)
        for name, records in allowed.items()
        if len(records) < len(pool.records(name))
    ]


def _one_of(name: str, records: list[RepoDataRecord]) -> str:
    builds = "|".join(sorted({re.escape(str(record.build)) for record in records}))
    return f'{name}[build="^({builds})$"]' if records else f"{name} <0.0a0"


def _of_the_kind(stack: Stack, judge: Kinds, records: list[RepoDataRecord]) -> list[RepoDataRecord]:
    """Beside a CUDA build of its version, one that needs only another framework is for CPUs."""

    def edition(record: RepoDataRecord) -> tuple[str, str]:
        return str(record.channel), str(record.version)

    def follows_another(record: RepoDataRecord) -> bool:
        family = framework_of(record.name.normalized)
        return judge.is_cuda(record) is None and family not in families_in(dependency_names(record))

    fitting = [record for record in records if judge.fits(record, stack.cuda)]
    for_cuda = {
        edition(record)
        for record in fitting
        if judge.is_cuda(record) and suits(record.depends, stack.python, stack.cuda)
    }
    return [r for r in fitting if not (edition(r) in for_cuda and follows_another(r))]


def _open_mpis(stack: Stack, pool: Pool, judge: Kinds) -> list[RepoDataRecord]:
    """Open-CE builds Open MPI with CUDA and without, and nothing that needs it says which."""
    every = pool.records("openmpi")
    if any(spec_name(spec) == "openmpi" and matcher(spec).build for spec in stack.dependencies):
        return every
    own = [record for record in every if pool.channel_of(record) == pool.channels[0]]
    right = [r for r in own if judge.fits(r, stack.cuda) and suits(r.depends, None, stack.cuda)]
    versions = {str(record.version) for record in right}
    wrong = {r.url for r in own if str(r.version) in versions and not judge.fits(r, stack.cuda)}
    return [record for record in every if record.url not in wrong]


def families_in(names: list[str]) -> set[str]:
    return {family for name in names if (family := framework_of(name))}


def _for_the_mpi(stack: Stack, pool: Pool, horovods: list[RepoDataRecord]) -> list[RepoDataRecord]:
    """Open-CE's `system` Horovod is for the cluster's MPI, and its other builds bring their own."""
    asked = [matcher(spec) for spec in stack.dependencies if spec_name(spec) == "horovod"]
    has_own_mpi = external_mpi(stack.target.externals) is None
    usable = [
        record
        for record in horovods
        if pool.channel_of(record) == pool.channels[0]
        and all(spec.matches(record) for spec in asked)
        and suits(record.depends, stack.python, stack.cuda)
    ]
    if not any(_brings_mpi(record) == has_own_mpi for record in usable):
        return horovods
    return [record for record in horovods if _brings_mpi(record) == has_own_mpi]


def _brings_mpi(record: RepoDataRecord) -> bool:
    return any(name in MPI_PACKAGES for name in dependency_names(record))
