"""Taking a prefix's path out of a wheel that was built there, and putting another's in.

A binary keeps its length: a shorter path is padded with slashes.
"""

import base64
import csv
import hashlib
import io
import os
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

_ELF_64_LITTLE = b"\x7fELF\x02\x01"
_SHT_STRTAB, _SHT_NOBITS, _SHF_ALLOC = 3, 8, 2
# In a binary, the path of a source file or header serves only for messages.
_SOURCE_FILE = re.compile(rb"[^\0\s]*\.(h|hh|hpp|hxx|inl|tcc|cuh|c|cc|cpp|cxx|cu|pyx|pxd|rs)\b")


class Holes(NamedTuple):
    """Where a wheel needs its prefix. `room` is the longest one that its binaries can take."""

    placeholders: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    room: int | None = None

    def fit(self, prefix: str) -> bool:
        return self.room is None or len(os.fsencode(prefix)) <= self.room


class BuiltIn(NamedTuple):
    """`borrowed` stood for `library` while `work` existed. All three start at the prefix."""

    prefix: str
    library: str
    work: str
    borrowed: str


def without_prefix(wheel: Path, target: Path, place: BuiltIn) -> Holes:
    spellings = {os.fsencode(path) for path in (place.prefix, os.path.realpath(place.prefix))}
    holes: dict[str, int | None] = {}

    def strip(name: str, data: bytes) -> bytes:
        for prefix in sorted(spellings, key=len, reverse=True):
            if prefix in data:
                data = _stripped(data, prefix, _depth(name, place.library), place)
                if _placeholder(prefix) in data:
                    holes[name] = len(prefix) if b"\0" in data else None
        return data

    _rewrite(wheel, target, strip)
    placeholders = sorted({_placeholder(prefix).decode() for prefix in spellings})
    return Holes(tuple(placeholders), tuple(holes), min(filter(None, holes.values()), default=None))


def with_prefix(wheel: Path, target: Path, holes: Holes, prefix: str) -> None:
    path = os.fsencode(prefix)

    def fill(name: str, data: bytes) -> bytes:
        for hole in (each.encode() for each in holes.placeholders if name in holes.files):
            data = data.replace(hole, path.ljust(len(hole), b"/") if b"\0" in data else path)
        return data

    _rewrite(wheel, target, fill)


def _placeholder(prefix: bytes) -> bytes:
    return b"/@envbuild-prefix".ljust(len(prefix), b"_")[: len(prefix) - 1] + b"@"


def _stripped(data: bytes, prefix: bytes, depth: int, place: BuiltIn) -> bytes:
    is_binary = b"\0" in data
    borrowed, library = (prefix + os.fsencode(f"/{p}") for p in (place.borrowed, place.library))
    if len(library) <= len(borrowed) or not is_binary:
        data = data.replace(borrowed, library.ljust(len(borrowed) * is_binary, b"/"))
    sections = list(_sections(data))
    origin = b"/".join([b"$ORIGIN", *[b".."] * depth])
    work = os.fsencode(f"/{place.work}")

    def replacement(found: re.Match[bytes]) -> bytes:
        section = next((s for s in sections if found.start() in s.span), None)
        if section and section.is_for_loader and len(origin) <= len(prefix):
            return origin.ljust(len(prefix), b"/")
        is_idle = (section and not section.is_loaded) or data.startswith(work, found.end())
        if is_binary and (is_idle or _SOURCE_FILE.match(data, found.end())):
            return b"/nonexistent".ljust(len(prefix), b"/")[: len(prefix)]
        return _placeholder(prefix)

    return re.sub(re.escape(prefix) + rb"(?![\w-])", replacement, data)


class _Section(NamedTuple):
    span: range
    is_loaded: bool
    is_for_loader: bool


def _sections(data: bytes) -> Iterator[_Section]:
    """The only table of strings that is loaded holds the RPATH, where $ORIGIN is understood."""
    if not data.startswith(_ELF_64_LITTLE) or len(data) < 64:
        return
    start, size, count = struct.unpack_from("<Q10xHH", data, 0x28)
    for at in range(start, min(start + size * count, len(data) - 39), size or 1):
        kind, flags, offset, length = struct.unpack_from("<4xIQ8xQQ", data, at)
        is_loaded = bool(flags & _SHF_ALLOC)
        if kind != _SHT_NOBITS:
            yield _Section(
                range(offset, offset + length), is_loaded, is_loaded and kind == _SHT_STRTAB
            )


def _depth(member: str, library: str) -> int:
    """How many directories below the prefix a wheel's file is installed."""
    parts = member.split("/")
    if not parts[0].endswith(".data") or len(parts) < 3:
        return len(library.split("/")) + len(parts) - 1
    above = {"data": 0, "scripts": 1, "headers": 3}.get(parts[1], len(library.split("/")))
    return above + len(parts) - 3


def _rewrite(wheel: Path, target: Path, change: Callable[[str, bytes], bytes]) -> None:
    listing = io.StringIO()
    rows = csv.writer(listing, lineterminator="\n")
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(target, "w") as copy:
        records = [n for n in source.namelist() if re.fullmatch(r"[^/]+\.dist-info/RECORD", n)]
        for member in source.infolist():
            name = member.filename
            if member.is_dir() or name in records or "__pycache__" in name.split("/"):
                continue
            data = change(name, source.read(member))
            copy.writestr(member, data, compresslevel=1)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", len(data)])
        for name in records[:1]:
            rows.writerow([name, "", ""])
            copy.writestr(zipfile.ZipInfo(name), listing.getvalue())
