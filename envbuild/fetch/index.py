"""The index of a channel's directory, as py-rattler's records.

It is read from the first of the channel's locations that has one: as shards where the location
has them, and otherwise whole. Each name is parsed once, when it is first asked for.
"""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urljoin

from rattler import RepoDataRecord

from envbuild.config.channels import Channel
from envbuild.errors import BadInput, DownloadFailed
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure, Outage
from envbuild.fetch.index_files import (
    CachedFile,
    NameListing,
    channel_alias,
    is_lacking,
    local_file,
)
from envbuild.fetch.shards import SHARDED, ShardedIndex, ShardFailure, ShardGateway
from envbuild.fetch.whole_index import WHOLE, WholeIndex
from envbuild.util.urls import Location

T = TypeVar("T")


class IndexOpener:
    """Opens indexes for one command. Close it when their records are no longer read."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._lock = threading.Lock()
        self._gateway: ShardGateway | None = None

    def open(self, channel: Channel, subdir: str) -> "ChannelIndex | None":
        """Return the index of a channel's directory, or None if it has no such directory."""
        if "?" in channel.url and not channel.origin.is_local:
            raise BadInput(
                f"a channel's URL cannot have a query: {Location(channel.url)}",
                hint="give a token as https://${VAR}@host, or as /t/${VAR}/ in the path",
            )
        finder = _IndexFinder(self._fetcher, channel, subdir, self._shard_gateway)
        source = finder.best()
        return ChannelIndex(finder, source) if source else None

    def close(self) -> None:
        if self._gateway:
            self._gateway.close()

    def _shard_gateway(self) -> ShardGateway:
        with self._lock:
            self._gateway = self._gateway or ShardGateway()
            return self._gateway


class ChannelIndex:
    """The records of one directory of a channel, by name. Threads may share it."""

    def __init__(self, finder: "_IndexFinder", source: WholeIndex | ShardedIndex) -> None:
        self._finder, self._source = finder, source
        self._lock = threading.Lock()
        self._listings: dict[str, NameListing] = {}

    def names(self) -> list[str]:
        with self._lock:
            return self._from_source(lambda source: source.names())

    def records(self, name: str) -> list[RepoDataRecord]:
        return self._listing(name).records

    def removed(self, name: str) -> list[str]:
        """Return the file names of this package that the channel has withdrawn."""
        return self._listing(name).removed

    def needs_requests(self, names: Iterable[str]) -> bool:
        """Return whether `load` may have to wait for the network."""
        is_sharded = isinstance(self._source, ShardedIndex)
        return is_sharded and any(name not in self._listings for name in names)

    def load(self, names: Iterable[str]) -> None:
        """Read many names at once, which fetches their shards side by side."""
        with self._lock:
            new = [name for name in names if name not in self._listings]
            found = self._from_source(lambda source: source.read(new))
            files = self._files_url() if found else None
            for name in new:
                listing = found.get(name) or NameListing([], [])
                for record in listing.records if files else ():
                    record.url = f"{files}{record.url.rpartition('/')[2]}"
                # The order breaks the solver's ties, so it must not depend on the index's.
                listing.records.sort(key=lambda record: record.file_name)
                self._listings[name] = listing

    def _from_source(self, read: Callable[[WholeIndex | ShardedIndex], T]) -> T:
        """Read from the shards, or once they have failed from the whole index."""
        try:
            return read(self._source)
        except ShardFailure as failure:
            self._source = self._finder.instead_of_shards(failure)
            return read(self._source)

    def _listing(self, name: str) -> NameListing:
        if name not in self._listings:
            self.load([name])
        return self._listings[name]

    def _files_url(self) -> str | None:
        """Return where the packages lie if that is not beside the index (CEP 15)."""
        finder, stated = self._finder, self._source.base_url.rstrip("/")
        # Many indexes state their own address, which lacks the placeholder for credentials.
        own = (Location(finder.channel.url) / finder.subdir, self._source.folder)
        if Location(stated).anonymous not in ("", ".", *(folder.anonymous for folder in own)):
            with suppress(ValueError):
                return urljoin(f"{finder.alias}/{finder.subdir}/", f"{stated}/")
        return None


