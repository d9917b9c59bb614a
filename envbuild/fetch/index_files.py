"""One index file of a channel's directory: cached, revalidated on each use, and checked.

A file is named by its content, so the note and the name table beside it never describe another.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.fetch.limits import NotPacked, decompressed, limited, too_large
from envbuild.fetch.name_table import NameTable, read_derived, write_derived
from envbuild.util import urls
from envbuild.util.files import (
    digest_of,
    hash_file,
    json_text,
    read_cached_json,
    remove,
    scratch_beside,
    write_file,
)
from envbuild.util.sharing import make_directories, share_like_parent


class Format(NamedTuple):
    """`names` are the files that a channel may serve it as. `scan` raises for a damaged one."""

    names: tuple[str, ...]
    note: str
    suffix: str
    limit: int
    scan: Callable[[Path], NameTable]


class IndexFile(NamedTuple):
    """`path` is never compressed."""

    path: Path
    table: NameTable
    is_copy: bool = False


def is_lacking(failure: Failure) -> bool:
    """For a file that they lack, object stores answer 403, and some portals a web page."""
    return isinstance(failure, NotPacked) or (
        400 <= (failure.status or 0) < 500 and failure.tries == 1
    )


def local_file(fetcher: Fetcher, folder: str, form: Format) -> IndexFile:
    for name in reversed(form.names):
        file = urls.local_path(folder) / name
        if not file.exists():
            continue
        if not file.is_file():
            raise Failure(f"{name} is not a regular file")
        if file.stat().st_size > form.limit:
            raise too_large(form.limit)
        if name.endswith(".zst"):
            return CachedFile(fetcher, folder, form).copy_of(file)
        if not fetcher.cache.is_writable():
            return IndexFile(file, form.scan(file))
        kept = fetcher.cache.index_directory(folder) / f"{digest_of(_stamp(file))}.names"
        for outdated in set(kept.parent.glob("*.names")) - {kept}:
            with suppress(OSError):
                outdated.unlink()
        return IndexFile(file, _table(file, kept, form))
    raise Failure("no such file", status=404)


class CachedFile:
    def __init__(self, fetcher: Fetcher, folder: str, form: Format) -> None:
        self._fetcher, self._folder, self._form = fetcher, folder, form
        self.directory = fetcher.cache.index_directory(urls.without_secrets(folder))
        self.note: dict[str, Any] = read_cached_json(self.directory / form.note)
        self.has_changed = False

    def fetch(self) -> IndexFile:
        is_whole = self._is_whole()
        if not self._fetcher.offline:
            self._refresh(self.note if is_whole else {})
        elif self.note.get("absent"):
            raise Failure("HTTP 404 when last asked", status=404)
        elif not is_whole:
            known = "sha256" in self.note
            raise Failure(f"the cached {self._file} is damaged" if known else "it is not cached")
        return self._opened()

    def copy_of(self, packed: Path) -> IndexFile:
        if not self._is_whole() or self.note.get("source") != _stamp(packed):
            self._prepare()
            self.save({"source": _stamp(packed)} | self._unpack(packed))
        return self._opened()

    def save(self, note: dict[str, Any]) -> None:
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

    def _opened(self) -> IndexFile:
        table = _table(self._file, self._file.with_suffix(".names"), self._form)
        return IndexFile(self._file, table, is_copy=True)

    def _is_whole(self) -> bool:
        try:
            same_stamp = _stamp(self._file) == self.note.get("stamp")
            return same_stamp or hash_file(self._file) == self.note["sha256"]
        except OSError:
            return False

    def _refresh(self, known: dict[str, Any]) -> None:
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
        known = known if known.get("name") == name else {}
        url, validators = f"{self._folder}/{name}", known.get("validators", {})
        if "If-Modified-Since" in validators:
            # A 304 would only say that it is no newer, and a restored index can be older.
            with http.get(url, head=True, seconds=http.INDEX_SECONDS) as response:
                validators = validators if _validators(response.headers) == validators else {}
        incoming = scratch_beside(self._file)
        try:
            with http.get(url, validators, seconds=http.INDEX_SECONDS) as response:
                if response.status_code == 304 and known:
                    return
                self._prepare()
                received = self._write(incoming, http.body(response, decode=True))
            note = {"name": name, "validators": _validators(response.headers), "received": received}
            # Unpacking and scanning cost more than the download, so they wait for a real change.
            if known.get("received") != received:
                is_packed = name.endswith(".zst")
                note |= self._unpack(incoming) if is_packed else self._keep(incoming, received)
            self.save(known | note)
        finally:
            remove(incoming)

    def _prepare(self) -> None:
        self._fetcher.cache.require_writable(self.directory, "an index has to be stored")
        make_directories(self.directory)

    def _unpack(self, packed: Path) -> dict[str, Any]:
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
        digest = hashlib.sha256()
        with path.open("wb", 1 << 20) as file:
            for block in limited(blocks, self._form.limit):
                file.write(block)
                digest.update(block)
        return digest.hexdigest()

    def _keep(self, scratch: Path, digest: str) -> dict[str, Any]:
        file = self._named(digest)
        write_derived(file.with_suffix(".names"), self._form.scan(scratch).data)
        share_like_parent(scratch)
        self.has_changed = True
        return {"sha256": digest, "stamp": _stamp(scratch.replace(file))}


def _table(file: Path, kept: Path, form: Format) -> NameTable:
    """The file's name table, which is made once for each version of it."""
    data = read_derived(kept)
    table = form.scan(file) if data is None else NameTable(data)
    with suppress(OSError):  # A read-only cache only costs time.
        if data is None:
            write_derived(kept, table.data)
        os.utime(kept.parent)  # This tells `gc` that the index is in use.
    return table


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
