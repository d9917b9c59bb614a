"""A reader of `.hip_fatbin` sections, which tells the AMD GPUs that a file has code for.

Such a section holds one of clang's offload bundles for each source file, with padding between
them. A bundle begins with a table of its targets, so the code itself is never read.
"""

import mmap
import re
import struct
import zlib

from envbuild.elf.gpu_code import SPIRV, GpuCode

_PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
# A compressed bundle states its version, and then its method: zlib or zstd.
_START = re.compile(_PLAIN + rb"|CCOB(?P<version>[\1-\3])\0(?P<method>[\0\1])\0")
_ZLIB = b"\0"
# The header of a compressed bundle, by version. Since the second, it has the bundle's whole size.
_HEADERS = {1: struct.Struct("<20x"), 2: struct.Struct("<8xI12x"), 3: struct.Struct("<8xQ16x")}
_TABLE = struct.Struct(f"<{len(_PLAIN)}xQ")  # number of entries
_ENTRY = struct.Struct("<QQQ")  # offset and size of the code, length of its name
# As in hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-. The host has an empty entry of another form.
_NAME = re.compile(rf"-amd-amdhsa-.*?(gfx[\w-]+|{SPIRV})([:+].*)?")
_LONGEST_TABLE = 1 << 15
# Compressed bytes are taken a few at a time, since each can stand for thousands.
_STEP = 1 << 9
_LARGEST_WINDOW = 1 << 31


def read_bundles(data: mmap.mmap, start: int, end: int) -> set[GpuCode]:
    """Return the kinds of GPU code in a section."""
    found: set[GpuCode] = set()
    at = start
    while bundle := _START.search(data, at, end):
        at = bundle.start()
        if bundle["version"]:
            table, size = _unpack_table(data, bundle, end)
            codes, _ = _read_table(table)
        else:
            codes, size = _read_table(data[at : min(at + _LONGEST_TABLE, end)])
        found |= codes
        at = min(max(at + size, bundle.end()), end)
    return found


def _read_table(beginning: bytes) -> tuple[set[GpuCode], int]:
    """Return the kinds of code in a plain bundle, and its size. A cut table gives what it has."""
    codes: set[GpuCode] = set()
    if not beginning.startswith(_PLAIN) or len(beginning) < _TABLE.size:
        return codes, 0
    (count,) = _TABLE.unpack_from(beginning)
    at, bundle_size = _TABLE.size, 0
    while count and at + _ENTRY.size <= len(beginning):
        offset, size, length = _ENTRY.unpack_from(beginning, at)
        at += _ENTRY.size
        name = _NAME.search(beginning[at : at + length].decode(errors="replace"))
        if name and size:
            codes.add(GpuCode(name[1] == SPIRV, name[1], name[2] or ""))
        at, count, bundle_size = at + length, count - 1, max(bundle_size, offset + size)
    return codes, bundle_size


def _unpack_table(data: mmap.mmap, bundle: re.Match[bytes], end: int) -> tuple[bytes, int]:
    """Return the unpacked beginning of a compressed bundle, and the size that it is stored in.

    Where the header does not tell that size, all of the bundle is unpacked to find its end.
    """
    import zstandard

    header = _HEADERS[ord(bundle["version"])]
    (stated_size,) = header.unpack_from(data, bundle.start()) or (0,)
    stream = (
        zlib.decompressobj()
        if bundle["method"] == _ZLIB
        else zstandard.ZstdDecompressor(max_window_size=_LARGEST_WINDOW).decompressobj()
    )
    beginning, at = b"", bundle.start() + header.size
    while at < end and not stream.eof and not (stated_size and len(beginning) == _LONGEST_TABLE):
        packed = data[at : min(at + _STEP, end)]
        try:
            beginning += stream.decompress(packed)[: _LONGEST_TABLE - len(beginning)]
        except (zlib.error, zstandard.ZstdError):
            break
        at += len(packed) - len(stream.unused_data)
    return beginning, stated_size or at - bundle.start()
