"""One source's supply of an Open-CE release: what it has, and what the solver must take of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from rattler import RepoDataRecord

from envbuild.config.channels import Channel
from envbuild.errors import DownloadFailed
from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import FRAMEWORKS
from envbuild.knowledge.mpi import MPI_PACKAGES
from envbuild.lock.model import Package
from envbuild.model.externals import external_mpi
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack, VariantChoice
from envbuild.opence.available_builds import (
    AvailableBuild,
    available_builds,
    of_release,
    variants_with_frameworks,
)
from envbuild.opence.lacks import NoFramework, NoRelease, NoVariant, not_supplied
from envbuild.solve.conda.causes import Cause, Unsolvable, describe_kind
from envbuild.solve.conda.cuda_builds import BuildJudge, suits_variant
from envbuild.solve.conda.pool import Indexes, Pool, Records
from envbuild.solve.conda.problem import Need
from envbuild.solve.conda.records import dependency_names
from envbuild.util.versions import agree, series


def open_supply(indexes: Indexes, stack: Stack, source: str) -> "Supply":
    """Read a source's channel for the stack's release and architecture.

    An outage is an error, since it must not change the supplier.
    """
    known, release = indexes.fetcher.channels, str(stack.opence)
    channel = known.resolve(known.for_release(source, release + stack.twin))
    subdir = stack.target.subdir
    try:
        return Supply(indexes, indexes.pool([channel], subdir), source, release, stack.twin)
    except DownloadFailed as error:
        hints = [error.hint]
        for other in stack.sources:
            if other != source and known.resolve(known.for_release(other, release)).serves(subdir):
                hints.append(f"or take Open-CE from another supplier with --source {other}")
        # A new error, since every variant that needs this channel gets the same one.
        raise DownloadFailed(
            error.message, place=error.place, hint="; ".join(hints), details=error.details
        ) from None


@dataclass(frozen=True)
class Supply:
    """A source's channel for one release or its twin, as the solver's `FrameworkSupplier`."""

    indexes: Indexes
    pool: Pool
    source: str
    release: str
    twin: str

    @property
    def channel(self) -> Channel:
        return self.pool.channels[0]

    @property
    def is_mixed(self) -> bool:
        """Whether the channel holds many releases, as MIT's does."""
        return self.channel.name == self.source

    def builds(self, stack: Stack) -> list[AvailableBuild]:
        """Return the release's builds. A version that the recipe states needs no recognising."""
        every = available_builds(self.pool, self.release) if self.pool.has_platform else []
        if not self.is_mixed:
            return every
        stated = {name for name, version in stack.frameworks.items() if version}
        recognised = [b for b in of_release(every, self.release) if b.framework not in stated]
        return recognised + [build for build in every if build.framework in stated]

    def offers(self, stack: Stack) -> list[VariantChoice]:
        """Return the variants that have the stack's frameworks, best first."""
        return variants_with_frameworks(self.builds(stack), self.release, stack)

    def lack(self, stack: Stack, variant: str) -> NoRelease | NoVariant:
        """Return what to say if the channel does not list the variant."""
        release, subdir = self.release + self.twin, stack.target.subdir
        if not self.pool.has_platform:
            return NoRelease(self.source, release, subdir, self.indexes.subdirs_of(self.channel))
        if self.is_mixed and not self.builds(stack):
            return NoRelease(self.source, release, subdir, ())
        return NoVariant(self.source, release, variant, tuple(self.offers(stack)))

    def refusal(self, stack: Stack, causes: Sequence[Cause], details: str = "") -> Unsolvable:
        """Return the error for a variant that the channel lists, and cannot supply."""
        release = self.release + self.twin
        lack = NoVariant(self.source, release, stack.variant.text, causes=tuple(causes))
        return not_supplied(stack, [self.source], [lack], details)

    def framework_needs(
        self, stack: Stack, locked: Sequence[Package]
    ) -> tuple[list[Need], list[str]]:
        """Return the frameworks, tied to this channel, and a notice for each that it lacks.

        Raises `NotSupplied` if it has none, or lacks one that the recipe names.
        """
        builds = [build for build in self.builds(stack) if agree(stack.cuda, build.choice.cuda)]
        fitting = [build for build in builds if agree(stack.python, build.choice.python)]
        needs, lacks = [], []
        # A lock of envbuild's first release lists only the frameworks that the release table had.
        for name, stated in (dict.fromkeys(stack.named_frameworks, "") | stack.frameworks).items():
            if own := self._needs_of(name, stated, fitting, locked):
                needs += own
            else:
                python = stack.python if any(build.framework == name for build in builds) else None
                lacks.append(
                    NoFramework(name, self.channel.name, describe_kind(stack.cuda), python)
                )
        has_none = lacks and not needs and not (stack.named_frameworks and self.builds(stack))
        if has_none or not self.pool.has_platform:
            raise not_supplied(stack, [self.source], [self.lack(stack, stack.variant.text)])
        if named := [lack for lack in lacks if lack.name in stack.named_frameworks]:
            raise self.refusal(stack, named)
        notices = [f"{lack.name} is left out: {lack.reason}" for lack in lacks]
        return needs + self._library_limits(stack), notices

    def _needs_of(
        self, name: str, stated: str, builds: list[AvailableBuild], locked: Sequence[Package]
    ) -> list[Need]:
        """Return the needs for one framework. One that is `locked` stays, even if it is dropped."""
        framework, channel = FRAMEWORKS[name], self.channel.name
        earlier = {package.name: package for package in locked if package.channel == channel}
        found = next((build for build in builds if build.framework == name), None)
        if found:
            package, version = found.package, found.version
        elif kept := earlier.get(framework.cpu_name or name) or earlier.get(name):
            package, version = kept.name, kept.version
        elif stated:
            package, version = name, stated
        else:
            return []
        # In a mixed channel, only its version ties a build to the release.
        version = stated or (version if self.is_mixed else "")
        needs = [_pin(package, version, channel)]
        if found and found.base:
            needs.append(_pin(found.base, version, channel)._replace(follows=True))
        elif framework.base and version:
            needs.append(_pin(framework.base, version)._replace(is_constraint=True))
        return needs

    def _library_limits(self, stack: Stack) -> list[Need]:
        """Hold a mixed channel's libraries to the release's versions, where it has those."""
        listed = opence.build_of(self.release, stack.cuda)
        limits = []
        for name, version in listed.libraries.items() if listed and self.is_mixed else ():
            label = f"{name} {version} (of Open-CE {self.release})"
            limit = Need.limit(f"{name} {series(version)}", label)
            if any(map(limit.spec.match_spec.matches, self.pool.records(name))):
                limits.append(limit)
        return limits

    def narrowed(self, stack: Stack, pool: Pool, allowed: dict[str, Records]) -> dict[str, Records]:
        """Leave only the Horovod for the stack's MPI, and the Open MPI of the variant's kind."""
        if "horovod" in allowed:
            allowed = allowed | {"horovod": self._horovods(stack, pool, allowed["horovod"])}
        return allowed | {"openmpi": self._open_mpis(stack, pool)}

    def _horovods(self, stack: Stack, pool: Pool, horovods: Records) -> Records:
        """Open-CE's `system` Horovod is for the cluster's MPI. Its other builds bring their own."""
        asked = [spec.match_spec for spec in stack.dependencies if spec.name == "horovod"]
        has_own_mpi = external_mpi(stack.target.externals) is None
        right = [record for record in horovods if _brings_mpi(record) == has_own_mpi]
        for record in right:
            if (
                pool.channel_of(record) == self.channel
                and all(spec.matches(record) for spec in asked)
                and suits_variant(record, stack.python, stack.cuda)
            ):
                return right
        return horovods

    def _open_mpis(self, stack: Stack, pool: Pool) -> Records:
        """Open-CE builds Open MPI with CUDA and without, and nothing that needs it says which."""
        every, judge = pool.records("openmpi"), BuildJudge(pool.records)
        if any(spec.name == "openmpi" and spec.match_spec.build for spec in stack.dependencies):
            return every
        own = [record for record in every if pool.channel_of(record) == self.channel]
        fitting = [record for record in own if judge.fits(record, stack.cuda)]
        versions = {str(r.version) for r in fitting if suits_variant(r, None, stack.cuda)}
        wrong = {r.url for r in own if str(r.version) in versions} - {r.url for r in fitting}
        return [record for record in every if record.url not in wrong]


def _pin(package: str, version: str, channel: str | None = None) -> Need:
    spec = f"{package} {series(version)}".strip()
    return Need(
        CondaSpec(f"{channel}::{spec}" if channel else spec), f"{package} {version}".strip()
    )


def _brings_mpi(record: RepoDataRecord) -> bool:
    return any(name in MPI_PACKAGES for name in dependency_names(record))
