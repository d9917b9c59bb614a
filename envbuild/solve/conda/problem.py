"""One value that holds all the inputs of a conda solve, and the call to the solver."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from rattler import (
    BuildString,
    ChannelPriority,
    GenericVirtualPackage,
    MatchSpec,
    PackageName,
    PackageRecord,
    RepoDataRecord,
    Version,
)
from rattler.exceptions import SolverError
from rattler.solver import solve

from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import archspec_name
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.solve.conda.pool import Pool, needed_names
from envbuild.util.rattler_async import run_coroutine
from envbuild.util.versions import minor_version, numbers

_UNDATED = "#undated"


class Need(NamedTuple):
    """A spec, and the words for it in a message. A constraint installs nothing.

    A need that `follows` from another is not recorded in the lock.
    """

    spec: CondaSpec
    label: str
    is_constraint: bool = False
    follows: bool = False
    is_held: bool = False

    @classmethod
    def of(cls, spec: str, label: str = "") -> "Need":
        """Return the need for a package."""
        return cls(CondaSpec(spec), label or spec)

    @classmethod
    def limit(cls, spec: str, label: str = "") -> "Need":
        """Return a constraint, which holds only if something else needs the package."""
        return cls(CondaSpec(spec), label or spec, is_constraint=True)

    @property
    def is_recorded(self) -> bool:
        return not self.is_constraint and not self.follows

    @property
    def name(self) -> str:
        return self.spec.name


class NoSolution(Exception):
    """The needs cannot all be met. The text is the solver's own tree."""


class Problem(NamedTuple):
    """A stack's needs, and the records to meet them from.

    A need that `is_held` is met by its record among `held`, and by no other.
    """

    stack: Stack
    pool: Pool
    needs: tuple[Need, ...]
    held: tuple[RepoDataRecord, ...] = ()

    @property
    def required(self) -> tuple[Need, ...]:
        """The needs that install a package."""
        return tuple(need for need in self.needs if not need.is_constraint)

    def with_needs(self, *more: Need) -> "Problem":
        return self._replace(needs=self.needs + more)

    @property
    def cutoff(self) -> datetime | None:
        moment = self.stack.exclude_newer
        return datetime.fromisoformat(moment) if moment else None

    def is_too_new(self, record: RepoDataRecord) -> bool:
        """Return whether `exclude_newer` rules a record out, by when it was indexed (CEP 47)."""
        cutoff, moment = self.cutoff, record.indexed_timestamp or record.timestamp
        is_exempt = record.name.normalized in self.stack.exclude_newer_except
        return bool(cutoff and moment and moment > cutoff and not is_exempt)

    def solve(
        self, *, fixed: Iterable[RepoDataRecord] = (), preferred: Iterable[RepoDataRecord] = ()
    ) -> list[RepoDataRecord]:
        """Return a solution that keeps the `fixed` records, and what it can of the `preferred`."""
        pool, held = self.pool, {record.name.normalized for record in self.held}
        wanted = {need.name for need in self.needs if need.is_held}
        pinned = [record for record in fixed if record.name.normalized not in held]
        pinned += [record for record in self.held if record.name.normalized in wanted]
        liked = [record for record in preferred if record.name.normalized not in held]
        exempt = self._exempt_records()
        # The solver has one cutoff for all packages, so the exempt ones come without their dates.
        dated = {r.url + _UNDATED: r for r in (*exempt, *pinned, *liked) if self._is_exempt_late(r)}

        def shown(records: list[RepoDataRecord]) -> list[RepoDataRecord]:
            return [_undated(r) if r.url + _UNDATED in dated else r for r in records]

        specs = [need.spec for need in self.required]
        candidates = pool.candidates(specs, needed_names([*pinned, *liked]))
        named = {spec.name for spec in specs if spec.is_unconditional}
        unnamed = [name for name in candidates.ranked if name not in named]
        solving = solve(
            candidates.sources,
            [*map(self._aliased, specs), *map(_only_fetched, unnamed)],
            pool.gateway,
            platforms=pool.platforms,
            constraints=[need.spec.match_spec for need in self.needs if need.is_constraint],
            pinned_packages=shown(pinned),
            locked_packages=shown(liked),
            additional_packages=[
                *candidates.records,
                *shown([r for r in exempt if dated[r.url + _UNDATED] is r]),
            ],
            virtual_packages=[
                GenericVirtualPackage(PackageName(name), Version(at), BuildString(build))
                for name, (at, build) in virtual_packages(self.stack).items()
            ],
            channel_priority=ChannelPriority.Flexible,
            channel_relations="disabled",
            exclude_newer=self.cutoff,
            timestamp_policy="allow-missing",
            add_pip_as_python_dependency=bool(pool.records("pip")),
        )
        try:
            solution = run_coroutine(solving, writes=False)
        except SolverError as error:
            raise NoSolution(pool.with_names(str(error))) from None
        return [dated.get(record.url, record) for record in solution]

    def has_solution(self) -> bool:
        try:
            self.solve()
        except NoSolution:
            return False
        return True

    def candidates(self, spec: CondaSpec) -> list[RepoDataRecord]:
        """Return the records that meet a spec, the held ones included."""
        name, channel, wanted = spec.name, spec.channel, spec.match_spec
        held = [record for record in self.held if record.name.normalized == name]
        return [
            record
            for record in (*held, *self.pool.records(name))
            if wanted.matches(record) and (not channel or channel == self.channel_name(record))
        ]

    def channel_name(self, record: RepoDataRecord) -> str | None:
        """Return a record's channel, or None for a held one whose channel the stack has lost."""
        try:
            return self.pool.channel_of(record).name
        except KeyError:
            return None

    def matching(self, specs: Iterable[CondaSpec]) -> dict[str, list[RepoDataRecord]]:
        """Return the records of many specs, by name."""
        wanted = {spec.name: spec for spec in specs}
        self.pool.prefetch(wanted)
        return {name: self.pool.matching(spec) for name, spec in wanted.items()}

    def _exempt_records(self) -> list[RepoDataRecord]:
        names = self.stack.exclude_newer_except if self.cutoff else ()
        return [r for name in names for r in self.pool.records(name) if self._is_exempt_late(r)]

    def _is_exempt_late(self, record: RepoDataRecord) -> bool:
        if not self.cutoff or record.name.normalized not in self.stack.exclude_newer_except:
            return False
        return (record.indexed_timestamp or record.timestamp or self.cutoff) > self.cutoff

    def _aliased(self, spec: CondaSpec) -> MatchSpec:
        if spec.channel:
            return MatchSpec(f"{self.pool.alias(spec.channel)}::{spec.for_rattler}")
        return spec.match_spec


