"""The GPUs that a `.nv_fatbin` section has code for, from its headers alone."""

import mmap
import struct
from typing import NamedTuple

from envbuild.config.platforms import numbers, runs_natively

_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<6xHQ")  # header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header size, payload size, SM number, flags
_PTX, _SASS = 1, 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}


class GpuCode(NamedTuple):
    """The suffix "a" ties code to one capability, as in sm_90a, and "f" to one major version."""

    is_ptx: bool
    number: int
    suffix: str = ""

    def serves(self, gpu: str) -> bool:
        built_for = f"{self.number // 10}.{self.number % 10}"
        if self.suffix == "a":
            return built_for == gpu
        if self.is_ptx and not self.suffix:
            return numbers(built_for) <= numbers(gpu)
        return runs_natively(built_for, gpu)

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.number}{self.suffix}"


def read_fatbins(data: mmap.mmap, start: int, end: int) -> set[GpuCode]:
    """The linker joins one container for each source file, with padding between them."""
    found = set()
    at = start
    while (at := data.find(_MAGIC, at, end)) >= 0:
        header_size, size = _CONTAINER.unpack_from(data, at)
        at += max(header_size, _CONTAINER.size)
        container_end = min(at + size, end)
        while at + _ENTRY.size <= container_end:
            kind, header_size, size, number, flags = _ENTRY.unpack_from(data, at)
            if kind in (_PTX, _SASS):
                suffix = "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
                found.add(GpuCode(kind == _PTX, number, suffix))
            at += max(header_size, _ENTRY.size) + size
        at = container_end
    return found
