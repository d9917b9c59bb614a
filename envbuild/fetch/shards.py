"""Sharded indexes (CEP 16), decoded by py-rattler's Gateway.

The Gateway never meets the network. Shards are fetched as any other download, so credentials,
certificates, proxies, retries, size limits, `--offline` and `file:` URLs work for them too.

The Gateway's cache needs flock and write access, and has no checksums. So it gets a temporary
one, in which each shard has a link by the time that the Gateway is asked for it. The list of
shards has no such place there, and comes from a loopback server.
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
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urljoin

import rattler
import zstandard

from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure, Outage
from envbuild.fetch.index_files import ALIAS_ORIGIN, IndexFormat, NameListing
from envbuild.util.files import make_directories, open_to_read, scratch_beside, share_like_parent
from envbuild.util.loopback import LoopbackServer
from envbuild.util.rattler_async import plain_client, run_coroutine
from envbuild.util.urls import Location

SHARD_LIMIT = 32 << 20
PARALLEL_REQUESTS = 16
_INDEX_NAME = "repodata_shards.msgpack.zst"
SHARDED = IndexFormat((_INDEX_NAME,), "shards.json", ".msgpack", SHARD_LIMIT)
# Where the Gateway caches a shard. py-rattler does not promise this, so a test guards it.
_GATEWAY_SHARD = "shards-v1/{digest}.msgpack"
_CACHED_SHARD = re.compile(r"([0-9a-f]{64})(\.[0-9a-f]{8})?")
_NAME = re.compile(r"[a-z0-9_.-]+")
# In MessagePack: the key "version", and a small number other than 1.
_LATER_VERSION = re.compile(rb"\xa7version[\x02-\x7f]")
# In MessagePack: the key "shards" and the start of its map; a hash as bytes, text or numbers.
_SHARDS_MAP = re.compile(rb"\xa6shards(?:[\x80-\x8f]|\xde..|\xdf....)", re.S)
_PACKED_HASH = re.compile(
    rb"(\xc4\x20.{32}|\xd9\x40[0-9a-fA-F]{64}|\xdc\x00\x20(?:[\x00-\x7f]|\xcc.){32})", re.S
)
# In MessagePack: "info": {"subdir": "", "base_url": "", "shards_base_url": ""}
_PLAIN_INFO = b"\xa4info\x83\xa6subdir\xa0\xa8base_url\xa0\xafshards_base_url\xa0"


class ShardFailure(Exception):
    """A shard, or the list of them, cannot be had or read."""

    def __init__(self, what: str, reason: object) -> None:
        super().__init__(what, reason)
        self.what, self.reason = what, reason


class ShardGateway:
    """One command's Gateway, with its temporary cache, its loopback server and its downloads."""

    def __init__(self) -> None:
        # Each directory's list of shards by its URL, and the URLs that the Gateway has asked for.
        self.lists: dict[str, bytes] = {}
        self.asked: set[str] = set()
        lists, asked = self.lists, self.asked  # The server must not keep `self` alive.

        def answer(path: str) -> tuple[int, bytes]:
            folder, _, name = (ALIAS_ORIGIN + path).rpartition("/")
            if name != _INDEX_NAME:  # A 404 would pass for an empty shard.
                return 400, b""
            asked.add(folder)
            return 200, zstandard.compress(lists[folder], -20)

        self._server = LoopbackServer(answer)
        self._cache = _scratch_directory()
        (self._cache / _GATEWAY_SHARD).parent.mkdir()
        self.downloads = ThreadPoolExecutor(PARALLEL_REQUESTS)
        self.close = weakref.finalize(self, _close, self._server, self.downloads, self._cache)
        # The server is the mirror of every alias. As the proxy too, it keeps the user's proxy out.
        settings = (
            f'mirrors = {{"{ALIAS_ORIGIN}" = ["{self._server.url}/"]}}\n'
            f'proxy-config = {{http = "{self._server.origin}", https = "{self._server.origin}"}}'
        )
        self.gateway = rattler.Gateway(cache_dir=self._cache, client=plain_client(settings))

    def place_of(self, digest: str) -> str:
        """Return the path at which the Gateway looks for a shard."""
        return f"{self._cache}/{_GATEWAY_SHARD.format(digest=digest)}"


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
        self._files = _ShardFiles(fetcher, folder, index, shards_url, gateway)
        gateway.lists[f"{alias}/{subdir}"] = _with_plain_info(index)
        # Asking for no name would not make the Gateway read the index.
        is_refused = self._query(["_"]) is None
        if f"{alias}/{subdir}" not in gateway.asked:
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
        self._files.provide(wanted)
        found = self._query(wanted) if wanted else {}
        if found is not None:
            return found
        if len(wanted) == 1:
            reason = "it is damaged, or has a malformed record"
            raise ShardFailure(f"the shard of {wanted[0]}", reason)
        # The Gateway does not say whose shard failed, so find that out name by name.
        return {name: listing for each in wanted for name, listing in self.read([each]).items()}

    def _query(self, names: list[str]) -> dict[str, NameListing] | None:
        """Return the listings, or None if the Gateway fails."""
        query = self._gateway.gateway.query(
            self._channels, self._subdirs, names, recursive=False, channel_relations="disabled"
        )
        try:
            result = run_coroutine(query, writes=False)
        except Exception:  # py-rattler's errors share no base class.
            return None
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
    """The shards of one directory. Each is cached unpacked, under its hash and a CRC."""

    def __init__(
        self,
        fetcher: Fetcher,
        folder: Location,
        index: bytes,
        shards_url: str,
        gateway: ShardGateway,
    ) -> None:
        self._fetcher, self._folder, self._gateway = fetcher, folder, gateway
        self._hashes = gateway.downloads.submit(
            _packed_hashes, index
        )  # While the Gateway reads it.
        self._shards = _shards_location(folder, shards_url)
        self._cache = fetcher.cache.shards(folder).absolute()
        self._outage: Outage | None = None

    def provide(self, names: Iterable[str]) -> None:
        """Put the names' shards where the Gateway looks, or raise `ShardFailure`."""
        hashes, fetching = self._hashes.result(), {}
        for name in names:
            if packed := hashes.get(_packed_text(name)):
                digest = _unpacked_hash(packed)
                if not self._link_cached(digest):
                    fetching[name] = self._gateway.downloads.submit(self._fetch, digest)
        try:
            for name, future in fetching.items():
                if isinstance(failure := future.exception(), Failure):
                    raise ShardFailure(f"the shard of {name}", failure)
                future.result()
        finally:
            for future in fetching.values():
                future.cancel()

    def prune(self) -> None:
        """Remove the cached shards whose hashes the index no longer has."""
        listed = map(_unpacked_hash, self._hashes.result().values()) if self._cached else ()
        for digest in set(self._cached).difference(listed):
            with suppress(OSError):
                (self._cache / self._cached[digest]).unlink()

    @cached_property
    def _cached(self) -> dict[str, str]:
        """The file name of each shard that earlier commands cached, by its hash."""
        with suppress(OSError):
            names = sorted(filter(_CACHED_SHARD.fullmatch, os.listdir(self._cache)))
            return {name.partition(".")[0]: name for name in names}
        return {}

    def _link_cached(self, digest: str) -> bool:
        """Link the cached shard for the Gateway, and return whether it is there and intact."""
        if name := self._cached.get(digest):
            with suppress(OSError), open(f"{self._cache}/{name}", "rb", buffering=0) as file:
                if name == _cached_name(digest, file.read()):
                    self._link(digest, name)
                    return True
        return False

    def _link(self, digest: str, name: str) -> None:
        with suppress(FileExistsError):  # Two directories may list the same shard.
            os.symlink(f"{self._cache}/{name}", self._gateway.place_of(digest))

    def _fetch(self, digest: str) -> None:
        if self._outage:  # It is not waited for once for each shard.
            raise self._outage
        try:
            packed = http.retrying(lambda: self._receive(digest))
        except Outage as outage:
            self._outage = outage
            raise
        content = b"".join(http.limited(http.decompressed([packed]), SHARD_LIMIT))
        try:
            self._link(digest, self._keep(digest, content))
        except OSError:  # A read-only cache only costs time.
            with suppress(FileExistsError), open(self._gateway.place_of(digest), "xb") as file:
                file.write(content)

    def _keep(self, digest: str, content: bytes) -> str:
        """Cache a shard, and return its file's name.

        It takes that name only when whole, since another command may have just linked to it.
        """
        name = _cached_name(digest, content)
        make_directories(self._cache)
        scratch = scratch_beside(self._cache / name)
        try:
            scratch.write_bytes(content)
            share_like_parent(scratch)
            scratch.replace(self._cache / name)
        except OSError:
            scratch.unlink(missing_ok=True)
            raise
        return name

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
        if (found := hashlib.sha256(packed).hexdigest()) != digest:
            raise Failure(f"hash mismatch: its sha256 is {found}, and the index has {digest}", 3)
        return packed


