"""The indexes that a solve may draw on.

py-rattler sees each channel as a scratch directory of links to envbuild's cached indexes, so it
never meets a secret, a mirror or the network. Solves share the records that it has parsed.
"""

import tempfile
import threading
import weakref
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

import rattler
from rattler.exceptions import GatewayError, SolverError

from envbuild.config.channels import Channel
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.index import Index, fetch_index, likely_index
from envbuild.solve.conda.repair import repaired
from envbuild.util.files import digest_of, remove, write_file, write_symlink
from envbuild.util.rattler_async import run_coroutine, unused_client

T = TypeVar("T")
_Key = tuple[Channel, str]


class Indexes:
    """Fetches each index once for a whole command, and side by side."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher
        self._folder = Path(tempfile.mkdtemp(prefix="envbuild-indexes-")).resolve()
        self.close = weakref.finalize(self, remove, self._folder)
        self._empty = self._folder / "empty.json"  # py-rattler insists on a noarch directory.
        self._empty.write_text("{}")
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(8)
        self._fetched: dict[_Key, Future[Index | None]] = {}
        self._repaired: set[_Key] = set()
        self.gateway = self._new_gateway()

    def pool(self, channels: Sequence[Channel], subdir: str) -> "Pool":
        wanted = [(channel, folder) for channel in channels for folder in (subdir, "noarch")]
        with self._lock:
            new = [key for key in wanted if key not in self._fetched]
            guesses = {key: self._guess(key) for key in new}
            # Parsing is slow and indexes seldom change, so it starts before the channel answers.
            early = [self._workers.submit(self._parse, key) for key in new if guesses[key]]
            self._fetched |= {key: self._workers.submit(self._fetch, key) for key in new}
            wait(early)
            wait([self._fetched[key] for key in new])
            if any(guess and guess != self._inode(key) for key, guess in guesses.items()):
                self.gateway = self._new_gateway()
        present = [key for key in wanted if self._fetched[key].result()]
        return Pool(self, list(channels), subdir, present)

    def alias(self, channel_name: str) -> str:
        return (self._folder / digest_of(channel_name)[:12]).as_uri()

    def repair(self, keys: Sequence[_Key]) -> None:
        with self._lock:
            for key in set(keys) - self._repaired:
                if index := self._fetched[key].result():
                    write_file(self._link(key), repaired(self.fetcher, index))
                self._repaired.add(key)
            self.gateway = self._new_gateway()

    def _guess(self, key: _Key) -> int | None:
        guess = likely_index(self.fetcher, *key)
        write_symlink(self._link(key), str(guess or self._empty))
        return self._inode(key) if guess else None

    def _inode(self, key: _Key) -> int | None:
        """A name would not do: a damaged index is fetched again under the same one."""
        link = self._link(key)
        return link.stat().st_ino if link.exists() else None

    def _parse(self, key: _Key) -> None:
        """A failure here is left for the solve to meet."""
        source = rattler.Channel(self.alias(key[0].name))
        run_coroutine(
            self.gateway.query([source], [rattler.Subdir(key[1])], ["pip"], False, "disabled")
        )

    def _fetch(self, key: _Key) -> Index | None:
        channel, subdir = key
        index = fetch_index(self.fetcher, channel, subdir) if channel.serves(subdir) else None
        write_symlink(self._link(key), str(index.path if index else self._empty))
        return index

    def _link(self, key: _Key) -> Path:
        return self._folder / digest_of(key[0].name)[:12] / key[1] / "repodata.json"

    def _new_gateway(self) -> rattler.Gateway:
        return rattler.Gateway(cache_dir=self._folder / "unused", client=unused_client())


class Pool:
    """Several channels for one platform, by priority. `present` are the directories that exist."""

    def __init__(
        self, indexes: Indexes, channels: list[Channel], subdir: str, present: list[_Key]
    ) -> None:
        self.channels, self.subdir, self.present = channels, subdir, present
        self.alias = indexes.alias
        self.sources = [rattler.Channel(self.alias(channel.name)) for channel in channels]
        self.platforms = [rattler.Subdir(subdir), rattler.Subdir("noarch")]
        self._indexes = indexes
        self._by_alias = {s.base_url: c for s, c in zip(self.sources, channels, strict=True)}
        self._records: dict[str, list[rattler.RepoDataRecord]] = {}

    @property
    def has_platform(self) -> bool:
        return any(subdir == self.subdir for _, subdir in self.present)

    def has(self, channel: Channel) -> bool:
        return any(other == channel for other, _ in self.present)

    def ask(self, question: Callable[[rattler.Gateway], Awaitable[T]]) -> T:
        """Run a query or a solve. If it meets an unreadable record, run it again without."""

        async def answer() -> T:
            return await question(self._indexes.gateway)

        try:
            return run_coroutine(answer())
        except (GatewayError, SolverError) as error:
            if "Cannot solve" in str(error):
                raise
        self._indexes.repair(self.present)
        return run_coroutine(answer())

    def names(self) -> set[str]:
        found = self.ask(lambda gateway: gateway.names(self.sources, self.platforms, "disabled"))
        return {name.normalized for name in found}

    def records(self, name: str) -> list[rattler.RepoDataRecord]:
        if name not in self._records:
            wanted = [rattler.MatchSpec(name)]
            found = self.ask(
                lambda gateway: gateway.query(
                    self.sources, self.platforms, wanted, False, "disabled"
                )
            )
            self._records[name] = [record for records in found for record in records]
        return self._records[name]

    def channel_of(self, record: rattler.RepoDataRecord) -> Channel:
        return self._by_alias[f"{record.channel}".rstrip("/") + "/"]

    def with_names(self, text: str) -> str:
        """A solver's message, with the channels under their real names."""
        for address, channel in self._by_alias.items():
            text = text.replace(address, channel.name).replace(address[:-1], channel.name)
        return text
