"""Sharded indexes (CEP 16), read by py-rattler's Gateway.

The Gateway decodes the shards, but never meets the network. It asks a loopback server, which
fetches them as any other download. So credentials, certificates, proxies, retries, size limits,
`--offline` and `file:` URLs work for shards as they do for all else.

The Gateway's cache needs flock and write access, and has no checksums. So it gets a temporary
one, in which each intact shard of envbuild's own cache has a link.
"""

import fcntl
import hashlib
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

import rattler
import zstandard

from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure, Outage
from envbuild.fetch.index_files import ALIAS_ORIGIN, IndexFormat, NameListing
from envbuild.util.files import make_directories, open_to_read, share_like_parent
from envbuild.util.loopback import LoopbackServer
from envbuild.util.rattler_async import plain_client, run_coroutine
from envbuild.util.urls import Location

SHARD_LIMIT = 32 << 20
PARALLEL_REQUESTS = 16
_INDEX_NAME = "repodata_shards.msgpack.zst"
SHARDED = IndexFormat((_INDEX_NAME,), "shards.json", ".msgpack", SHARD_LIMIT)
# Where the Gateway caches a shard. py-rattler does not promise this, so a test guards it.
_GATEWAY_SHARD = "shards-v1/{digest}.msgpack"
_SHARD_FILE = re.compile(r"([0-9a-f]{64})\.msgpack\.zst")
_CACHED_SHARD = re.compile(r"([0-9a-f]{64})(\.[0-9a-f]{8})?")
_NAME = re.compile(r"[a-z0-9_.-]+")
# In MessagePack: the key "version", and a small number other than 1.
_LATER_VERSION = re.compile(rb"\xa7version[\x02-\x7f]")
# In MessagePack: "info": {"subdir": "", "base_url": "", "shards_base_url": ""}
_PLAIN_INFO = b"\xa4info\x83\xa6subdir\xa0\xa8base_url\xa0\xafshards_base_url\xa0"


class ShardFailure(Exception):
    """A shard, or the list of them, cannot be had or read."""

    def __init__(self, what: str, reason: object) -> None:
        super().__init__(what, reason)
        self.what, self.reason = what, reason


class ShardGateway:
    """One command's Gateway, with its temporary cache and its loopback server."""

    def __init__(self) -> None:
        self._directories: dict[str, _ShardFiles] = {}
        directories = self._directories  # The server must not keep `self` alive.

        def answer(path: str) -> tuple[int, bytes]:
            folder, _, name = path.replace("/shards/", "/").rpartition("/")
            return directories[ALIAS_ORIGIN + folder].answer(name)

        self._server = LoopbackServer(answer)
        self._cache = _directory_with_flock()
        (self._cache / _GATEWAY_SHARD).parent.mkdir()
        self.close = weakref.finalize(self, _close, self._server, self._cache)
        # The server is the mirror of every alias. As the proxy too, it keeps the user's proxy out.
        settings = (
            f'mirrors = {{"{ALIAS_ORIGIN}" = ["{self._server.url}/"]}}\n'
            f'proxy-config = {{http = "{self._server.origin}", https = "{self._server.origin}"}}'
        )
        self.gateway = rattler.Gateway(
            cache_dir=self._cache,
            client=plain_client(settings),
            max_concurrent_requests=PARALLEL_REQUESTS,
        )

    def serve(self, url: str, files: "_ShardFiles") -> None:
        """Offer a directory's files to the Gateway, which knows the directory as `url`."""
        for digest, file in files.cached().items():
            with suppress(FileExistsError):  # Two directories may list the same shard.
                os.symlink(file, f"{self._cache}/{_GATEWAY_SHARD.format(digest=digest)}")
        self._directories[url] = files


