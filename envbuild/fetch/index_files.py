"""Getting one index file of a channel's directory: cached, revalidated on each use, and checked.

A cached file is named by its content, so the note beside it never describes another.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure, NotPacked, decompressed, limited, too_large
from envbuild.util.files import (
    digest_of,
    hash_file,
    json_text,
    make_directories,
    read_cached_json,
    remove,
    scratch_beside,
    share_like_parent,
    write_file,
)
from envbuild.util.urls import Location

if TYPE_CHECKING:
    from rattler import RepoDataRecord

# py-rattler knows each channel by an alias on this host, which does not exist.
ALIAS_ORIGIN = "https://envbuild.invalid/"


def channel_alias(name: str) -> str:
    """Return the URL that a channel's records carry. It tells the solver of no secret or mirror."""
    return f"{ALIAS_ORIGIN}envbuild/channels/{digest_of(name)[:12]}"


class NameListing(NamedTuple):
    """What an index lists under one name: its records, and the files that were withdrawn."""

    records: "list[RepoDataRecord]"
    removed: list[str]


class IndexFormat(NamedTuple):
    """A kind of index file.

    `names` are what a channel may serve it as, best first. `note` and `suffix` name its files in
    the cache. `prepare` gets a new file and the path that it will have in the cache, and may
    refuse it by raising `Failure`.
    """

    names: tuple[str, ...]
    note: str
    suffix: str
    limit: int
    prepare: Callable[[Path, Path], None] = lambda new, final: None


def is_lacking(failure: Failure) -> bool:
    """Return whether a failure means that the server has no such file.

    For a file that they lack, object stores answer 403, and some portals a web page.
    """
    return isinstance(failure, NotPacked) or (
        400 <= (failure.status or 0) < 500 and failure.tries == 1
    )


def local_file(fetcher: Fetcher, folder: Location, form: IndexFormat) -> Path:
    """Return the index in a local directory. A compressed one is unpacked into the cache."""
    for name in reversed(form.names):
        file = folder.path / name
        if not file.exists():
            continue
        if not file.is_file():
            raise Failure(f"{name} is not a regular file")
        if file.stat().st_size > form.limit:
            raise too_large(form.limit)
        return CachedFile(fetcher, folder, form).copy_of(file) if name.endswith(".zst") else file
    raise Failure("no such file", status=404)


