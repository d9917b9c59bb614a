"""The name table: where a `repodata.json` holds each name's records.

Parsing a million records would take many seconds and gigabytes. One scan only finds their ends,
and its result is cached in a form that opens without being parsed.
"""

import json
import mmap
import os
import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from envbuild.fetch.http import Failure
from envbuild.util.files import write_file

TABLES = ("packages", "packages.conda")
V3, REMOVED = "v3", "removed"
# Raise it when the content of a table changes. Cached ones are then made again.
_FORMAT = 1
_NAME = re.compile(r"[\w.+-]+", re.ASCII)
_as_json = json.JSONEncoder(separators=(",", ":")).encode
_LARGEST_VALUE = 64 << 20
_RELEASE_EVERY = 16 << 20

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*")
_OPEN = re.compile(rb"\{\s*")
_KEY = re.compile(rb'"([^"\\]*(?:\\.[^"\\]*)*)"\s*:\s*')
_AFTER = re.compile(rb'\s*(?:,\s*(?=")|(?=\}))')
# A record ends at its first `}` if a file name comes next: a quote inside a string is escaped.
_REST = rb'-[^"-]*-[^"-]*"\s*:\s*\{[^}]*\}(?=\s*,\s*"[^"]*\.(?:conda|tar\.bz2)"\s*:)'
_RECORDS_OF_A_NAME = re.compile(rb'"([\w.+-]+)%s(?:\s*,\s*"\1%s){0,200}' % (_REST, _REST))


class NameTable:
    """Sorted lines of a name, a tab and JSON. The line with no name has the index's `info`.

    A name's JSON has its byte spans in each of the index's tables, as [start, end], and its file
    names that are `removed`. A table inside `v3` (CEP 48) is called `v3/conda`.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._lines = data.split(b"\n")

    @classmethod
    def of(cls, info: object, entries: Mapping[str, object]) -> "NameTable":
        lines = [f"{name}\t{_as_json(v)}" for name, v in entries.items() if _NAME.fullmatch(name)]
        lines.append(f"\t{_as_json(info if isinstance(info, dict) else {})}")
        return cls("\n".join(sorted(lines)).encode())

    @classmethod
    def load(cls, path: Path) -> "NameTable | None":
        """Read a cached table. Return None if it is missing, damaged or of another format."""
        with suppress(OSError):
            header, _, data = path.read_bytes().partition(b"\n")
            if header == _header(data):
                return cls(data)
        return None

    def save(self, path: Path) -> None:
        """Cache the table with a checksum, if the cache can be written."""
        with suppress(OSError):
            write_file(path, _header(self._data) + b"\n" + self._data)

    def get(self, name: str) -> Any:
        """Return a name's entry. It is None for an unknown name, and for the empty one."""
        return self._entry(name) if name else None

    def info(self, key: str) -> str:
        """Return a text in the index's `info`, or the empty one."""
        value = self._entry("").get(key)
        return value if isinstance(value, str) else ""

    def names(self) -> list[str]:
        return [line.partition(b"\t")[0].decode() for line in self._lines[1:]]

    def _entry(self, name: str) -> Any:
        key = f"{name}\t".encode()
        at = bisect_left(self._lines, key)
        line = self._lines[at] if at < len(self._lines) else b""
        return json.loads(line[len(key) :]) if line.startswith(key) else None


def _header(data: bytes) -> bytes:
    return f"format {_FORMAT} crc32 {zlib.crc32(data):08x}".encode()


def scan_index(path: Path) -> NameTable:
    """Make the name table of a `repodata.json`. An empty file is an empty index (CEP 36)."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return NameTable.of({}, {})
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            try:
                return _Scanner(data).document()
            except (ValueError, RecursionError):
                raise Failure("the index is truncated, or is not JSON", 3) from None


class _Scanner:
    """One pass over the index. It raises ValueError where that is not JSON."""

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
        """Note the spans of one table's records, joining neighbours of the same name."""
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
        """Yield before each member of an object. The caller reads one or more."""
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
        """Parse the next value, from a window that grows until it holds all of it."""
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
