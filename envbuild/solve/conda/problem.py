"""One value that holds all the inputs of a conda solve, and the call to the solver."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import NamedTuple

from rattler import (
    BuildString,
    ChannelPriority,
    GenericVirtualPackage,
    MatchSpec,
    PackageName,
    RepoDataRecord,
    Version,
)
from rattler.exceptions import SolverError
from rattler.solver import solve

from envbuild.knowledge.gpus import CPU
from envbuild.model.specs import spec_name, split_channel
from envbuild.model.stack import Stack
from envbuild.solve.conda.pool import Pool
from envbuild.solve.conda.records import matcher
from envbuild.util.versions import minor_version, numbers


class Need(NamedTuple):
    """A spec, and the words for it in a message. A limit installs nothing."""

    spec: str
    label: str
    is_constraint: bool = False

    @property
    def name(self) -> str:
        return spec_name(self.spec)


class NoSolution(Exception):
    """The text is the solver's own tree."""


class Problem(NamedTuple):
    stack: Stack
    pool: Pool
    needs: tuple[Need, ...]

    def solve(
        self, *, fixed: Iterable[RepoDataRecord] = (), preferred: Iterable[RepoDataRecord] = ()
    ) -> list[RepoDataRecord]:
        cutoff, pool = self.stack.exclude_newer, self.pool
        solving = partial(
            solve,
            pool.sources,
            [self._aliased(need.spec) for need in self.needs if not need.is_constraint],
            platforms=pool.platforms,
            constraints=[matcher(need.spec) for need in self.needs if need.is_constraint],
            pinned_packages=list(fixed),
            locked_packages=list(preferred),
            virtual_packages=[
                GenericVirtualPackage(PackageName(name), Version(at), BuildString(build))
                for name, (at, build) in virtual_packages(self.stack).items()
            ],
            channel_priority=ChannelPriority.Flexible,
            channel_relations="disabled",
            exclude_newer=datetime.fromisoformat(cutoff) if cutoff else None,
            timestamp_policy="allow-missing",
            add_pip_as_python_dependency=bool(pool.records("pip")),
        )
        try:
            return pool.ask(lambda gateway: solving(gateway=gateway))
        except SolverError as error:
            raise NoSolution(pool.with_names(str(error))) from None

    def has_solution(self) -> bool:
        try:
            self.solve()
        except NoSolution:
            return False
        return True

    def candidates(self, spec: str) -> list[RepoDataRecord]:
        channel, wanted = split_channel(spec)[0], matcher(spec)
        return [
            record
            for record in self.pool.records(spec_name(spec))
            if wanted.matches(record) and channel in (None, self.pool.channel_of(record).name)
        ]

    def _aliased(self, spec: str) -> MatchSpec:
        channel, rest = split_channel(spec)
        return MatchSpec(f"{self.pool.alias(channel)}::{rest}") if channel else matcher(spec)


def virtual_packages(stack: Stack) -> dict[str, tuple[str, str]]:
    """The target as the solver sees it: each name's version and build."""
    target = stack.target
    cpu = (target.cpu or "").replace("-", "_")
    if target.arch == "ppc64le" and cpu.startswith("power"):
        cpu = cpu.removesuffix("le") + "le"
    found = {
        "__unix": ("0", "0"),
        "__linux": ("4.18" if numbers(target.glibc) >= (2, 28) else "3.10", "0"),
        "__glibc": (target.glibc, "0"),
        "__archspec": ("1", cpu or target.arch),
    }
    if stack.cuda != CPU:
        # A driver that reports 11.2 runs any 11.2.x, and later minor versions too.
        newest = max(stack.cuda, target.cuda_driver or "0", key=numbers)
        found["__cuda"] = (f"{minor_version(newest)}.999", "0")
    return found
