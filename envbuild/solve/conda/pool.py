"""The indexes that a solve may draw on.

py-rattler is handed records, and knows each channel by an alias, so it never meets a secret, a
mirror or the network. Solves share the records that have been parsed.
"""

import tempfile
import threading
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, compress, product
from pathlib import Path
from typing import NamedTuple

import rattler

from envbuild.config.channels import Channel
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.index import fetch_index
from envbuild.solve.conda.directory import Directory, Records
from envbuild.solve.conda.reach import reachable
from envbuild.util.files import digest_of
from envbuild.util.rattler_async import unused_client

_Key = tuple[Channel, str]
PARALLEL_REQUESTS = 16


class Indexes:
    """Fetches each index once for a whole command, and side by side."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(PARALLEL_REQUESTS)
        self._fetched: dict[_Key, Future[Directory | None]] = {}
        # It insists on a cache directory, and makes none unless it downloads.
        unused = Path(tempfile.gettempdir(), "envbuild-unused")
        self.gateway = rattler.Gateway(cache_dir=unused, client=unused_client())

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)

    def pool(self, channels: Sequence[Channel], subdir: str) -> "Pool":
        wanted = [(channel, folder) for channel in channels for folder in (subdir, "noarch")]
        with self._lock:
            for key in wanted:
                if key not in self._fetched:
                    self._fetched[key] = self._workers.submit(self._fetch, *key)
        present = {key: found for key in wanted if (found := self._fetched[key].result())}
        return Pool(self, list(channels), subdir, present)

    def alias(self, channel_name: str) -> str:
        return f"file:///envbuild/channels/{digest_of(channel_name)[:12]}"

    def _fetch(self, channel: Channel, subdir: str) -> Directory | None:
        index = fetch_index(self.fetcher, channel, subdir) if channel.serves(subdir) else None
        alias, reporter = self.alias(channel.name), self.fetcher.reporter
        return Directory(channel, alias, subdir, index, self._workers, reporter) if index else None


class _Source:
    """Some names of a channel, as py-rattler's `RepoDataSource`."""

    def __init__(self, directories: dict[str, Directory], names: Collection[str]) -> None:
        self._directories, self._names = directories, names

    async def fetch_package_records(
        self, platform: rattler.Subdir, name: rattler.PackageName
    ) -> Records:
        directory = self._directories.get(str(platform))
        is_served = directory and name.normalized in self._names
        return directory.records(name.normalized) if directory and is_served else []

    def package_names(self, platform: rattler.Subdir) -> list[str]:
        return list(self._names)


class Candidates(NamedTuple):
    """What a solve chooses among. The `sources` serve the `ranked` names, by channel priority.

    Asking a source for every name takes as long as the solve, so the rest are plain `records`.
    """

    sources: list[_Source]
    ranked: list[str]
    records: Records


class Pool:
    """Several channels for one platform, by priority. `present` are the directories that exist."""

    def __init__(
        self, indexes: Indexes, channels: list[Channel], subdir: str, present: dict[_Key, Directory]
    ) -> None:
        self.channels, self.subdir, self.present = channels, subdir, list(present)
        self.alias = indexes.alias
        self.platforms = [rattler.Subdir(subdir), rattler.Subdir("noarch")]
        self.gateway = indexes.gateway
        self._directories = present
        self._by_alias = {f"{self.alias(channel.name)}/": channel for channel in channels}

    @property
    def has_platform(self) -> bool:
        return any(subdir == self.subdir for _, subdir in self.present)

    def has(self, channel: Channel) -> bool:
        return any(other == channel for other, _ in self.present)

    def candidates(self, specs: Sequence[str], more: Iterable[str]) -> Candidates:
        """All that `specs`, and any record of the names in `more`, can lead to."""
        owners = [channel.name for channel, _ in self._directories]
        ranked, records = [], Records()
        for name, held in sorted(reachable([*self._directories.values()], specs, more).items()):
            # The solver adds pip only to a Python that comes from a source.
            if name == "python" or len(set(compress(owners, held))) > 1:
                ranked.append(name)
            else:
                records.extend(chain(*held))
        sources = [
            _Source({f: found for (o, f), found in self._directories.items() if o == c}, {*ranked})
            for c in self.channels
        ]
        return Candidates(sources, ranked, records)

    def prefetch(self, names: Iterable[str]) -> None:
        """Start to fetch the records of many names side by side."""
        for name, directory in product(names, self._directories.values()):
            directory.start_fetching(name)

    def names(self) -> set[str]:
        return {name for directory in self._directories.values() for name in directory.names()}

    def records(self, name: str) -> Records:
        found = (directory.records(name.lower()) for directory in self._directories.values())
        return [record for records in found for record in records]

    def removed(self, name: str) -> set[str]:
        """The file names of this package that a channel has withdrawn."""
        return {file for found in self._directories.values() for file in found.removed(name)}

    def channel_of(self, record: rattler.RepoDataRecord) -> Channel:
        return self._by_alias[f"{record.channel}".rstrip("/") + "/"]

    def with_names(self, text: str) -> str:
        """A solver's message, with the channels under their real names."""
        for address, channel in self._by_alias.items():
            text = text.replace(address, channel.name).replace(address[:-1], channel.name)
        return text
