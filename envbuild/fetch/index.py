"""A channel's `repodata.json`: cached, revalidated on each use, and checked for damage."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.config.channels import Channel
from envbuild.errors import BadInput
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.util import urls
from envbuild.util.files import (
    digest_of,
    hash_file,
    json_text,
    read_cached_json,
    remove,
    replacing,
    scratch_beside,
    write_file,
)

_NAMES = ("repodata.json.zst", "repodata.json")


class Index(NamedTuple):
    path: Path
    url: str


def fetch_index(fetcher: Fetcher, channel: Channel, subdir: str) -> Index | None:
    """The first location's index. None means that the channel has no such directory."""
    reasons: dict[str, Failure] = {}
    for location in channel.locations:
        folder = f"{location}/{subdir}"
        try:
            if urls.unset_variables(folder) and location != channel.locations[-1]:
                raise Failure("a variable in its URL is not set")
            folder = urls.located(folder, fetcher.base)
            found = (
                _local_index(fetcher, folder)
                if urls.is_local(folder)
                else _Cached(fetcher, folder).index()
            )
            if location != channel.locations[-1]:
                mirror = urls.anonymous(location)
                fetcher.reporter.notice(
                    f"{channel.name} is read from {mirror}, and offers only what that mirror has"
                )
            return found
        except Failure as failure:
            reasons[f"{location}/{subdir}/repodata.json"] = failure
        except BadInput:
            if not fetcher.offline:
                raise
            reasons[folder] = Failure("it is not cached")
    # Only the channel itself can say that it lacks something. A mirror may just be partial.
    if list(reasons.values())[-1].is_absence:
        return None
    hint = http.OFFLINE_HINT if fetcher.offline else http.WAYS_ON
    raise http.failed(f"cannot read the channel {channel.name}:", reasons, hint)


def likely_index(fetcher: Fetcher, channel: Channel, subdir: str) -> Path | None:
    """The file that `fetch_index` will give if nothing has changed, found without a request."""
    file = _Cached(fetcher, f"{channel.locations[0]}/{subdir}").file
    return file if file.exists() else None


def forget(fetcher: Fetcher, index: Index) -> None:
    """Drop a cached index that turned out to be unreadable."""
    if fetcher.cache.holds(index.path):
        remove(index.path)


def _local_index(fetcher: Fetcher, folder: str) -> Index:
    plain, packed = (urls.local_path(folder) / name for name in reversed(_NAMES))
    for file in (plain, packed):
        with suppress(FileNotFoundError, NotADirectoryError):
            identity = digest_of(str(file), _stamp(file))
            if file == plain:
                return Index(plain, f"{folder}/{plain.name}")
            unpacked = fetcher.cache.index_directory(folder) / f"{identity}.json"
            if not unpacked.exists():
                _store(unpacked, _decompressed([packed.read_bytes()]))
            return Index(unpacked, f"{folder}/{packed.name}")
    raise Failure("no such file", status=404)


class _NotPacked(Failure):
    pass


class _Cached:
    """The index is named by its content, so the note beside it can never describe another."""

    def __init__(self, fetcher: Fetcher, folder: str) -> None:
        self._fetcher = fetcher
        self._folder = folder
        self._directory = fetcher.cache.index_directory(urls.without_secrets(folder))
        self._note: dict[str, Any] = read_cached_json(self._directory / "note.json")

    def index(self) -> Index:
        is_whole = self._is_whole()
        if not self._fetcher.offline:
            self._refresh(is_whole)
        elif self._note.get("absent"):
            raise Failure("HTTP 404 when last asked", status=404)
        elif not is_whole:
            known = "sha256" in self._note
            raise Failure(f"the cached {self.file} is damaged" if known else "it is not cached")
        return Index(self.file, f"{self._folder}/repodata.json")

    @property
    def file(self) -> Path:
        return self._directory / f"{str(self._note.get('sha256')).replace('/', '')}.json"

    def _is_whole(self) -> bool:
        try:
            same_stamp = _stamp(self.file) == self._note.get("stamp")
            return same_stamp or hash_file(self.file) == self._note["sha256"]
        except OSError:
            return False

    def _refresh(self, is_whole: bool) -> None:
        known = self._note if is_whole else {}
        names = sorted(_NAMES, key=lambda name: name != known.get("name"))
        for name in names:
            try:
                return http.retrying(lambda: self._download(name, known))  # noqa: B023
            except Failure as failure:
                # For a file that they lack, object stores answer 403, and some portals a web page.
                is_lacking = isinstance(failure, _NotPacked) or 400 <= (failure.status or 0) < 500
                if name != names[-1] and is_lacking:
                    continue
                if failure.is_absence:
                    self._save({"absent": True})
                raise
        return None

    def _download(self, name: str, known: dict[str, Any]) -> None:
        known = known if known.get("name") == name else {}
        url, validators = f"{self._folder}/{name}", known.get("validators", {})
        if "If-Modified-Since" in validators:
            # A 304 would only say that it is no newer, and a restored index can be older.
            with http.get(url, head=True, seconds=http.INDEX_SECONDS) as response:
                validators = validators if _validators(response.headers) == validators else {}
        with http.get(url, validators, seconds=http.INDEX_SECONDS) as response:
            if response.status_code == 304 and known:
                return
            validators = _validators(response.headers)
            blocks = list(http.body(response, decode=True))
        received = hashlib.sha256()
        for block in blocks:
            received.update(block)
        note: dict[str, Any] = {
            "name": name,
            "validators": validators,
            "received": received.hexdigest(),
        }
        if known.get("received") != note["received"]:
            # Unpacking and writing cost more than the download, so they wait for a real change.
            incoming = scratch_beside(self.file)
            digest = _store(incoming, _decompressed(blocks) if name.endswith(".zst") else blocks)
            file = incoming.replace(self._directory / f"{digest}.json")
            note |= {"sha256": digest, "stamp": _stamp(file)}
        self._save(known | note)

    def _save(self, note: dict[str, Any]) -> None:
        if note != self._note:
            outdated = self.file
            self._note = note
            write_file(self._directory / "note.json", json_text(note))
            if outdated != self.file:
                remove(outdated)


def _validators(headers: Any) -> dict[str, str]:
    if "ETag" in headers:
        return {"If-None-Match": headers["ETag"]}
    # Within the second of the last change, that date could also stand for a later one.
    if "Last-Modified" in headers and headers["Last-Modified"] != headers.get("Date"):
        return {"If-Modified-Since": headers["Last-Modified"]}
    return {}


def _stamp(file: Path) -> list[int]:
    facts = file.stat()
    return [facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, facts.st_ino]


def _decompressed(blocks: Iterable[bytes]) -> Iterator[bytes]:
    import zstandard

    stream = zstandard.ZstdDecompressor().decompressobj()
    try:
        for block in blocks:
            for start in range(0, len(block), 1 << 18):
                yield stream.decompress(block[start : start + (1 << 18)])
    except zstandard.ZstdError as error:
        raise _NotPacked(f"the index is damaged: {error}") from None
    if not stream.eof:
        raise Failure("the index is truncated", 3)


def _store(path: Path, blocks: Iterable[bytes]) -> str:
    digest, tail = hashlib.sha256(), b""
    with replacing(path) as scratch, scratch.open("wb") as file:
        for block in blocks:
            file.write(block)
            digest.update(block)
            tail = (tail + block[-64:]).rstrip()[-1:]
        if tail != b"}":
            raise Failure("the index is truncated, or is not JSON", 3)
    return digest.hexdigest()