class CachedFile:
    """The unpacked copy of an index file in the cache.

    `note` says what is known of it: its hash and its HTTP validators, or that it is absent.
    """

    def __init__(self, fetcher: Fetcher, folder: Location, form: IndexFormat) -> None:
        self._fetcher, self._folder, self._form = fetcher, folder, form
        self.directory = fetcher.cache.index_directory(folder)
        self.note: dict[str, Any] = read_cached_json(self.directory / form.note)
        self.has_changed = False

    def fetch(self) -> Path:
        """Bring the copy up to date, unless offline, and return its path."""
        is_whole = self._is_whole()
        if not self._fetcher.offline:
            self._refresh(self.note if is_whole else {})
        elif self.note.get("absent"):
            raise Failure("HTTP 404 when last asked", status=404)
        elif not is_whole:
            known = "sha256" in self.note
            raise Failure(f"the cached {self._file} is damaged" if known else "it is not cached")
        return self._opened()

    def copy_of(self, packed: Path) -> Path:
        """Return the unpacked copy of a local compressed index."""
        if not self._is_whole() or self.note.get("source") != file_stamp(packed):
            self._make_directory()
            self.save({"source": file_stamp(packed)} | self._unpack(packed))
        return self._opened()

    def save(self, note: dict[str, Any]) -> None:
        """Replace the note, and remove the copy that the old note described."""
        if note != self.note and self._fetcher.cache.is_writable(self.directory):
            outdated = self._file
            self.note = note
            write_file(self.directory / self._form.note, json_text(note))
            if outdated != self._file:
                remove(outdated)
                remove(outdated.with_suffix(".names"))

    @property
    def _file(self) -> Path:
        return self._named(str(self.note.get("sha256")).replace("/", ""))

    def _named(self, digest: str) -> Path:
        return self.directory / f"{digest}{self._form.suffix}"

    def _opened(self) -> Path:
        with suppress(OSError):  # The cache may be read-only.
            os.utime(self.directory)  # This tells `gc` that the index is in use.
        return self._file

    def _is_whole(self) -> bool:
        try:
            same_stamp = file_stamp(self._file) == self.note.get("stamp")
            return same_stamp or hash_file(self._file) == self.note["sha256"]
        except OSError:
            return False

    def _refresh(self, known: dict[str, Any]) -> None:
        """Download the file under the first of its names that the server has."""
        names = sorted(self._form.names, key=lambda name: name != known.get("name"))
        for name in names:
            try:
                return http.retrying(lambda: self._download(name, known))  # noqa: B023
            except Failure as failure:
                if name != names[-1] and is_lacking(failure):
                    continue
                if failure.is_absence:
                    self.save({"absent": True})
                raise
        return None

    def _download(self, name: str, known: dict[str, Any]) -> None:
        """Download the file, unless the server says that the `known` one is current."""
        known = known if known.get("name") == name else {}
        url, validators = self._folder / name, known.get("validators", {})
        if "If-Modified-Since" in validators:
            # A 304 would only say that it is no newer, and a restored index can be older.
            with http.get(url, head=True, seconds=http.INDEX_SECONDS) as response:
                validators = validators if _validators(response.headers) == validators else {}
        incoming = scratch_beside(self._file)
        try:
            with http.get(url, validators, seconds=http.INDEX_SECONDS) as response:
                if response.status_code == 304 and known:
                    return
                self._make_directory()
                received = self._write(incoming, http.body(response, decode=True))
            note = {"name": name, "validators": _validators(response.headers), "received": received}
            # Unpacking and scanning cost more than the download, so they wait for a real change.
            if known.get("received") != received:
                is_packed = name.endswith(".zst")
                note |= self._unpack(incoming) if is_packed else self._keep(incoming, received)
            self.save(known | note)
        finally:
            remove(incoming)

    def _make_directory(self) -> None:
        self._fetcher.cache.require_writable(self.directory, "an index has to be stored")
        make_directories(self.directory)

    def _unpack(self, packed: Path) -> dict[str, Any]:
        """Keep the content of a zstd file, and return what to note of it."""

        def content() -> Iterator[bytes]:
            with packed.open("rb") as file:
                yield from decompressed(iter(lambda: file.read(1 << 20), b""))

        if packed.stat().st_size < self._form.limit >> 10:
            # It is quick to measure, and a file that is small and too large fills no disk.
            sum(map(len, limited(content(), self._form.limit)))
        scratch = scratch_beside(self._file)
        try:
            return self._keep(scratch, self._write(scratch, content()))
        finally:
            remove(scratch)

    def _write(self, path: Path, blocks: Iterable[bytes]) -> str:
        """Write the blocks within the size limit, and return their sha256."""
        digest = hashlib.sha256()
        with path.open("wb", 1 << 20) as file:
            for block in limited(blocks, self._form.limit):
                file.write(block)
                digest.update(block)
        return digest.hexdigest()

    def _keep(self, scratch: Path, digest: str) -> dict[str, Any]:
        """Move a new file into the cache, and return what to note of it."""
        file = self._named(digest)
        self._form.prepare(scratch, file)
        share_like_parent(scratch)
        self.has_changed = True
        return {"sha256": digest, "stamp": file_stamp(scratch.replace(file))}


def _validators(headers: Any) -> dict[str, str]:
    """Return the request headers that ask whether this response is still current."""
    if "ETag" in headers:
        return {"If-None-Match": headers["ETag"]}
    # Within the second of the last change, that date could also stand for a later one.
    if "Last-Modified" in headers and headers["Last-Modified"] != headers.get("Date"):
        return {"If-Modified-Since": headers["Last-Modified"]}
    return {}


def file_stamp(file: Path) -> list[int]:
    """Return facts that change whenever the file does."""
    facts = file.stat()
    return [facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, facts.st_ino]