def _cached_name(digest: str, content: bytes) -> str:
    return f"{digest}.{zlib.crc32(content):08x}"


def _packed_hashes(index: bytes) -> dict[bytes, bytes]:
    """Return each shard's hash by its name, both as the index has them in MessagePack."""
    start = _SHARDS_MAP.search(index)
    parts = _PACKED_HASH.split(index[start.end() :]) if start else []
    return dict(zip(parts[::2], parts[1::2], strict=False))


def _packed_text(text: str) -> bytes:
    """Return a package's name in MessagePack."""
    data = text.encode()[:255]
    return bytes([0xA0 + len(data)] if len(data) < 32 else [0xD9, len(data)]) + data


def _unpacked_hash(packed: bytes) -> str:
    """Return a match of `_PACKED_HASH` in hex digits."""
    if packed[0] == 0xC4:
        return packed[2:].hex()
    if packed[0] == 0xD9:
        return packed[2:].decode().lower()
    return re.sub(rb"\xcc(.)", rb"\1", packed[3:], flags=re.S).hex()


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


def _scratch_directory() -> Path:
    """Make the Gateway's cache: in memory, unless TMPDIR names a filesystem that has flock.

    On a busy disk, removing its hundreds of links can take longer than the solve.
    """
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    if os.environ.get("TMPDIR"):
        with suppress(OSError), tempfile.TemporaryFile() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            parent = None
    return Path(tempfile.mkdtemp(prefix="envbuild-shards-", dir=parent))


def _close(server: LoopbackServer, downloads: ThreadPoolExecutor, cache: Path) -> None:
    downloads.shutdown(wait=False, cancel_futures=True)
    shutil.rmtree(cache, ignore_errors=True)
    server.close()
