"""The channels from which an Open-CE release can come."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from envbuild.config.channels import Channel
from envbuild.errors import DownloadFailed
from envbuild.knowledge import opence
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.stack import Stack, VariantChoice
from envbuild.solve.conda.holdings import Holding, holdings, of_release, offers
from envbuild.solve.conda.pool import Indexes, Pool


class Supply(NamedTuple):
    """A source's channel for one release. One that `is_shared` mixes many releases."""

    pool: Pool
    is_shared: bool
    release: str

    @property
    def channel(self) -> Channel:
        return self.pool.channels[0]

    def held(self, stack: Stack) -> list[Holding]:
        """The release's builds. A version that the recipe states needs no recognising."""
        every = holdings(self.pool, self.release) if self.pool.has_platform else []
        if not self.is_shared:
            return every
        stated = {name for name, version in stack.frameworks.items() if version}
        unstated = [
            each for each in of_release(every, self.release) if each.framework not in stated
        ]
        return unstated + [each for each in every if each.framework in stated]

    def offers(self, stack: Stack) -> list[VariantChoice]:
        return offers(self.held(stack), self.release, stack)


def suppliers(indexes: Indexes, stack: Stack, sources: Sequence[str]) -> list[tuple[str, Stack]]:
    """Each source with the stack to ask it for. A twin for the target's CPU comes first."""
    known, release = indexes.fetcher.channels, str(stack.opence)
    twin = opence.twin_for(release, stack.target.cpu) if stack.target.arch == "ppc64le" else ""
    return [
        (source, replace(stack, twin=suffix))
        for source in sources
        for suffix in dict.fromkeys([twin, ""])
        if not suffix or known.for_release(source, release) != source
    ]


def open_supply(indexes: Indexes, stack: Stack, source: str) -> Supply:
    """An outage is an error: it must not change the supplier."""
    known, release = indexes.fetcher.channels, str(stack.opence)
    channel = known.resolve(known.for_release(source, release + stack.twin))
    subdir = stack.target.subdir
    try:
        return Supply(indexes.pool([channel], subdir), channel.name == source, release)
    except DownloadFailed as error:
        ways = [
            f"or take Open-CE from another supplier with --source {other}"
            for other in stack.sources
            if other != source and known.resolve(known.for_release(other, release)).serves(subdir)
        ]
        # A new error, since every variant that needs this channel gets the same one.
        raise DownloadFailed(
            error.message,
            place=error.place,
            hint="; ".join([error.hint, *ways]),
            details=error.details,
        ) from None


def served_subdirs(indexes: Indexes, channel: Channel) -> tuple[str, ...]:
    """This only adds to a message, so an outage gives none."""
    try:
        pools = [indexes.pool([channel], subdir) for subdir in SUBDIRS.values()]
    except DownloadFailed:
        return ()
    return tuple(pool.subdir for pool in pools if pool.has_platform)
