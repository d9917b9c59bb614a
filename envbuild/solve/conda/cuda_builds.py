"""Telling a CUDA build from a CPU one, and which CUDA and Python versions it can take.

Its own dependencies decide first, then its build string, then what those dependencies need.
Open-CE's DeepSpeed is a CUDA build that long depended on `pytorch` and on no CUDA package.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from rattler import PackageRecord

from envbuild.knowledge.frameworks import (
    CUDA_VERSION_PACKAGES,
    framework_of,
    is_cuda_package,
)
from envbuild.knowledge.gpus import CPU
from envbuild.model.specs import CondaSpec
from envbuild.solve.conda.records import dependencies_of, dependency_names
from envbuild.util.versions import agree, minor_version

MOST_STEPS = 6  # How far dependencies are followed. This also ends a cycle.
# The packages whose version is Python's, and CUDA's.
PYTHON_PACKAGES = ("python", "python_abi")
CUDA_PACKAGES = (*CUDA_VERSION_PACKAGES, "cuda-cudart", "cuda-runtime", "pytorch-cuda")


class BuildJudge:
    """Judges builds. `records` gives the builds that a dependency's name can stand for."""

    def __init__(self, records: Callable[[str], Sequence[PackageRecord]]) -> None:
        self._records = records
        self._judged: dict[tuple[str, int], bool] = {}

    def is_cuda(self, record: PackageRecord) -> bool | None:
        """Return whether it is a CUDA build, or None if that is up to a framework that it needs."""
        if _names_cuda(record) or labelled_cuda(record):
            return True
        if says_cpu(record):
            return False
        if any(_decides_for(record.name.normalized, name) for name in dependency_names(record)):
            return None
        return any(map(self.brings_cuda, dependencies_of(record)))

    def fits(self, record: PackageRecord, cuda: str) -> bool:
        """Return whether the build may be in a variant with this CUDA version, or with none."""
        return self.is_cuda(record) in (None, cuda != CPU) and agree(labelled_cuda(record), cuda)

    def brings_cuda(self, spec: CondaSpec, steps: int = MOST_STEPS) -> bool:
        """Return whether every way to meet the spec installs a CUDA package."""
        if is_cuda_package(spec.name):
            return True
        key = (spec.text, steps)
        if steps and key not in self._judged:
            verdicts = (
                any(self.brings_cuda(needed, steps - 1) for needed in dependencies_of(record))
                for record in self.matching(spec)
            )
            self._judged[key] = next(verdicts, False) and all(verdicts)
        return self._judged.get(key, False)

    def matching(self, spec: CondaSpec) -> Iterator[PackageRecord]:
        """Yield the builds that meet a dependency. A conditional one has none."""
        if spec.is_unconditional:
            yield from filter(spec.match_spec.matches, self._records(spec.name))


def _decides_for(package: str, needed: str) -> bool:
    """Return whether `needed` is a framework whose kind of build is then the package's too.

    TensorFlow needs JAX only for a converter.
    """
    framework = framework_of(needed)
    is_aside = framework == "jax" != framework_of(package)
    return framework is not None and needed != package and not is_aside


def says_cpu(record: PackageRecord) -> bool:
    """Return whether the build string has the word `cpu`."""
    return bool(re.search(r"(?<![a-z0-9])cpu", str(record.build)))


def labelled_cuda(record: PackageRecord) -> str | None:
    """Return the CUDA version in the build string of a record that needs no CUDA package."""
    found = re.search(r"(?<![a-z0-9])cuda(\d+\.\d+)", str(record.build))
    return found[1] if found and not _names_cuda(record) else None


def suits_variant(record: PackageRecord, python: str | None, cuda: str) -> bool:
    """Return whether a build's dependencies allow a variant's Python and CUDA."""
    depends = dependencies_of(record)
    if python and not allows_series(depends, PYTHON_PACKAGES, minor_version(python)):
        return False
    return cuda == CPU or allows_series(depends, CUDA_PACKAGES, minor_version(cuda))


def allows_series(depends: Iterable[CondaSpec], names: Collection[str], minor: str) -> bool:
    """Return whether each dependency on one of `names` admits some version of a minor series."""
    return all(_admits_series(spec, minor) for spec in depends if spec.name in names)


@lru_cache(maxsize=1 << 12)
def _admits_series(spec: CondaSpec, minor: str) -> bool:
    stated = [found for found in re.findall(r"\d+(?:\.\d+)+", spec.text) if agree(minor, found)]
    return any(map(spec.admits, (minor, f"{minor}.999", *stated)))


def _names_cuda(record: PackageRecord) -> bool:
    return any(map(is_cuda_package, dependency_names(record)))
