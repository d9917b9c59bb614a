"""The framework builds that an Open-CE channel holds, judged by their dependencies.

A build string may name neither Python nor CUDA, and a metapackage may leave both to its `-base`.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from rattler import PackageRecord, RepoDataRecord, Version

from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES, FRAMEWORKS, framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.model.specs import spec_name
from envbuild.model.stack import Stack, VariantChoice
from envbuild.solve.conda.kinds import MOST_STEPS, Kinds, labelled_cuda, says_cpu
from envbuild.solve.conda.pool import Pool
from envbuild.solve.conda.records import admits, parsed
from envbuild.util.versions import agree, minor_version, numbers, series

_PYTHON = ("python", "python_abi")
_CUDA = (*CUDA_VERSION_PACKAGES, "cuda-cudart", "cuda-runtime", "pytorch-cuda")


class Holding(NamedTuple):
    """One version of a framework for one variant. `base` is the package that holds its code."""

    framework: str
    package: str
    base: str | None
    version: str
    choice: VariantChoice


class _Build(NamedTuple):
    framework: str
    record: RepoDataRecord
    base: str | None
    depends: list[str]
    is_cuda: bool


def holdings(pool: Pool, release: str) -> list[Holding]:
    """One channel's, newest first. The table serves only if no build names a version."""
    judge = Kinds(pool.records)
    builds = [build for name in FRAMEWORKS for build in _builds(pool, judge, name)]
    specs = {spec for build in builds for spec in build.depends}
    listed = opence.find(release)
    pythons: Collection[str | None] = _named(specs, _PYTHON) or (
        listed.python if listed else [None]
    )
    cudas = (
        _named(specs, _CUDA)
        or {minor_version(str(r.version)) for n in CUDA_VERSION_PACKAGES for r in pool.records(n)}
        or set(listed.builds if listed else ()) - {CPU}
    )
    found = set()
    for framework, record, base, depends, is_cuda in builds:
        package = record.name.normalized
        cpu_name = FRAMEWORKS[framework].cpu_name
        # Where there is a `pytorch-cpu`, a `pytorch` is never meant for the CPU.
        is_for_cpu = package == cpu_name or not (is_cuda or (cpu_name and pool.records(cpu_name)))
        if is_for_cpu == is_cuda:
            continue
        kinds = [cuda for cuda in cudas if _suits(depends, _CUDA, cuda)] if is_cuda else [CPU]
        found |= {
            Holding(framework, package, base, str(record.version), VariantChoice(python, cuda))
            for python, cuda in product(pythons, kinds)
            if python is None or _suits(depends, _PYTHON, python)
        }
    return sorted(found, key=lambda each: (Version(each.version), str(each)), reverse=True)


def of_release(held: Iterable[Holding], release: str) -> list[Holding]:
    """Pick one release out of a channel that mixes many, by the versions that the table knows."""
    if opence.find(release) is None:
        return list(held)
    picked: list[Holding] = []
    for choice, by_framework in by_variant(held).items():
        found = {name: _recognised(each, release, choice) for name, each in by_framework.items()}
        leading = [name for name in opence.LEADING_FRAMEWORKS if name in found]
        build = opence.build_of(release, choice.cuda)
        expected = [name for name in leading if build is None or name in build.frameworks]
        if all(found[name] for name in expected) and any(found[name] for name in leading):
            picked += filter(None, found.values())
    return picked


def by_variant(held: Iterable[Holding]) -> dict[VariantChoice, dict[str, list[Holding]]]:
    grouped: dict[VariantChoice, dict[str, list[Holding]]] = {}
    for each in held:
        grouped.setdefault(each.choice, {}).setdefault(each.framework, []).append(each)
    return grouped


def offers(held: Iterable[Holding], release: str, stack: Stack) -> list[VariantChoice]:
    """The variants that have the stack's frameworks: CUDA before CPU, and the fullest first."""
    wanted = stack.frameworks
    leading = wanted.keys() & opence.LEADING_FRAMEWORKS or wanted.keys()
    required = {*stack.named_frameworks, *(name for name, version in wanted.items() if version)}
    matching = (
        each
        for each in held
        if not wanted.get(each.framework)
        or admits(f"{each.package} {series(wanted[each.framework])}", each.version)
    )
    counts = {
        choice: len(names.keys() & wanted.keys())
        for choice, names in by_variant(matching).items()
        if required <= names.keys() and (not wanted or leading & names.keys())
    }
    return sorted(counts, key=lambda c: (c.cuda == CPU, -counts[c], opence.preference(release, *c)))


