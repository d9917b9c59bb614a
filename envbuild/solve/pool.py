"""The indexes that a solve may draw on.

py-rattler sees each channel under a made-up address, so it never meets a secret or a mirror.
"""

import json
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from envbuild.config import urls
from envbuild.config.channels import Channel
from envbuild.config.site import Site
from envbuild.errors import DownloadFailed
from envbuild.fetch.index import Index, fetch_index, forget
from envbuild.files import digest_of

if TYPE_CHECKING:
    from rattler import RepoDataRecord, SparseRepoData


ALIAS_HOST = "https://channel.invalid/"


def alias(channel_name: str) -> str:
    return f"{ALIAS_HOST}c{digest_of(channel_name)[:12]}"


class Part:
    """One directory of one channel, parsed on first use."""

    def __init__(self, site: Site, channel: Channel, subdir: str, index: Index) -> None:
        self.channel, self.subdir, self.index = channel, subdir, index
        self._site = site
        self._lock = threading.RLock()
        self._sparse: SparseRepoData | None = None
        self._is_repaired = False

    @property
    def sparse(self) -> "SparseRepoData":
        import rattler

        with self._lock:
            if self._sparse is None:
                where = rattler.Channel(alias(self.channel.name))
                try:
                    self._sparse = rattler.SparseRepoData(where, self.subdir, self.index.path)
                except OSError:
                    self.repair()
            assert self._sparse is not None
            return self._sparse

    def records(self, name: str) -> "list[RepoDataRecord]":
        try:
            return self.sparse.load_records(name)
        except OSError:
            self.repair()
            return self.sparse.load_records(name)

    def repair(self) -> None:
        """Leave out each record that py-rattler cannot read: one must not stop a solve."""
        with self._lock:
            if self._is_repaired:
                return
            document = self._document()
            tables = {}
            for key in ("packages", "packages.conda"):
                table = document.get(key)
                records = list(table.items()) if isinstance(table, dict) else []
                tables[key] = dict(self._readable(key, records))
            self._sparse = self._parse(tables)
            self._is_repaired = True

    def _document(self) -> dict[str, Any]:
        try:
            document = json.loads(self.index.path.read_bytes())
            if isinstance(document, dict):
                return document
        except ValueError:
            pass
        forget(self._site, self.index)
        raise DownloadFailed(
            f"the index {urls.without_secrets(self.index.url)} is truncated, or is not JSON",
            hint="try again, or add a mirror to channels.yaml",
        )

    def _readable(self, key: str, records: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        from rattler import MatchSpec

        try:
            for record in self._parse({key: dict(records)}).load_all_records():
                for spec in (*record.depends, *record.constrains):
                    MatchSpec(spec)
            return records
        except Exception:  # py-rattler's errors share no base class.
            if len(records) == 1:
                self._site.reporter.detail(f"{self.channel.name}: ignored {records[0][0]}")
                return []
        middle = len(records) // 2
        return self._readable(key, records[:middle]) + self._readable(key, records[middle:])

    def _parse(self, tables: dict[str, Any]) -> "SparseRepoData":
        import rattler

        where = rattler.Channel(alias(self.channel.name))
        return rattler.SparseRepoData.from_bytes(where, self.subdir, json.dumps(tables).encode())


class Pool:
    """The parts of several channels for one platform, by priority."""

    def __init__(self, channels: Sequence[Channel], subdir: str, parts: list[Part]) -> None:
        self.channels = list(channels)
        self.subdir = subdir
        self.parts = parts
        self._by_alias = {f"{alias(channel.name)}/": channel for channel in channels}
        self._records: dict[str, list[RepoDataRecord]] = {}

    def names(self) -> set[str]:
        return {name for part in self.parts for name in part.sparse.package_names()}

    def records(self, name: str) -> "list[RepoDataRecord]":
        if name not in self._records:
            self._records[name] = [record for part in self.parts for record in part.records(name)]
        return self._records[name]

    def channel_of(self, record: "RepoDataRecord") -> Channel:
        return self._by_alias[f"{record.channel}".rstrip("/") + "/"]

    def has(self, channel: Channel) -> bool:
        return any(part.channel == channel for part in self.parts)

    def with_names(self, text: str) -> str:
        """A solver's message, with the channels under their real names."""
        for address, channel in self._by_alias.items():
            text = text.replace(address, channel.name).replace(address[:-1], channel.name)
        return text


class Indexes:
    """Fetches each index once for a whole command, and side by side."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(8)
        self._parts: dict[tuple[Channel, str], Future[Part | None]] = {}

    def request(self, channels: Sequence[Channel], subdir: str) -> list["Future[Part | None]"]:
        wanted = [(c, s) for c in channels for s in (subdir, "noarch") if c.serves(s)]
        with self._lock:
            for key in wanted:
                if key not in self._parts:
                    self._parts[key] = self._workers.submit(self._fetch, *key)
        return [self._parts[key] for key in wanted]

    def pool(self, channels: Sequence[Channel], subdir: str) -> Pool:
        parts = [future.result() for future in self.request(channels, subdir)]
        return Pool(channels, subdir, [part for part in parts if part])

    def _fetch(self, channel: Channel, subdir: str) -> Part | None:
        index = fetch_index(self.site, channel, subdir)
        return Part(self.site, channel, subdir, index) if index else None


def open_pool(site: Site, channels: Sequence[Channel], subdir: str) -> Pool:
    return Indexes(site).pool(channels, subdir)
