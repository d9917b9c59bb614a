"""Telling a CUDA build from a CPU one.

Its own dependencies decide first, then its build string, then what those dependencies need.
Open-CE's DeepSpeed is a CUDA build that long depended on `pytorch` and on no CUDA package.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from rattler import PackageRecord

from envbuild.knowledge.frameworks import framework_of, is_cuda_package
from envbuild.knowledge.gpus import CPU
from envbuild.model.specs import spec_name
from envbuild.solve.conda.records import dependency_names, parsed
from envbuild.util.versions import agree

MOST_STEPS = 6  # How far dependencies are followed. This also ends a cycle.


def says_cpu(record: PackageRecord) -> bool:
    return bool(re.search(r"(?<![a-z0-9])cpu", str(record.build)))


def labelled_cuda(record: PackageRecord) -> str | None:
    """The CUDA version in the build string of a record that depends on no CUDA package."""
    found = re.search(r"(?<![a-z0-9])cuda(\d+\.\d+)", str(record.build))
    return found[1] if found and not _names_cuda(record) else None


class Kinds:
    """Judges builds. `records` gives the builds that a dependency's name can stand for."""

    def __init__(self, records: Callable[[str], Sequence[PackageRecord]]) -> None:
        self._records = records
        self._judged: dict[tuple[str, int], bool] = {}

    def is_cuda(self, record: PackageRecord) -> bool | None:
        """None: it is of the same kind as a framework's package that it needs."""
        if _names_cuda(record) or labelled_cuda(record):
            return True
        if says_cpu(record):
            return False
        if any(framework_of(n) for n in dependency_names(record) if n != record.name.normalized):
            return None
        return any(map(self.brings_cuda, record.depends))

    def fits(self, record: PackageRecord, cuda: str) -> bool:
        """Whether the build may be in a variant with this CUDA version, or with none."""
        return self.is_cuda(record) in (None, cuda != CPU) and agree(labelled_cuda(record), cuda)

    def brings_cuda(self, spec: str, steps: int = MOST_STEPS) -> bool:
        """Whether every way to meet the spec installs a CUDA package."""
        if is_cuda_package(spec_name(spec)):
            return True
        if steps and (spec, steps) not in self._judged:
            verdicts = (
                any(self.brings_cuda(needed, steps - 1) for needed in record.depends)
                for record in self.matching(spec)
            )
            self._judged[spec, steps] = next(verdicts, False) and all(verdicts)
        return self._judged.get((spec, steps), False)

    def matching(self, spec: str) -> Iterator[PackageRecord]:
        wanted = parsed(spec)
        if wanted and not wanted.condition:
            yield from filter(wanted.matches, self._records(spec_name(spec)))


def _names_cuda(record: PackageRecord) -> bool:
    return any(map(is_cuda_package, dependency_names(record)))
