"""The records that a solve may draw on.

py-rattler's solver is handed records, and knows each channel by an alias, so it never meets a
secret, a mirror or the network. The solves of one command share the records that were parsed.
"""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import rattler

from envbuild.config.channels import Channel
from envbuild.errors import DownloadFailed
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.index import ChannelIndex, IndexOpener
from envbuild.fetch.index_files import channel_alias
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.specs import CondaSpec
from envbuild.util.rattler_async import plain_client

Records = list[rattler.RepoDataRecord]
# A channel, and one of its directories, such as `noarch`.
_Subdir = tuple[Channel, str]
_PARALLEL_INDEXES = 16


def needed_names(records: Iterable[rattler.RepoDataRecord]) -> set[str]:
    """Return the names on which the records, or their extras, depend."""
    specs: set[str] = set()
    for record in records:
        specs.update(record.depends, *record.extra_depends.values())
    return set(map(CondaSpec.name_in, specs))


class _Matches(NamedTuple):
    """Some records of one name, and the names that they need."""

    records: Records
    needs: set[str]


class Indexes:
    """The channels' indexes for a whole command. Each is fetched once, and several side by side."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher
        self.workers = ThreadPoolExecutor(_PARALLEL_INDEXES)
        self._opener = IndexOpener(fetcher)
        self._lock = threading.Lock()
        self._opened: dict[_Subdir, Future[ChannelIndex | None]] = {}
        self._matches: dict[tuple[ChannelIndex, str, tuple[CondaSpec, ...]], _Matches] = {}
        # The solver insists on a Gateway. This one downloads nothing, so it makes no cache.
        unused = Path(tempfile.gettempdir(), "envbuild-unused")
        self.gateway = rattler.Gateway(cache_dir=unused, client=plain_client())

    def close(self) -> None:
        self.workers.shutdown(wait=False, cancel_futures=True)
        self._opener.close()

    def pool(self, channels: Sequence[Channel], subdir: str) -> "Pool":
        """Return the records of the channels for one platform, `noarch` included."""
        wanted = [
            (c, folder) for c in channels for folder in (subdir, "noarch") if c.serves(folder)
        ]
        with self._lock:
            for key in wanted:
                if key not in self._opened:
                    self._opened[key] = self.workers.submit(self._opener.open, *key)
        present = {key: index for key in wanted if (index := self._opened[key].result())}
        return Pool(self, list(channels), subdir, present)

    def subdirs_of(self, channel: Channel) -> tuple[str, ...]:
        """Return the platforms that a channel has, for a message. An outage gives none."""
        try:
            pools = [self.pool([channel], subdir) for subdir in SUBDIRS.values()]
        except DownloadFailed:
            return ()
        return tuple(pool.subdir for pool in pools if pool.has_platform)

    def matches(self, index: ChannelIndex, name: str, specs: tuple[CondaSpec, ...]) -> _Matches:
        """Return the records of a name that meet any of the specs, or all if there is none."""
        key = (index, name, specs)
        if key not in self._matches:
            records = index.records(name)
            if specs and all(spec.text != name for spec in specs):
                verdicts = zip(*(map(s.match_spec.matches, records) for s in specs), strict=True)
                records = list(compress(records, map(any, verdicts)))
            self._matches[key] = _Matches(records, needed_names(records))
        return self._matches[key]


class Pool:
    """The records of several channels for one platform, in order of priority.

    `present` are the directories that exist.
    """

    def __init__(
        self,
        indexes: Indexes,
        channels: list[Channel],
        subdir: str,
        present: dict[_Subdir, ChannelIndex],
    ) -> None:
        self.channels, self.subdir, self.present = channels, subdir, list(present)
        self.alias = channel_alias
        self.platforms = [rattler.Subdir(subdir), rattler.Subdir("noarch")]
        self.gateway = indexes.gateway
        self._indexes, self._directories = indexes, present
        self._by_alias = {f"{self.alias(channel.name)}/": channel for channel in channels}

    @property
    def has_platform(self) -> bool:
        return any(subdir == self.subdir for _, subdir in self.present)

    def has(self, channel: Channel) -> bool:
        return any(other == channel for other, _ in self.present)

    def candidates(self, specs: Iterable[CondaSpec], more: Iterable[str]) -> "Candidates":
        """Return all that `specs`, and any record of the names in `more`, can lead to."""
        reached = self._reachable(list(specs), more)
        ranked, records = [], Records()
        for name, by_subdir in sorted(reached.items()):
            owners = {channel.name for (channel, _), held in by_subdir.items() if held}
            # The solver adds pip only to a Python that comes from a source.
            if name == "python" or len(owners) > 1:
                ranked.append(name)
            else:
                records.extend(chain(*by_subdir.values()))
        sources = []
        for channel in self.channels:
            own = {
                folder: index for (c, folder), index in self._directories.items() if c == channel
            }
            sources.append(_ChannelSource(own, set(ranked)))
        return Candidates(sources, ranked, records)

    def prefetch(self, names: Iterable[str]) -> None:
        """Fetch the shards of many names side by side, which is quicker than one at a time."""
        names = list(names)
        waiting = [index for index in self._directories.values() if index.needs_requests(names)]
        list(self._indexes.workers.map(lambda index: index.load(names), waiting))

    def names(self) -> set[str]:
        return {name for directory in self._directories.values() for name in directory.names()}

    def records(self, name: str) -> Records:
        found = (directory.records(name.lower()) for directory in self._directories.values())
        return [record for records in found for record in records]

    def matching(self, spec: CondaSpec) -> Records:
        """Return the records that meet a spec, whatever channel it names."""
        found = (self._indexes.matches(d, spec.name, (spec,)) for d in self._directories.values())
        return [record for matches in found for record in matches.records]

    def removed(self, name: str) -> set[str]:
        """Return the file names of this package that a channel has withdrawn."""
        return {file for found in self._directories.values() for file in found.removed(name)}

    def channel_of(self, record: rattler.RepoDataRecord) -> Channel:
        return self._by_alias[f"{record.channel}".rstrip("/") + "/"]

    def with_names(self, text: str) -> str:
        """Return a solver's message with the channels' names in place of their aliases."""
        for address, channel in self._by_alias.items():
            text = text.replace(address, channel.name).replace(address[:-1], channel.name)
        return text

    def _reachable(
        self, specs: list[CondaSpec], more: Iterable[str]
    ) -> dict[str, dict[_Subdir, Records]]:
        """Follow the dependencies, and return each name's records in each directory.

        The records that `specs` rule out lead nowhere.
        """
        limits: dict[str, tuple[CondaSpec, ...]] = defaultdict(tuple)
        for spec in specs:
            limits[spec.name] += () if spec.match_spec.condition else (spec,)
        reached: dict[str, dict[_Subdir, Records]] = defaultdict(dict)
        pending = {*limits, *more}
        while pending and self._directories:
            self.prefetch(pending)
            needed = {"pip"} if "python" in pending else set()  # The solver adds it to Python.
            for name in sorted(pending):
                for subdir, index in self._directories.items():
                    matches = self._indexes.matches(index, name, limits[name])
                    reached[name][subdir] = matches.records
                    needed |= matches.needs
            pending = needed - reached.keys()
        return reached


class Candidates(NamedTuple):
    """The records among which a solve chooses.

    The `sources` serve the `ranked` names, for which channel priority matters. Asking a source for
    every name takes as long as the solve, so the rest are plain `records`.
    """

    sources: "list[_ChannelSource]"
    ranked: list[str]
    records: Records


class _ChannelSource:
    """Some names of one channel, as py-rattler's `RepoDataSource`."""

    def __init__(self, directories: dict[str, ChannelIndex], names: Collection[str]) -> None:
        self._directories, self._names = directories, names

    async def fetch_package_records(
        self, platform: rattler.Subdir, name: rattler.PackageName
    ) -> Records:
        directory = self._directories.get(str(platform))
        is_served = directory and name.normalized in self._names
        return directory.records(name.normalized) if directory and is_served else []

    def package_names(self, platform: rattler.Subdir) -> list[str]:
        return list(self._names)
