"""The framework builds that an Open-CE channel holds, judged by their dependencies.

A build string may name neither Python nor CUDA, and a metapackage may leave both to its `-base`.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from rattler import PackageRecord, RepoDataRecord, Version

from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES, FRAMEWORKS, framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack, VariantChoice
from envbuild.solve.conda.cuda_builds import (
    CUDA_PACKAGES,
    MOST_STEPS,
    PYTHON_PACKAGES,
    BuildJudge,
    allows_series,
    labelled_cuda,
    says_cpu,
)
from envbuild.solve.conda.pool import Pool
from envbuild.solve.conda.records import dependencies_of
from envbuild.util.versions import agree, minor_version, numbers, series


class AvailableBuild(NamedTuple):
    """One version of a framework for one variant. `base` is the package that holds its code."""

    framework: str
    package: str
    base: str | None
    version: str
    choice: VariantChoice


class _Installable(NamedTuple):
    """A framework's record. `depends` includes the dependencies of one `-base` that it can take."""

    framework: str
    record: RepoDataRecord
    base: str | None
    depends: list[CondaSpec]
    is_cuda: bool


def available_builds(pool: Pool, release: str) -> list[AvailableBuild]:
    """Return one channel's builds, newest first."""
    judge = BuildJudge(pool.records)
    installables = [each for name in FRAMEWORKS for each in _installables(pool, judge, name)]
    pythons, cudas = _versions_on_offer(pool, release, installables)
    found = set()
    for framework, record, base, depends, is_cuda in installables:
        package = record.name.normalized
        cpu_name = FRAMEWORKS[framework].cpu_name
        # Where there is a `pytorch-cpu`, a `pytorch` is never meant for the CPU.
        is_for_cpu = package == cpu_name or not (is_cuda or (cpu_name and pool.records(cpu_name)))
        if is_for_cpu == is_cuda:
            continue
        kinds = [c for c in cudas if allows_series(depends, CUDA_PACKAGES, c)] if is_cuda else [CPU]
        for python, cuda in product(pythons, kinds):
            if python is None or allows_series(depends, PYTHON_PACKAGES, python):
                choice = VariantChoice(python, cuda)
                found.add(AvailableBuild(framework, package, base, str(record.version), choice))
    return sorted(found, key=lambda each: (Version(each.version), str(each)), reverse=True)


def _versions_on_offer(
    pool: Pool, release: str, installables: list[_Installable]
) -> tuple[Collection[str | None], Collection[str]]:
    """Return the Python and the CUDA versions. The table serves only if no build names one."""
    specs = {spec for each in installables for spec in each.depends}
    listed = opence.find(release)
    pythons: Collection[str | None] = _pinned_versions(specs, PYTHON_PACKAGES)
    cudas = _pinned_versions(specs, CUDA_PACKAGES)
    if not cudas:
        records = [record for name in CUDA_VERSION_PACKAGES for record in pool.records(name)]
        cudas = {minor_version(str(record.version)) for record in records}
    if listed is None:
        return pythons or [None], cudas
    return pythons or listed.python, cudas or set(listed.builds) - {CPU}


def of_release(builds: Iterable[AvailableBuild], release: str) -> list[AvailableBuild]:
    """Pick one release out of a channel that mixes many, by the versions that the table knows."""
    if opence.find(release) is None:
        return list(builds)
    picked: list[AvailableBuild] = []
    for choice, by_framework in by_variant(builds).items():
        found = {name: _recognised(each, release, choice) for name, each in by_framework.items()}
        leading = [name for name in opence.LEADING_FRAMEWORKS if name in found]
        listed = opence.build_of(release, choice.cuda)
        expected = [name for name in leading if listed is None or name in listed.frameworks]
        if all(found[name] for name in expected) and any(found[name] for name in leading):
            picked += filter(None, found.values())
    return picked


def by_variant(
    builds: Iterable[AvailableBuild],
) -> dict[VariantChoice, dict[str, list[AvailableBuild]]]:
    """Group builds by their variant, and then by their framework."""
    grouped: dict[VariantChoice, dict[str, list[AvailableBuild]]] = {}
    for build in builds:
        grouped.setdefault(build.choice, {}).setdefault(build.framework, []).append(build)
    return grouped


