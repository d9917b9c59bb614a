"""A reader of `.nv_fatbin` sections, which tells the NVIDIA GPUs that a file has code for."""

import io
import mmap
import re
import struct
from contextlib import suppress

from envbuild.elf.gpu_code import GpuCode

_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<6xHQ")  # header size, size of the entries
# kind, header size, padded size, compressed size, minor and major version, SM number, flags
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ16x")
_PTX, _SASS = 1, 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}
_LZ4, _ZSTD = 0x2000, 0x8000
_BEGINNING = 1 << 16
# Enough compressed bytes for that beginning: a zstd block holds up to 128 kB.
_MOST_TO_READ = 1 << 18


def read_fatbins(data: mmap.mmap, start: int, end: int) -> set[GpuCode]:
    """Return the kinds of GPU code in a section.

    The linker joins one container for each source file, with padding between them.
    """
    found: set[GpuCode] = set()
    at = start
    while (at := data.find(_MAGIC, at, end)) >= 0:
        header_size, size = _CONTAINER.unpack_from(data, at)
        at += max(header_size, _CONTAINER.size)
        container_end = min(at + size, end)
        while at + _ENTRY.size <= container_end:
            kind, header_size, size, packed, minor, major, number, flags = _ENTRY.unpack_from(
                data, at
            )
            payload = at + max(header_size, _ENTRY.size)
            at = payload + size
            suffix = "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
            isa = (major, minor) if kind == _PTX else (0, 0)
            code = GpuCode(kind == _PTX, f"{number // 10}.{number % 10}", suffix, isa)
            if kind in (_PTX, _SASS) and code not in found:
                stored = data[payload : payload + min(packed or size, size, _MOST_TO_READ)]
                if not _is_empty(code, _beginning(stored, flags)):
                    found.add(code)
        at = container_end
    return found


def _is_empty(code: GpuCode, beginning: bytes) -> bool:
    """Return whether an entry holds no kernel.

    nvcc leaves an entry even for a file that has none, and NVIDIA ships such files.
    """
    if code.is_ptx:
        is_whole = b".version" in beginning and len(beginning) < _BEGINNING
        return is_whole and not re.search(rb"\.(entry|func)\b", beginning)
    # A cubin begins with the names of its sections, and each function has one.
    return b".symtab" in beginning and b".text." not in beginning


def _beginning(stored: bytes, flags: int) -> bytes:
    """Unpack the beginning of an entry. A damaged one gives nothing, and so counts as code."""
    if flags & _ZSTD:
        import zstandard

        with suppress(zstandard.ZstdError):
            return zstandard.ZstdDecompressor().stream_reader(stored).read(_BEGINNING)
        return b""
    return _unpack_lz4(stored) if flags & _LZ4 else stored[:_BEGINNING]


def _unpack_lz4(block: bytes) -> bytes:
    """Unpack the beginning of an LZ4 block. The usual libraries unpack only whole ones."""
    out, stream = bytearray(), io.BytesIO(block)

    def length(nibble: int) -> int:
        more = 255 if nibble == 15 else 0
        while more == 255:
            more = int.from_bytes(stream.read(1), "little")
            nibble += more
        return nibble

    while len(out) < _BEGINNING and (token := stream.read(1)):
        out += stream.read(length(token[0] >> 4))
        distance = int.from_bytes(stream.read(2), "little")
        if not 0 < distance <= len(out):
            break
        size = min(length(token[0] & 15) + 4, _BEGINNING)
        out += (out[-distance:][:size] * (size // distance + 1))[:size]
    return bytes(out)
