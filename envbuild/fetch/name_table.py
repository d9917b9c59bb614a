"""What an index holds for each package name, in a form that opens without being parsed."""

import json
import re
import zlib
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from envbuild.util.sharing import make_directories, share_like_parent

# Raise it when the content of a derived file changes. Older files are then made again.
_FORMAT = 1
_NAME = re.compile(r"[\w.+-]+", re.ASCII)
_as_json = json.JSONEncoder(separators=(",", ":")).encode


class NameTable:
    """Sorted lines of a name, a tab and JSON. The line with no name has the index's `info`."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._lines = data.split(b"\n")

    @classmethod
    def of(
        cls, info: object, entries: Mapping[str, object], encode: Callable[[Any], str] = _as_json
    ) -> "NameTable":
        lines = [f"{name}\t{encode(v)}" for name, v in entries.items() if _NAME.fullmatch(name)]
        lines.append(f"\t{_as_json(info if isinstance(info, dict) else {})}")
        return cls("\n".join(sorted(lines)).encode())

    def get(self, name: str) -> Any:
        """None for a name that it lacks, as for the empty name of a malformed dependency."""
        return self._entry(name) if name else None

    def _entry(self, name: str) -> Any:
        key = f"{name}\t".encode()
        at = bisect_left(self._lines, key)
        line = self._lines[at] if at < len(self._lines) else b""
        return json.loads(line[len(key) :]) if line.startswith(key) else None

    def info(self, key: str) -> str:
        value = self._entry("").get(key)
        return value if isinstance(value, str) else ""

    def names(self) -> list[str]:
        return [line.partition(b"\t")[0].decode() for line in self._lines[1:]]


def write_derived(path: Path, data: bytes) -> None:
    """It is written in place, which is quick. A reader takes half of it for a missing file."""
    make_directories(path.parent)
    path.unlink(missing_ok=True)  # It may be another user's.
    path.write_bytes(_header(data) + b"\n" + data)
    share_like_parent(path)


def read_derived(path: Path | str) -> bytes | None:
    """None for a file that is missing, damaged or of another format."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        header, _, data = file.read().partition(b"\n")
        if header == _header(data):
            return data
    return None


def _header(data: bytes) -> bytes:
    return f"format {_FORMAT} crc32 {zlib.crc32(data):08x}".encode()
