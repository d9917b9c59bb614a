"""A reader of ELF files, for what the dynamic loader would learn from one.

pyelftools takes about twenty times as long over an environment, so it only judges this in tests.
"""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from envbuild.verify.fatbin import GpuCode, read_fatbins

_MACHINES = {
    2: "sparc",
    3: "i386",
    8: "mips",
    20: "ppc",
    21: "ppc64",
    22: "s390x",
    40: "arm",
    62: "x86_64",
    183: "aarch64",
    243: "riscv",
}
_ET_EXEC, _ET_DYN = 2, 3
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_DT_VERDEF, _DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_SHT_PROGBITS = 1
_VER_FLG_WEAK = 2


class DamagedElf(Exception):
    """A file begins as an ELF file does, and cannot be read as one."""


@dataclass
class Elf:
    """What an ELF file needs and provides.

    Only `machine` is read from a 32-bit or big-endian file, since no target runs one.
    """

    machine: str
    needed: list[str] = field(default_factory=list)
    soname: str = ""
    interpreter: str = ""
    rpath: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)
    # The symbol versions that it needs, by the library that must define them.
    versions_from: dict[str, set[str]] = field(default_factory=dict)
    defined_versions: set[str] = field(default_factory=set)
    gpu_code: set[GpuCode] = field(default_factory=set)


def read_elf(path: str) -> Elf | None:
    """Read a CPU's program or shared library. Return None for any other file."""
    with open(path, "rb", buffering=0) as file:
        head = file.read(20)
        if len(head) < 20 or not head.startswith(b"\x7fELF"):
            return None
        is_64_bit, is_little = head[4] == 2, head[5] == 1
        kind, number = struct.unpack_from("<HH" if is_little else ">HH", head, 16)
        if kind not in (_ET_EXEC, _ET_DYN) or number not in _MACHINES:
            return None
        machine = _MACHINES[number]
        if not (is_64_bit and is_little):
            return Elf("x32" if machine == "x86_64" else machine)
        elf = Elf("ppc64le" if machine == "ppc64" else machine)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                _read_dynamic(data, elf)
                for start, end in _sections_named(data, ".nv_fatbin"):
                    elf.gpu_code |= read_fatbins(data, start, end)
            except (struct.error, LookupError, OverflowError, ValueError):
                raise DamagedElf from None
        return elf


def _read_dynamic(data: mmap.mmap, elf: Elf) -> None:
    """Fill in `elf` from the program headers and the dynamic section."""
    table, entry_size, count = struct.unpack_from("<Q14xHH", data, 32)
    segments = [struct.unpack_from("<I4xQQ8xQ", data, table + i * entry_size) for i in range(count)]
    loaded = [segment[1:] for segment in segments if segment[0] == _PT_LOAD]
    if any(size and offset + size > len(data) for offset, _, size in loaded):
        raise DamagedElf

    def offset_of(address: int) -> int:
        for offset, start, size in loaded:
            if start <= address < start + size:
                return int(offset + address - start)
        raise DamagedElf

    for kind, offset, _, size in segments:
        if kind == _PT_INTERP and size:
            elf.interpreter = _string(data, offset)
    tags = []
    for _, offset, _, size in (segment for segment in segments if segment[0] == _PT_DYNAMIC):
        for tag, value in struct.iter_unpack("<qQ", data[offset : offset + size]):
            if tag == 0:
                break
            tags.append((tag, value))
    if not tags:
        return
    strings = offset_of(dict(tags)[_DT_STRTAB])
    for tag, value in tags:
        if tag == _DT_NEEDED:
            elf.needed.append(_string(data, strings + value))
        elif tag == _DT_SONAME:
            elf.soname = _string(data, strings + value)
        elif tag == _DT_RPATH:
            elf.rpath = _string(data, strings + value).split(":")
        elif tag == _DT_RUNPATH:
            elf.runpath = _string(data, strings + value).split(":")
        elif tag == _DT_VERNEED:
            for at, (library, first) in _chain(data, offset_of(value), "<4xIII"):
                versions = elf.versions_from.setdefault(_string(data, strings + library), set())
                for _, (flags, name) in _chain(data, at + first, "<4xH2xII"):
                    if not flags & _VER_FLG_WEAK:
                        versions.add(_string(data, strings + name))
        elif tag == _DT_VERDEF:
            for at, (first,) in _chain(data, offset_of(value), "<12xII"):
                (name,) = struct.unpack_from("<I", data, at + first)
                elf.defined_versions.add(_string(data, strings + name))


def _chain(data: mmap.mmap, at: int, layout: str) -> Iterator[tuple[int, list[int]]]:
    """Yield the offset and fields of linked records, each ending with the distance to the next."""
    step = -1
    while step:
        *fields, step = struct.unpack_from(layout, data, at)
        yield at, fields
        at += step


def _sections_named(data: mmap.mmap, wanted: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each section of one name."""
    table, entry_size, count, names_index = struct.unpack_from("<Q10xHHH", data, 40)
    sections = [struct.unpack_from("<II16xQQ", data, table + i * entry_size) for i in range(count)]
    for name, kind, offset, size in sections:
        if kind == _SHT_PROGBITS and _string(data, sections[names_index][2] + name) == wanted:
            yield offset, offset + size


def _string(data: mmap.mmap, at: int) -> str:
    end = data.find(b"\0", at)
    if end < 0:
        raise DamagedElf
    return data[at:end].decode(errors="replace")