def variants_with_frameworks(
    builds: Iterable[AvailableBuild], release: str, stack: Stack
) -> list[VariantChoice]:
    """Return the variants that have the stack's frameworks: CUDA first, and the fullest first."""
    wanted = stack.frameworks
    leading = wanted.keys() & opence.LEADING_FRAMEWORKS or wanted.keys()
    required = {*stack.named_frameworks, *(name for name, version in wanted.items() if version)}
    matching = []
    for build in builds:
        version = wanted.get(build.framework)
        if not version or CondaSpec.of(f"{build.package} {series(version)}").admits(build.version):
            matching.append(build)
    counts = {}
    for choice, names in by_variant(matching).items():
        if required <= names.keys() and (not wanted or leading & names.keys()):
            counts[choice] = len(names.keys() & wanted.keys())
    return sorted(counts, key=lambda c: (c.cuda == CPU, -counts[c], opence.preference(release, *c)))


def _recognised(
    builds: list[AvailableBuild], release: str, choice: VariantChoice
) -> AvailableBuild | None:
    """Return the release's own version of a framework, or a later patch that no other has."""
    name = builds[0].framework
    known = opence.known_versions(release, choice.cuda, name)
    for version, build in product(known, builds):
        if agree(version, build.version):
            return build
    listed = [v for other in opence.table() for v in opence.known_versions(other, CPU, name)]
    for build, version in product(builds, known):
        own, found = numbers(version), numbers(build.version)
        is_later_patch = agree(minor_version(version), build.version) and own < found
        is_anothers = any(agree(v, build.version) or own < numbers(v) < found for v in listed)
        if is_later_patch and not is_anothers:
            return build
    return None


def _installables(pool: Pool, judge: BuildJudge, name: str) -> Iterator[_Installable]:
    """Yield each record of a framework, once with each `-base` that it can take."""
    framework = FRAMEWORKS[name]
    for package in filter(None, (name, framework.cpu_name)):
        for record in pool.records(package):
            steps = 0 if package == framework.cpu_name or says_cpu(record) else MOST_STEPS
            own = _stated_dependencies(record)
            joined = _with_each_base(pool, own, framework.base)
            for depends in joined or [own]:
                for each in _with_inherited_cuda(judge, name, depends, steps):
                    is_cuda = any(judge.brings_cuda(spec, steps) for spec in each)
                    base = framework.base if joined else None
                    yield _Installable(name, record, base, each, is_cuda)


def _with_each_base(pool: Pool, own: list[CondaSpec], base: str | None) -> list[list[CondaSpec]]:
    """Return a metapackage's dependencies joined with those of each `-base` that suits it."""
    wanted = [spec for spec in own if spec.name == base]
    joined = []
    for record in pool.records(base) if base and wanted else ():
        if all(spec.is_readable and spec.match_spec.matches(record) for spec in wanted):
            joined.append([*own, *_stated_dependencies(record)])
    return [depends for depends in joined if not _mixes_cpu_and_cuda(depends)]


def _stated_dependencies(record: PackageRecord) -> list[CondaSpec]:
    """Return a record's dependencies, with the CUDA version that only its build string names."""
    cuda = labelled_cuda(record)
    labelled = [CondaSpec.of(f"cudatoolkit {series(cuda)}")] if cuda else []
    return dependencies_of(record) + labelled


def _mixes_cpu_and_cuda(depends: list[CondaSpec]) -> bool:
    """Tell by the `_select` packages: `_pytorch_select` is 1.0 for the CPU and 2.0 for CUDA."""
    stated = set()
    for spec in depends:
        if spec.name.endswith("_select") and (version := numbers(spec.text)):
            stated.add((spec.name, version[0]))
    return len(stated) > len(dict(stated))


def _with_inherited_cuda(
    judge: BuildJudge, framework: str, depends: list[CondaSpec], steps: int
) -> list[list[CondaSpec]]:
    """Give a build that names no CUDA version that of a library or framework which it needs.

    Returns its dependencies joined with that package's, once for each build of the package.
    """
    if not steps or _pinned_versions(depends, CUDA_PACKAGES):
        return [depends]
    for spec in depends:
        if framework_of(spec.name) in (None, framework) and not judge.brings_cuda(spec):
            continue
        joined = []
        for record in judge.matching(spec):
            stated = _stated_dependencies(record)
            for more in _with_inherited_cuda(judge, framework, stated, steps - 1):
                if not _mixes_cpu_and_cuda(depends + more):
                    joined.append(depends + more)
        if any(_pinned_versions(each, CUDA_PACKAGES) for each in joined):
            return joined
    return [depends]


def _pinned_versions(specs: Iterable[CondaSpec], names: Collection[str]) -> set[str]:
    """Return the minor versions that these packages are pinned to. A lower bound pins none."""
    versions = set()
    for spec in specs:
        if spec.name not in names or not spec.is_readable:
            continue
        if not (spec.admits("999") or (spec.name == "python" and spec.admits("3.999"))):
            stated = spec.match_spec.version or ""
            versions.update(re.findall(r"(?:^|[|(,])(?:[=>~]=)?(\d+\.\d+)", stated))
    return versions