class ShardedIndex:
    """The shards that the index `file` lists, for the channel's directory `folder`.

    Its records name `alias` as their channel. Raises `Failure` if the file is no shard index.
    """

    def __init__(
        self, fetcher: Fetcher, folder: Location, file: Path, alias: str, gateway: ShardGateway
    ) -> None:
        self.folder, self._gateway = folder, gateway
        subdir = folder.text.rpartition("/")[2]
        self._channels, self._subdirs = [rattler.Channel(alias)], [rattler.Subdir(subdir)]
        index = file.read_bytes()
        self.base_url = _text_under(index, "base_url", default="")
        shards_url = _text_under(index, "shards_base_url", default="shards")
        self._files = _ShardFiles(fetcher, folder, _with_plain_info(index), shards_url)
        gateway.serve(f"{alias}/{subdir}", self._files)
        # Asking for no name would not make the Gateway read the index.
        is_refused = isinstance(self._query(["_"]), str)
        if not self._files.was_asked:
            raise Failure("shards are read over the loopback interface, which does not answer")
        if is_refused or _LATER_VERSION.search(index):
            raise Failure("it is not a shard index of version 1")

    def prune(self) -> None:
        """Remove the cached shards that the index no longer lists."""
        self._files.prune()

    def names(self) -> list[str]:
        """Return the names that the index lists. Raises `ShardFailure` if one is malformed."""
        query = self._gateway.gateway.names(self._channels, self._subdirs, "disabled")
        try:
            return [name.normalized for name in run_coroutine(query, writes=False)]
        except Exception as error:  # py-rattler's errors share no base class.
            raise ShardFailure("the list of shards", error) from None

    def read(self, names: Iterable[str]) -> dict[str, NameListing]:
        """Return what the index lists under each of the names that it has.

        Raises `ShardFailure` if a shard is missing or damaged, or has a malformed record.
        """
        wanted = sorted(filter(_NAME.fullmatch, names))  # A malformed dependency may have no name.
        found = self._query(wanted) if wanted else {}
        if not isinstance(found, str):
            return found
        if len(wanted) == 1:
            raise ShardFailure(f"the shard of {wanted[0]}", self._files.failure_in(found))
        # The Gateway does not say whose shard failed, so find that out name by name.
        return {name: listing for each in wanted for name, listing in self.read([each]).items()}

    def _query(self, names: list[str]) -> dict[str, NameListing] | str:
        """Return the listings, or the Gateway's message if it fails."""
        query = self._gateway.gateway.query(
            self._channels, self._subdirs, names, recursive=False, channel_relations="disabled"
        )
        try:
            result = run_coroutine(query, writes=False)
        except Exception as error:  # py-rattler's errors share no base class.
            return str(error)
        listings = {name: NameListing([], []) for name in names}
        for records, removed in zip(result, result.removed, strict=True):
            for record in records:
                if listing := listings.get(record.name.normalized):
                    listing.records.append(record)
            for package in removed:
                if listing := listings.get(package.name.lower()):
                    listing.removed.append(package.file_name)
        return listings


