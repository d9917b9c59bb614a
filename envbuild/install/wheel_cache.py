"""Built wheels in the cache, in a form that any prefix can install.

The path of the prefix that built a wheel is taken out, and the next prefix's is put in. A binary
must keep its length, so a shorter path is padded with slashes.
"""

import hashlib
import os
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import InstallFailed
from envbuild.install.build_reads import BuildReads
from envbuild.install.wheels import record_rows
from envbuild.util.files import (
    hash_file,
    json_text,
    read_cached_json,
    replacing,
    share_like_parent,
    write_file,
)
from envbuild.util.records import Schema, UnknownKey, decode

FORMAT = 1
_ELF_64_LITTLE = b"\x7fELF\x02\x01"
_SHT_STRTAB, _SHT_NOBITS, _SHF_ALLOC = 3, 8, 2
# In a binary, the path of a source file or header serves only for messages.
_SOURCE_FILE = re.compile(rb"[^\0\s]*\.(h|hh|hpp|hxx|inl|tcc|cuh|c|cc|cpp|cxx|cu|pyx|pxd|rs)\b")


class BuildPlace(NamedTuple):
    """Where a wheel was built. The other paths start at `prefix`."""

    prefix: str
    # The environment's site-packages.
    library: str
    work: str
    # The directory in `work` that stood for `library` in an isolated build.
    borrowed: str


class PrefixHoles(NamedTuple):
    """The files of a wheel that need their prefix. `room` is the longest that its binaries take."""

    placeholders: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    room: int | None = None

    def fit(self, prefix: str) -> bool:
        return self.room is None or len(os.fsencode(prefix)) <= self.room

    def fill(self, prefix: str, data: bytes) -> bytes:
        """Return the content of one of the `files`, with a prefix in its holes."""
        path = os.fsencode(prefix)
        for hole in map(str.encode, self.placeholders):
            data = data.replace(hole, path.ljust(len(hole), b"/") if b"\0" in data else path)
        return data


class BuiltWheel(NamedTuple):
    file: Path
    sha256: str
    holes: PrefixHoles
    # What its build found, which each install of it repeats.
    warning: str


class Dependence(NamedTuple):
    """What a build read, and the digests of its inputs: of all, and of those that it read."""

    reads: BuildReads
    of_all: str
    of_read: str


class _WheelNote(NamedTuple):
    format: int
    filename: str
    sha256: str
    holes: PrefixHoles
    warning: str = ""


class CachedBuild:
    """The directory of one build in the cache: its wheel, a note about that, and its log."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.log = directory / "build.log"
        self._note = directory / "wheel.json"
        self._reads = directory / "reads.json"

    def dependence(self) -> Dependence | None:
        """Return what the wheel depends on, if that was recorded when this very wheel was built."""
        stored = read_cached_json(self._reads)
        try:
            is_current = stored["wheel"] == read_cached_json(self._note)["sha256"]
            return decode(Dependence, stored["depends"]) if is_current else None
        except (KeyError, TypeError, ValueError, UnknownKey):
            return None

    def note_dependence(self, dependence: Dependence) -> None:
        """Record what the wheel that was just kept depends on."""
        wheel = read_cached_json(self._note).get("sha256")
        write_file(
            self._reads, json_text({"wheel": wheel, "depends": Schema({}).encode(dependence)})
        )

    def wheel_for(self, prefix: str) -> BuiltWheel | None:
        """Return the wheel, or None if it is absent, damaged or has no room for a prefix."""
        try:
            note = decode(_WheelNote, read_cached_json(self._note))
            wheel = self.directory / Path(note.filename).name
            is_sound = note.format == FORMAT and hash_file(wheel) == note.sha256
        except (OSError, TypeError, ValueError, UnknownKey):
            return None
        is_usable = is_sound and note.holes.fit(prefix)
        return BuiltWheel(wheel, note.sha256, note.holes, note.warning) if is_usable else None

    def keep(self, wheel: Path, place: BuildPlace, warning: str = "") -> None:
        """Store a new wheel, less the path of the prefix that built it."""
        with replacing(self.directory / wheel.name) as scratch:
            try:
                holes = _without_prefix(wheel, scratch, place)
            except zipfile.BadZipFile as error:
                raise InstallFailed(f"the build made an unreadable {wheel.name}: {error}") from None
            share_like_parent(scratch)
            note = _WheelNote(FORMAT, wheel.name, hash_file(scratch), holes, warning)
        write_file(self._note, json_text(Schema({}).encode(note)))


def _without_prefix(wheel: Path, target: Path, place: BuildPlace) -> PrefixHoles:
    """Copy a wheel to `target` with no trace of its prefix, and return where it needs one."""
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
    return PrefixHoles(
        tuple(placeholders), tuple(holes), min(filter(None, holes.values()), default=None)
    )


def _placeholder(prefix: bytes) -> bytes:
    return b"/@envbuild-prefix".ljust(len(prefix), b"_")[: len(prefix) - 1] + b"@"


def _stripped(data: bytes, prefix: bytes, depth: int, place: BuildPlace) -> bytes:
    """Return one file's data with each use of the prefix replaced.

    An RPATH gets $ORIGIN, a path that nothing opens gets /nonexistent, and the rest a placeholder.
    """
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
    """Yield the sections of an ELF file. The only string table that is loaded holds the RPATH."""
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
    """Return how many directories below the prefix a wheel's file is installed."""
    parts = member.split("/")
    if not parts[0].endswith(".data") or len(parts) < 3:
        return len(library.split("/")) + len(parts) - 1
    above = {"data": 0, "scripts": 1, "headers": 3}.get(parts[1], len(library.split("/")))
    return above + len(parts) - 3


def _rewrite(wheel: Path, target: Path, change: Callable[[str, bytes], bytes]) -> None:
    """Copy a wheel with `change` applied to each file, and with a new RECORD."""
    rows = []
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(target, "w") as copy:
        records = [n for n in source.namelist() if re.fullmatch(r"[^/]+\.dist-info/RECORD", n)]
        for member in source.infolist():
            name = member.filename
            if member.is_dir() or name in records or "__pycache__" in name.split("/"):
                continue
            data = change(name, source.read(member))
            copy.writestr(member, data, compresslevel=1)
            rows.append((name, hashlib.sha256(data).hexdigest(), len(data)))
        for name in records[:1]:
            copy.writestr(zipfile.ZipInfo(name), record_rows([*rows, (name, "", 0)]))
