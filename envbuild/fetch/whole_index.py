"""A `repodata.json`, of which only the records of the names that are asked for are parsed."""

import json
import os
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import rattler

from envbuild.errors import DownloadFailed
from envbuild.fetch.cache import Cache
from envbuild.fetch.index_files import IndexFormat, NameListing, file_stamp
from envbuild.fetch.name_table import REMOVED, TABLES, V3, NameTable, scan_index
from envbuild.util.files import digest_of
from envbuild.util.urls import Location

INDEX_LIMIT = 1 << 30


def _keep_name_table(new: Path, final: Path) -> None:
    """Scan an index as it arrives, so that a damaged one never enters the cache."""
    scan_index(new).save(final.with_suffix(".names"))


WHOLE = IndexFormat(
    ("repodata.json.zst", "repodata.json"), "note.json", ".json", INDEX_LIMIT, _keep_name_table
)


class WholeIndex:
    """The index `file` of the channel's directory `folder`.

    Its records name `alias` as their channel. `on_unreadable` gets the file name of each record
    that is passed over.
    """

    def __init__(
        self,
        cache: Cache,
        folder: Location,
        file: Path,
        alias: str,
        on_unreadable: Callable[[str], None],
    ) -> None:
        self.folder, self._on_unreadable = folder, on_unreadable
        self._subdir = folder.text.rpartition("/")[2]
        self._channel = rattler.Channel(alias)
        is_copy = not (folder.is_local and file.parent == folder.path)
        self._copy = file if is_copy else None
        if is_copy:
            self._table = _name_table(file, file.with_suffix(".names"))
        else:
            self._table = _local_name_table(cache, folder, file)
        # A mirror that envbuild made holds the files itself, and says where they came from.
        self.base_url = self._table.info("origin_base_url") or self._table.info("base_url")
        # It stays open, since another command may replace it with a newer one.
        self._descriptor = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def names(self) -> list[str]:
        return self._table.names()

    def read(self, names: Iterable[str]) -> dict[str, NameListing]:
        """Return what the index lists under each of the names that it has."""
        entries = {name: self._table.get(name) for name in names}
        return {name: self._listing(name, entry) for name, entry in entries.items() if entry}

    def _listing(self, name: str, entry: dict[str, Any]) -> NameListing:
        document = cut_out(self._descriptor, entry)
        records = self._parsed(document)
        if records is None:
            records = self._parsed(self._without_unreadable(name, document))
        removed = [file for file in entry.get(REMOVED, []) if file.endswith((".conda", ".tar.bz2"))]
        return NameListing(records or [], removed)

    def _parsed(self, document: bytes) -> list[rattler.RepoDataRecord] | None:
        try:
            data = rattler.SparseRepoData.from_bytes(self._channel, self._subdir, document)
            return data.load_all_records()
        except Exception:  # py-rattler's errors share no base class.
            return None

    def _without_unreadable(self, name: str, document: bytes) -> bytes:
        """Drop the records that py-rattler cannot read, since one must not stop a solve."""
        try:
            index = json.loads(document.decode(errors="replace"))
        except ValueError:
            raise self._damaged(name) from None
        index[REMOVED] = [file for file in index[REMOVED] if file.endswith((".conda", ".tar.bz2"))]
        for key, table in [*index.items(), *index[V3].items()]:
            if key in (V3, REMOVED):
                continue
            for file in sorted(table):
                alone = {key: {file: table[file]}}
                alone = alone if key in TABLES else {V3: alone}
                if self._parsed(json.dumps(alone).encode()) is None:
                    self._on_unreadable(file)
                    del table[file]
        return json.dumps(index).encode()

    def _damaged(self, name: str) -> DownloadFailed:
        """Drop the cached copy, so that the next command fetches it again, and return the error."""
        if self._copy:
            with suppress(OSError):
                self._copy.unlink()
        return DownloadFailed(
            f"the index {self.folder}/repodata.json is truncated, or is not JSON, "
            f"in the records of {name}",
            hint="try again, or add a mirror to channels.yaml",
        )


def cut_out(descriptor: int, entry: dict[str, Any]) -> bytes:
    """Return a `repodata.json` with the records of one entry of the name table alone."""
    members = {REMOVED: json.dumps(entry.get(REMOVED, [])).encode()}
    v3: dict[str, bytes] = {}
    for table, spans in entry.items():
        if table != REMOVED:
            pieces = (os.pread(descriptor, end - start, start) for start, end in spans)
            outer, _, key = table.rpartition("/")
            (v3 if outer else members)[key] = b"{%s}" % b",".join(pieces)
    return _json_object(members | {V3: _json_object(v3)})


def _json_object(members: dict[str, bytes]) -> bytes:
    return b"{%s}" % b",".join(b'"%s":%s' % (key.encode(), text) for key, text in members.items())


def _name_table(file: Path, kept: Path) -> NameTable:
    """Return the table that is cached at `kept`, or make it."""
    table = NameTable.load(kept)
    if table is None:
        table = scan_index(file)
        table.save(kept)
    return table


def _local_name_table(cache: Cache, folder: Location, file: Path) -> NameTable:
    """Return the table of an index that is read in place. One is cached for its latest version."""
    if not cache.is_writable():
        return scan_index(file)
    kept = cache.index_directory(folder) / f"{digest_of(file_stamp(file))}.names"
    with suppress(OSError):
        os.utime(kept.parent)  # This tells `gc` that the index is in use.
        for outdated in set(kept.parent.glob("*.names")) - {kept}:
            outdated.unlink()
    return _name_table(file, kept)
