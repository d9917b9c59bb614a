"""A sharded index (CEP 16): a list of hashes, and under each hash one name's records."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.fetch.index_files import Format
from envbuild.fetch.index_scan import REMOVED, TABLES, V3
from envbuild.fetch.limits import decompressed, limited
from envbuild.fetch.name_table import NameTable, read_derived, write_derived
from envbuild.fetch.whole_index import WholeIndex
from envbuild.util import urls
from envbuild.util.files import open_to_read
from envbuild.util.messagepack import unpack

SHARD_LIMIT = 32 << 20
_HASH = re.compile("[0-9a-f]{64}")


def _scan(path: Path) -> NameTable:
    try:
        index = unpack(path.read_bytes())
        hashes = {name.lower(): _hex(digest) for name, digest in index["shards"].items()}
        if index.get("version", 1) == 1 and all(map(_HASH.fullmatch, hashes.values())):
            return NameTable.of(index.get("info"), hashes, encode='"{}"'.format)
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise Failure("it is not a shard index of version 1")


SHARDED = Format(("repodata_shards.msgpack.zst",), "shards.json", ".msgpack", SHARD_LIMIT, _scan)


class ShardedIndex:
    """Once a shard has failed, the rest is read from the index that `fall_back` gives."""

    def __init__(
        self,
        fetcher: Fetcher,
        folder: str,
        table: NameTable,
        fall_back: Callable[[str, Failure], WholeIndex],
    ) -> None:
        self.folder, self.table = folder, table
        self._fetcher, self._fall_back = fetcher, fall_back
        self._directory = fetcher.cache.shards(urls.without_secrets(folder))
        self._digest_of = cache(table.get)
        self._lock = threading.Lock()
        self._instead: WholeIndex | Exception | None = None

    def is_at_hand(self, name: str) -> bool:
        digest = self._digest_of(name)
        return not digest or os.path.exists(f"{self._directory}/{digest}")

    def read(self, name: str) -> bytes | None:
        if not (digest := self._digest_of(name)):
            return None
        if (cached := read_derived(f"{self._directory}/{digest}")) is not None:
            return cached
        with self._lock:  # While the whole index is on its way, no more shards are asked for.
            has_failed = self._instead is not None
        if not has_failed:
            try:
                return self._fetch(digest)
            except Failure as failure:
                self._give_up(name, failure)
        if isinstance(self._instead, WholeIndex):
            return self._instead.read(name)
        raise self._instead or AssertionError

    def forget(self) -> None:
        """A shard that matches its hash would only come back the same."""
        if isinstance(self._instead, WholeIndex):
            self._instead.forget()

    def prune(self) -> None:
        """Remove the cached shards that the index no longer lists."""
        listed = set(_HASH.findall(self.table.data.decode()))
        for file in self._directory.glob("*"):
            if _HASH.fullmatch(file.name) and file.name not in listed:
                with suppress(OSError):
                    file.unlink()

    def _give_up(self, name: str, failure: Failure) -> None:
        with self._lock:
            if self._instead is None:
                try:
                    self._instead = self._fall_back(name, failure)
                except Exception as error:
                    self._instead = error

    def _fetch(self, digest: str) -> bytes:
        document = _as_repodata(http.retrying(lambda: self._receive(digest)))
        with suppress(OSError):  # A read-only cache only costs time.
            write_derived(self._directory / digest, document)
        return document

    def _receive(self, digest: str) -> bytes:
        url = self._url(digest)
        if urls.is_local(self.folder) and urls.is_local(url):
            try:
                with open_to_read(urls.local_path(url)) as file:
                    packed = file.read(SHARD_LIMIT)
            except OSError as error:
                raise Failure(str(error.strerror)) from None
        elif self._fetcher.offline:
            raise Failure("it is not cached")
        else:
            with http.get(url, seconds=http.INDEX_SECONDS) as response:
                packed = b"".join(limited(http.body(response, decode=True), SHARD_LIMIT))
        if (found := hashlib.sha256(packed).hexdigest()) != digest:
            raise Failure(f"hash mismatch: its sha256 is {found}, and the index has {digest}", 3)
        return packed

    def _url(self, digest: str) -> str:
        folder = urls.expand(self.folder) if self.folder.startswith("${") else self.folder
        # The index's text must not name one of the user's variables.
        stated = self.table.info("shards_base_url").replace("${", "%24%7B") or "shards"
        try:
            base = urljoin(f"{folder}/", f"{stated.rstrip('/')}/")
        except ValueError:
            raise Failure("its shards_base_url is not a URL") from None
        return urls.with_credentials(f"{base}{digest}.msgpack.zst", [folder])


def _as_repodata(packed: bytes) -> bytes:
    try:
        shard = unpack(b"".join(limited(decompressed([packed]), SHARD_LIMIT)))
        document = {key: shard[key] for key in (*TABLES, V3, REMOVED) if shard.get(key)}
        for table in (*(document.get(key, {}) for key in TABLES), *document.get(V3, {}).values()):
            for record in table.values():
                for key in ("md5", "sha256"):
                    if isinstance(record, dict) and key in record:
                        record[key] = _hex(record[key])
        return json.dumps(document, separators=(",", ":")).encode()
    except (ValueError, TypeError, AttributeError) as error:
        raise Failure(f"it is damaged: {error}") from None


def _hex(digest: Any) -> Any:
    """Some indexers write a hash as a list of numbers."""
    return bytes(digest).hex() if isinstance(digest, list) else digest