class _ShardFiles:
    """The files of one directory, as the loopback server gives them to the Gateway.

    A shard is cached unpacked, under its hash and the CRC of its content.
    """

    def __init__(self, fetcher: Fetcher, folder: Location, index: bytes, shards_url: str) -> None:
        self._fetcher, self._folder, self._index = fetcher, folder, index
        self._shards = _shards_location(folder, shards_url)
        self._cache = fetcher.cache.shards(folder)
        self._failures: dict[str, Exception] = {}
        self.was_asked = False

    def answer(self, name: str) -> tuple[int, bytes]:
        """Return the status and body for a file. A 404 would pass for an empty directory."""
        self.was_asked = True
        if name == _INDEX_NAME:
            return 200, zstandard.compress(self._index, -20)
        if (shard := _SHARD_FILE.fullmatch(name)) and shard[1] not in self._failures:
            try:
                for earlier in list(self._failures.values()):
                    if isinstance(earlier, Outage):  # It is not waited for once for each shard.
                        raise earlier
                return 200, self._fetch(shard[1])
            except Exception as failure:  # The thread that asked the Gateway reports it.
                self._failures[shard[1]] = failure
        return 400, b""

    def failure_in(self, message: str) -> Failure:
        """Return why the shard failed that a message of the Gateway is about."""
        shard = _SHARD_FILE.search(message)
        failure = self._failures.get(shard[1]) if shard else None
        if failure is None:
            return Failure("it is damaged, or has a malformed record")
        if not isinstance(failure, Failure):
            raise failure
        return failure

    def cached(self) -> dict[str, str]:
        """Return the path of each intact cached shard, by its hash."""
        intact = {}
        for name in self._cached_names():
            digest, path = name.partition(".")[0], f"{self._cache}/{name}"
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                if name == _cached_name(digest, file.read()):
                    intact[digest] = os.path.abspath(path)
        return intact

    def prune(self) -> None:
        """Remove the cached shards whose hashes the index no longer has."""
        for name in self._cached_names():
            if bytes.fromhex(name.partition(".")[0]) not in self._index:
                with suppress(OSError):
                    (self._cache / name).unlink()

    def _cached_names(self) -> list[str]:
        with suppress(OSError):
            return list(filter(_CACHED_SHARD.fullmatch, os.listdir(self._cache)))
        return []

    def _fetch(self, digest: str) -> bytes:
        packed = http.retrying(lambda: self._receive(digest))
        content = b"".join(http.limited(http.decompressed([packed]), SHARD_LIMIT))
        # Written in place, which is quick: half a file fails its CRC.
        with suppress(OSError):  # A read-only cache only costs time.
            make_directories(self._cache)
            file = self._cache / _cached_name(digest, content)
            file.unlink(missing_ok=True)  # It may be another user's.
            file.write_bytes(content)
            share_like_parent(file)
        return packed

    def _receive(self, digest: str) -> bytes:
        location = self._shards / f"{digest}.msgpack.zst"
        if self._folder.is_local and location.is_local:
            try:
                with open_to_read(location.path) as file:
                    packed = file.read(SHARD_LIMIT)
            except OSError as error:
                raise Failure(str(error.strerror)) from None
        elif self._fetcher.offline:
            raise Failure("it is not cached")
        else:
            with http.get(location, seconds=http.INDEX_SECONDS) as response:
                packed = b"".join(http.limited(http.body(response, decode=True), SHARD_LIMIT))
        # The Gateway checks this too, but a shard that was cut short is worth asking for again.
        if (found := hashlib.sha256(packed).hexdigest()) != digest:
            raise Failure(f"hash mismatch: its sha256 is {found}, and the index has {digest}", 3)
        return packed


def _cached_name(digest: str, content: bytes) -> str:
    return f"{digest}.{zlib.crc32(content):08x}"


def _text_under(index: bytes, key: str, default: str) -> str:
    """Return the text that a shard index has under `key`.

    In MessagePack, a text has its length in its first byte, or in the one or two bytes after that.
    """
    packed_key = re.escape(bytes([0xA0 + len(key)]) + key.encode())
    found = re.search(packed_key + rb"([\xa0-\xbf]|\xd9.|\xda..)", index, re.S)
    if not found:
        return default
    head = found[1]
    length = int.from_bytes(head[1:], "big") if head[1:] else head[0] - 0xA0
    return index[found.end() : found.end() + length].decode(errors="replace")


def _with_plain_info(index: bytes) -> bytes:
    """Return a shard index with `_PLAIN_INFO` added, and its own `info` under a name of no meaning.

    The Gateway then asks only the loopback server, and accepts an index that omits a field there.
    """
    if not b"\x80" <= index[:1] < b"\x8f":  # A small map, whose first byte counts its entries.
        return index
    entries = re.sub(rb"\xa4info(?=[\x80-\x8f\xc0])", b"\xa4_own", index[1:], count=1)
    return bytes([index[0] + 1]) + _PLAIN_INFO + entries


def _shards_location(folder: Location, stated: str) -> Location:
    """Return where the shards lie. With an empty `shards_base_url`, that is beside the index."""
    start = folder.expanded() if folder.text.startswith("${") else folder.text
    stated = stated.replace("${", "%24%7B")  # An index must not name the user's variables.
    try:
        url = urljoin(f"{start}/", f"{stated.rstrip('/')}/" if stated else "")
    except ValueError:
        raise Failure("its shards_base_url is not a URL") from None
    return Location(Location(url).with_login([start]).text.removesuffix("/"))


def _directory_with_flock() -> Path:
    """Make a temporary directory, in memory if the usual one lies on a filesystem without flock."""
    try:
        with tempfile.TemporaryFile() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
        parent = None
    except OSError:
        parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    return Path(tempfile.mkdtemp(prefix="envbuild-shards-", dir=parent))


def _close(server: LoopbackServer, cache: Path) -> None:
    shutil.rmtree(cache, ignore_errors=True)
    server.close()
