"""One pass over a `repodata.json`, to find the bytes that hold each name's records.

Parsing a million records would take many seconds and gigabytes. This only finds their ends.
"""

import json
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envbuild.fetch.http import Failure
from envbuild.fetch.name_table import NameTable

TABLES = ("packages", "packages.conda")
V3, REMOVED = "v3", "removed"
_LARGEST_VALUE = 64 << 20
_RELEASE_EVERY = 16 << 20

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*")
_OPEN = re.compile(rb"\{\s*")
_KEY = re.compile(rb'"([^"\\]*(?:\\.[^"\\]*)*)"\s*:\s*')
_AFTER = re.compile(rb'\s*(?:,\s*(?=")|(?=\}))')
# A record ends at its first `}` if a file name comes next: a quote inside a string is escaped.
_REST = rb'-[^"-]*-[^"-]*"\s*:\s*\{[^}]*\}(?=\s*,\s*"[^"]*\.(?:conda|tar\.bz2)"\s*:)'
_RECORDS_OF_A_NAME = re.compile(rb'"([\w.+-]+)%s(?:\s*,\s*"\1%s){0,200}' % (_REST, _REST))


def scan_index(path: Path) -> NameTable:
    """For each name, a table's spans as [start, end] and the file names that are `removed`.

    A table inside `v3` (CEP 48) is called `v3/conda`. An empty file is an empty index (CEP 36).
    """
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return NameTable.of({}, {})
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            try:
                return _Scanner(data).document()
            except (ValueError, RecursionError):
                raise Failure("the index is truncated, or is not JSON", 3) from None


class _Scanner:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._at = self._released = 0
        self._entries: dict[str, dict[str, list[Any]]] = defaultdict(dict)

    def document(self) -> NameTable:
        info = None
        self._take(_START)
        for _ in self._members() if self._at < len(self._data) else ():
            key = self._key()
            if key in TABLES:
                self._table(key)
            elif key == V3 and self._is_at_object():
                for _ in self._members():
                    self._table(f"{V3}/{self._key()}")
            elif key == REMOVED:
                self._removed(self._value())
            elif key == "info":
                info = self._value()
            else:
                self._value()
        self._take(_START)
        if self._at != len(self._data):
            raise ValueError
        return NameTable.of(info, self._entries)

    def _table(self, table: str) -> None:
        if not self._is_at_object():
            self._value()
            return
        previous = None
        for _ in self._members():
            start = self._at
            if run := _RECORDS_OF_A_NAME.match(self._data, start):
                name, self._at = run[1].decode().lower(), run.end()
            else:
                name = _name_of(self._key())
                self._value()
            spans = self._entries[name].setdefault(table, [])
            if name == previous:
                spans[-1][1] = self._at
            else:
                spans.append([start, self._at])
            previous = name
            if self._at - self._released > _RELEASE_EVERY:
                self._data.madvise(mmap.MADV_DONTNEED)  # Else the whole file counts as memory.
                self._released = self._at

    def _removed(self, files: object) -> None:
        for file in files if isinstance(files, list) else ():
            if isinstance(file, str):
                self._entries[_name_of(file)].setdefault(REMOVED, []).append(file)

    def _members(self) -> Iterator[None]:
        """Stop before each member of an object. The caller reads one or more."""
        self._take(_OPEN)
        while self._data[self._at : self._at + 1] != b"}":
            yield None
            self._take(_AFTER)
        self._at += 1

    def _is_at_object(self) -> bool:
        return self._data[self._at : self._at + 1] == b"{"

    def _key(self) -> str:
        return self._take(_KEY)[1].decode("latin-1")

    def _value(self) -> Any:
        window = 2048
        while True:
            raw = self._data[self._at : self._at + window]
            text = raw.decode(errors="surrogateescape")
            try:
                value, end = json.JSONDecoder().raw_decode(text)
            except ValueError:
                if len(raw) < window or window >= _LARGEST_VALUE:
                    raise
                window *= 8
            else:
                self._at += len(text[:end].encode(errors="surrogateescape"))
                return value

    def _take(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        if not (found := pattern.match(self._data, self._at)):
            raise ValueError
        self._at = found.end()
        return found


def _name_of(file: str) -> str:
    return file.rsplit("-", 2)[0].lower()
