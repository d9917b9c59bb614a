"""The GPUs that a `.nv_fatbin` section has code for. Nothing is decompressed."""

import mmap
import struct
from typing import NamedTuple

from envbuild.knowledge.gpus import runs_natively
from envbuild.util.versions import numbers

_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<6xHQ")  # header size, size of the entries
# kind, header size, payload size, SM number, flags, size when decompressed
_ENTRY = struct.Struct("<H2xIQ12xI8xQ8xQ")
_PTX, _SASS = 1, 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}
_COMPRESSED = 0x2000 | 0x8000
# No function fits in fewer bytes than these.
_LEAST_CODE = {_PTX: 100, _SASS: 1500}
_MOST_WITHOUT_CODE = 1 << 14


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
            kind, header_size, size, number, flags, full_size = _ENTRY.unpack_from(data, at)
            payload = at + max(header_size, _ENTRY.size)
            at = payload + size
            if kind not in (_PTX, _SASS):
                continue
            # nvcc leaves an entry even for a file with no kernel, and NVIDIA ships such files.
            if flags & _COMPRESSED:
                is_empty = 0 < full_size < _LEAST_CODE[kind]
            else:
                is_empty = size < _MOST_WITHOUT_CODE and _is_bare_cubin(data[payload:at])
            if not is_empty:
                suffix = "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
                found.add(GpuCode(kind == _PTX, number, suffix))
        at = container_end
    return found


def _is_bare_cubin(payload: bytes) -> bool:
    return b".symtab" in payload and b".text." not in payload