def _only_fetched(name: str) -> MatchSpec:
    """Return a spec that makes the solver fetch a name's records, and install none."""
    return CondaSpec.of(f'{name}[when="__envbuild_never"]').match_spec


def _undated(record: RepoDataRecord) -> RepoDataRecord:
    copy = RepoDataRecord(record, record.file_name, record.url + _UNDATED, record.channel)
    copy.timestamp = copy.indexed_timestamp = None
    return copy


def virtual_records(stack: Stack) -> dict[str, PackageRecord]:
    """Return the target's virtual packages as records, by name."""
    return {
        name: PackageRecord(name, version, BuildString(build), 0, "noarch")
        for name, (version, build) in virtual_packages(stack).items()
    }


def virtual_packages(stack: Stack) -> dict[str, tuple[str, str]]:
    """Return the target as the solver sees it: each virtual package's version and build."""
    target = stack.target
    found = {
        "__unix": ("0", "0"),
        "__linux": ("4.18" if numbers(target.glibc) >= (2, 28) else "3.10", "0"),
        "__glibc": (target.glibc, "0"),
        "__archspec": ("1", archspec_name(target.arch, target.cpu)),
    }
    if stack.cuda != CPU:
        # A driver that reports 11.2 runs any 11.2.x, and later minor versions too.
        newest = max(stack.cuda, target.cuda_driver or "0", key=numbers)
        found["__cuda"] = (f"{minor_version(newest)}.999", "0")
        if target.gpus:  # A package must run on the oldest of them (CEP 46).
            found["__cuda_arch"] = (min(target.gpus, key=numbers), "0")
    return found