def suits(depends: list[str], python: str | None, cuda: str) -> bool:
    """Whether a build with these dependencies can take the variant's Python and CUDA."""
    return (not python or _suits(depends, _PYTHON, minor_version(python))) and (
        cuda == CPU or _suits(depends, _CUDA, minor_version(cuda))
    )


def _recognised(held: list[Holding], release: str, choice: VariantChoice) -> Holding | None:
    """The release's own version, or else a later patch of it that no other release has."""
    name = held[0].framework
    known = opence.known_versions(release, choice.cuda, name)
    others = [v for other in opence.table() for v in opence.known_versions(other, CPU, name)]
    exact = (each for version in known for each in held if agree(version, each.version))
    patched = (
        each
        for each in held
        for version in known
        if agree(minor_version(version), each.version)
        and not any(agree(other, each.version) for other in others)
        and not any(numbers(version) < numbers(other) < numbers(each.version) for other in others)
        and numbers(version) < numbers(each.version)
    )
    return next(exact, None) or next(patched, None)


def _builds(pool: Pool, judge: Kinds, name: str) -> Iterator[_Build]:
    """Each installable package of a framework, once with each `-base` that it can take."""
    framework = FRAMEWORKS[name]
    for package in filter(None, (name, framework.cpu_name)):
        for record in pool.records(package):
            steps = 0 if package == framework.cpu_name or says_cpu(record) else MOST_STEPS
            own = _stated(record)
            wanted = [parsed(spec) for spec in own if spec_name(spec) == framework.base]
            joined = [
                [*own, *_stated(base)]
                for base in (pool.records(str(framework.base)) if wanted else ())
                if all(spec and spec.matches(base) for spec in wanted)
            ]
            joined = [depends for depends in joined if not _select_differs(depends)]
            for depends in joined or [own]:
                for each in _with_cuda(judge, name, depends, steps):
                    is_cuda = any(judge.brings_cuda(spec, steps) for spec in each)
                    yield _Build(name, record, framework.base if joined else None, each, is_cuda)


def _stated(record: PackageRecord) -> list[str]:
    cuda = labelled_cuda(record)
    return [*record.depends, f"cudatoolkit {series(cuda)}"] if cuda else record.depends


def _select_differs(depends: list[str]) -> bool:
    """`_pytorch_select` is 1.0 in CPU builds and 2.0 in CUDA builds."""
    specs = (spec for spec in depends if spec_name(spec).endswith("_select"))
    stated = {(spec_name(spec), numbers(spec)[0]) for spec in specs if numbers(spec)}
    return len(stated) > len(dict(stated))


def _with_cuda(judge: Kinds, framework: str, depends: list[str], steps: int) -> list[list[str]]:
    """A build that names no CUDA version takes that of a library or framework which it needs.

    Returns its dependencies joined with that package's, once for each build of the package.
    """
    for spec in depends if steps and not _named(depends, _CUDA) else ():
        if framework_of(spec_name(spec)) not in (None, framework) or judge.brings_cuda(spec):
            joined = [
                [*depends, *more]
                for record in judge.matching(spec)
                for more in _with_cuda(judge, framework, _stated(record), steps - 1)
            ]
            joined = [each for each in joined if not _select_differs(each)]
            if any(_named(each, _CUDA) for each in joined):
                return joined
    return [depends]


def _named(specs: Iterable[str], names: Collection[str]) -> set[str]:
    """The minor versions that these packages are pinned to. A bare lower bound pins none."""
    return {
        minor
        for spec in specs
        if spec_name(spec) in names and (wanted := parsed(spec)) and not admits(spec, "999")
        for minor in re.findall(r"(?:^|[|(,])(?:[=>~]=)?(\d+\.\d+)", wanted.version or "")
        if not (spec_name(spec) == "python" and admits(spec, "3.999"))
    }


def _suits(depends: list[str], names: Collection[str], minor: str) -> bool:
    return all(_takes_series(spec, minor) for spec in depends if spec_name(spec) in names)


@lru_cache(maxsize=1 << 12)
def _takes_series(spec: str, minor: str) -> bool:
    stated = [version for version in re.findall(r"\d+(?:\.\d+)+", spec) if agree(minor, version)]
    return any(admits(spec, version) for version in (minor, f"{minor}.999", *stated))