class _IndexFinder:
    """Chooses the location, and the kind of index, from which a channel's directory is read."""

    def __init__(
        self, fetcher: Fetcher, channel: Channel, subdir: str, gateway: Callable[[], ShardGateway]
    ) -> None:
        self.channel, self.subdir, self.alias = channel, subdir, channel_alias(channel.name)
        self._fetcher, self._gateway = fetcher, gateway
        self._hint = http.OFFLINE_HINT if fetcher.offline else http.WAYS_ON

    def best(self) -> WholeIndex | ShardedIndex | None:
        return self._first(lambda at: self._local(at) if at.is_local else self._remote(at))

    def instead_of_shards(self, failure: ShardFailure) -> WholeIndex:
        """Return the whole index with a warning, or raise `DownloadFailed` if there is none."""
        where = f"{self.channel.name}/{self.subdir}"
        reason = f"cannot read {failure.what} in {where}: {failure.reason}"
        try:
            index = self._first(self._whole)
        except DownloadFailed as error:
            raise DownloadFailed(f"{reason}\n{error.message}", hint=error.hint) from None
        if index is None:
            raise DownloadFailed(reason, hint=self._hint) from None
        self._fetcher.reporter.warning(f"{reason}; the whole index is read instead")
        return index

    def _first(self, read: Callable[[Location], T]) -> T | None:
        """Read the directory at each location until one has it. None means that it is absent."""
        reasons: dict[Location, Failure] = {}
        for location in self.channel.locations:
            folder, is_mirror = location / self.subdir, location != self.channel.origin
            try:
                if is_mirror and folder.unset_variables:
                    raise Failure("a variable in its URL is not set")
                found = read(folder.resolved(self._fetcher.base))
            except Failure as failure:
                reasons[folder / "repodata.json"] = failure
            except BadInput:
                if not self._fetcher.offline:
                    raise
                reasons[folder] = Failure("it is not cached")
            else:
                if is_mirror:
                    self._fetcher.reporter.notice(
                        f"{self.channel.name} is read from {location.anonymous}, "
                        "and offers only what that mirror has"
                    )
                return found
        # Only the channel itself can say that it lacks something. A mirror may just be partial.
        if list(reasons.values())[-1].is_absence:
            return None
        raise http.failed(f"cannot read the channel {self.channel.name}:", reasons, self._hint)

    def _local(self, folder: Location) -> WholeIndex | ShardedIndex:
        """Read a directory on disk, where the whole index comes first."""
        try:
            return self._whole(folder)
        except Failure as failure:
            if not failure.is_absence:
                raise
        file = local_file(self._fetcher, folder, SHARDED)
        return self._sharded(folder, file, prune=False)

    def _remote(self, folder: Location) -> WholeIndex | ShardedIndex:
        """Read a directory on a server, where shards come first.

        One that had no shards is asked for them again only once its whole index has changed.
        """
        fetcher = self._fetcher
        whole, shards = CachedFile(fetcher, folder, WHOLE), CachedFile(fetcher, folder, SHARDED)
        if "sha256" in whole.note and shards.note.get("absent") == whole.note["sha256"]:
            try:
                return self._whole(folder, whole)
            except Failure as failure:
                if fetcher.offline or not failure.is_absence:
                    raise
        try:
            file = shards.fetch()
            return self._sharded(folder, file, prune=shards.has_changed)
        except Failure as failure:
            if isinstance(failure, Outage) or failure.retry_after is not None:
                raise
            refused = failure
        try:
            found = self._whole(folder, whole)
        except Failure as failure:
            had_shards = "sha256" in shards.note or not (fetcher.offline or is_lacking(refused))
            is_missing = failure.is_absence or (fetcher.offline and not whole.note)
            raise (refused if had_shards and is_missing else failure) from None
        if is_lacking(refused) and not fetcher.offline:
            shards.save({"absent": whole.note["sha256"]})
        return found

    def _sharded(self, folder: Location, file: Path, *, prune: bool) -> ShardedIndex:
        index = ShardedIndex(self._fetcher, folder, file, self.alias, self._gateway())
        if prune:
            index.prune()
        return index

    def _whole(self, folder: Location, copy: CachedFile | None = None) -> WholeIndex:
        if folder.is_local:
            file = local_file(self._fetcher, folder, WHOLE)
        else:
            file = (copy or CachedFile(self._fetcher, folder, WHOLE)).fetch()
        return WholeIndex(self._fetcher.cache, folder, file, self.alias, self._warn_of_record)

    def _warn_of_record(self, file: str) -> None:
        where = f"{self.channel.name}/{self.subdir}"
        self._fetcher.reporter.warning(
            f"{file} was passed over: its record in {where} is malformed"
        )
