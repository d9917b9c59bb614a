"""The index of a channel's directory, from the first location that has one."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

from envbuild.config.channels import Channel
from envbuild.errors import BadInput, DownloadFailed
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure, Outage
from envbuild.fetch.index_files import CachedFile, is_lacking, local_file
from envbuild.fetch.name_table import NameTable
from envbuild.fetch.shards import SHARDED, ShardedIndex
from envbuild.fetch.whole_index import WHOLE, WholeIndex
from envbuild.util import urls

T = TypeVar("T")
_FallBack = Callable[[str, Failure], WholeIndex]


class Index(Protocol):
    """`folder` is the URL that it was read from, and may hold secrets."""

    folder: str
    table: NameTable

    def is_at_hand(self, name: str) -> bool:
        """Whether `read` is likely to need no request."""

    def read(self, name: str) -> bytes | None:
        """A `repodata.json` with this name's records alone. None means that it has none."""

    def forget(self) -> None:
        """Drop the cached copy, which has turned out to be damaged."""


def fetch_index(fetcher: Fetcher, channel: Channel, subdir: str) -> Index | None:
    """None means that the channel has no such directory."""
    if "?" in channel.url and not urls.is_local(channel.url):
        raise BadInput(
            f"a channel's URL cannot have a query: {urls.masked(channel.url)}",
            hint="give a token as https://${VAR}@host, or as /t/${VAR}/ in the path",
        )
    fall_back = partial(_instead_of_shards, fetcher, channel, subdir)
    return _first(fetcher, channel, subdir, lambda folder: _index(fetcher, folder, fall_back))


def _first(fetcher: Fetcher, channel: Channel, subdir: str, read: Callable[[str], T]) -> T | None:
    reasons: dict[str, Failure] = {}
    for location in channel.locations:
        folder = f"{location}/{subdir}"
        try:
            if urls.unset_variables(folder) and location != channel.locations[-1]:
                raise Failure("a variable in its URL is not set")
            found = read(urls.located(folder, fetcher.base))
            if location != channel.locations[-1]:
                mirror = urls.anonymous(location)
                fetcher.reporter.notice(
                    f"{channel.name} is read from {mirror}, and offers only what that mirror has"
                )
            return found
        except Failure as failure:
            reasons[f"{folder}/repodata.json"] = failure
        except BadInput:
            if not fetcher.offline:
                raise
            reasons[folder] = Failure("it is not cached")
    # Only the channel itself can say that it lacks something. A mirror may just be partial.
    if list(reasons.values())[-1].is_absence:
        return None
    raise http.failed(f"cannot read the channel {channel.name}:", reasons, _hint(fetcher))


def _index(fetcher: Fetcher, folder: str, fall_back: _FallBack) -> Index:
    if not urls.is_local(folder):
        return _remote(fetcher, folder, fall_back)
    try:
        return _whole(fetcher, folder)
    except Failure as failure:
        if not failure.is_absence:
            raise
    return ShardedIndex(fetcher, folder, local_file(fetcher, folder, SHARDED).table, fall_back)


def _remote(fetcher: Fetcher, folder: str, fall_back: _FallBack) -> Index:
    """Shards come first. A directory that had none is asked again once its index has changed."""
    whole, shards = CachedFile(fetcher, folder, WHOLE), CachedFile(fetcher, folder, SHARDED)
    if "sha256" in whole.note and shards.note.get("absent") == whole.note["sha256"]:
        try:
            return WholeIndex(folder, whole.fetch())
        except Failure as failure:
            if fetcher.offline or not failure.is_absence:
                raise
    try:
        index = ShardedIndex(fetcher, folder, shards.fetch().table, fall_back)
    except Failure as failure:
        if isinstance(failure, Outage) or failure.retry_after is not None:
            raise
        refused = failure
    else:
        if shards.has_changed:
            index.prune()
        return index
    try:
        found = WholeIndex(folder, whole.fetch())
    except Failure as failure:
        had_shards = "sha256" in shards.note or not (fetcher.offline or is_lacking(refused))
        is_missing = failure.is_absence or (fetcher.offline and not whole.note)
        raise (refused if had_shards and is_missing else failure) from None
    if is_lacking(refused) and not fetcher.offline:
        shards.save({"absent": whole.note["sha256"]})
    return found


def _whole(fetcher: Fetcher, folder: str) -> WholeIndex:
    if urls.is_local(folder):
        return WholeIndex(folder, local_file(fetcher, folder, WHOLE))
    return WholeIndex(folder, CachedFile(fetcher, folder, WHOLE).fetch())


def _instead_of_shards(
    fetcher: Fetcher, channel: Channel, subdir: str, name: str, failure: Failure
) -> WholeIndex:
    reason = f"cannot read the shard of {name} in {channel.name}/{subdir}: {failure}"
    try:
        index = _first(fetcher, channel, subdir, partial(_whole, fetcher))
    except DownloadFailed as error:
        raise DownloadFailed(f"{reason}\n{error.message}", hint=error.hint) from None
    if index is None:
        raise DownloadFailed(reason, hint=_hint(fetcher))
    fetcher.reporter.warning(f"{reason}; the whole index is read instead")
    return index


def _hint(fetcher: Fetcher) -> str:
    return http.OFFLINE_HINT if fetcher.offline else http.WAYS_ON
