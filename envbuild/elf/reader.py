"""A reader of ELF files, for what the dynamic loader would learn from one.

pyelftools takes about twenty times as long over an environment, so it only judges this in tests.
"""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envbuild.elf.fatbin import read_fatbins
from envbuild.elf.gpu_code import GpuCode
from envbuild.elf.offload_bundles import read_bundles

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
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_GNU_STACK = 1, 2, 3, 0x6474E551
_PF_X = 1
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_DT_BIND_NOW, _DT_FLAGS, _DF_BIND_NOW = 24, 30, 8
_DT_VERDEF, _DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_SHT_PROGBITS, _SHT_DYNSYM, _SHT_VERNEED, _SHT_VERSYM = 1, 11, 0x6FFFFFFE, 0x6FFFFFFF
_STB_GLOBAL = 1
_VER_FLG_WEAK = 2
_GPU_SECTIONS = {".nv_fatbin": read_fatbins, ".hip_fatbin": read_bundles}
_MALFORMED = (struct.error, LookupError, OverflowError, ValueError)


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
    # The largest page size at which it can be mapped.
    alignment: int = 0
    needs_executable_stack: bool = False
    # The loader looks up all its symbols at once, and not each when it is first used.
    binds_now: bool = False

    def plain(self) -> dict[str, Any]:
        """Return it as values that JSON can hold."""
        return vars(self) | {
            "versions_from": {name: sorted(each) for name, each in self.versions_from.items()},
            "defined_versions": sorted(self.defined_versions),
            "gpu_code": sorted(self.gpu_code),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Elf":
        elf = cls(**plain)
        elf.versions_from = {name: set(each) for name, each in plain["versions_from"].items()}
        elf.defined_versions = set(plain["defined_versions"])
        elf.gpu_code = {GpuCode._make([*code, tuple(isa)]) for *code, isa in plain["gpu_code"]}
        return elf


class Symbols(NamedTuple):
    """A file's dynamic symbols. Each needed one maps to the library that its version names, or "".

    Weak ones, which a file can do without, are not among the needed.
    """

    defined: set[bytes]
    needed: dict[bytes, str]


class _Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int


def read_elf(path: str, *, in_full: bool = True) -> Elf | None:
    """Read a CPU's program or shared library. Return None for any other file.

    Without `in_full`, its symbol versions and GPU code are left out.
    """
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
                _read_dynamic(data, elf, with_versions=in_full)
                if in_full:
                    elf.gpu_code = _read_gpu_code(data)
            except _MALFORMED:
                raise DamagedElf from None
        return elf


def _read_dynamic(data: mmap.mmap, elf: Elf, *, with_versions: bool) -> None:
    """Fill in `elf` from the program headers and the dynamic section."""
    table, entry_size, count = struct.unpack_from("<Q14xHH", data, 32)
    headers = [
        struct.unpack_from("<IIQQ8xQ8xQ", data, table + i * entry_size) for i in range(count)
    ]
    segments = [(kind, offset, address, size) for kind, _, offset, address, size, _ in headers]
    loaded = [segment[1:] for segment in segments if segment[0] == _PT_LOAD]
    elf.alignment = min((header[-1] for header in headers if header[0] == _PT_LOAD), default=0)
    # Only on x86 does the loader take a file that says nothing to need one.
    stack = [flags & _PF_X for kind, flags, *_ in headers if kind == _PT_GNU_STACK]
    elf.needs_executable_stack = any(stack) if stack else elf.machine == "x86_64"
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
    values = dict(tags)
    strings = offset_of(values[_DT_STRTAB])
    elf.binds_now = _DT_BIND_NOW in values or bool(values.get(_DT_FLAGS, 0) & _DF_BIND_NOW)
    for tag, value in tags:
        if tag == _DT_NEEDED:
            elf.needed.append(_string(data, strings + value))
        elif tag == _DT_SONAME:
            elf.soname = _string(data, strings + value)
        elif tag == _DT_RPATH:
            elf.rpath = _string(data, strings + value).split(":")
        elif tag == _DT_RUNPATH:
            elf.runpath = _string(data, strings + value).split(":")
        elif tag == _DT_VERNEED and with_versions:
            for at, (library, first) in _chain(data, offset_of(value), "<4xIII"):
                versions = elf.versions_from.setdefault(_string(data, strings + library), set())
                for _, (flags, name) in _chain(data, at + first, "<4xH2xII"):
                    if not flags & _VER_FLG_WEAK:
                        versions.add(_string(data, strings + name))
        elif tag == _DT_VERDEF and with_versions:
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


def _sections(data: mmap.mmap) -> list[_Section]:
    table, entry_size, count = struct.unpack_from("<Q10xHH", data, 40)
    places = (table + i * entry_size for i in range(count))
    return [_Section(*struct.unpack_from("<II16xQQI", data, at)) for at in places]


def _read_gpu_code(data: mmap.mmap) -> set[GpuCode]:
    """Return the kinds of code in the sections that NVIDIA's and AMD's compilers write."""
    found: set[GpuCode] = set()
    sections, (names_index,) = _sections(data), struct.unpack_from("<H", data, 62)
    for name, kind, offset, size, _ in sections:
        if kind != _SHT_PROGBITS:
            continue
        if read := _GPU_SECTIONS.get(_string(data, sections[names_index].offset + name)):
            found |= read(data, offset, min(offset + size, len(data)))
    return found


def read_symbols(path: str) -> Symbols | None:
    """Read the symbols of a 64-bit ELF file, unless it has lost its section headers."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _read_symbols(data)
        except _MALFORMED:
            raise DamagedElf from None


def _read_symbols(data: mmap.mmap) -> Symbols | None:
    sections = _sections(data)
    by_kind = {section.kind: section for section in sections}
    if not (table := by_kind.get(_SHT_DYNSYM)):
        return None
    strings = sections[table.link]
    text = data[strings.offset : strings.offset + strings.size]
    libraries = {}
    if needs := by_kind.get(_SHT_VERNEED):
        for at, (library, first) in _chain(data, needs.offset, "<4xIII"):
            for _, (index,) in _chain(data, at + first, "<6xH4xI"):
                libraries[index] = _string(data, strings.offset + library)
    entries = list(struct.iter_unpack("<IBxH16x", data[table.offset : table.offset + table.size]))
    end = text.index
    symbols = Symbols({text[at : end(0, at)] for at, _, section in entries if section}, {})
    for number, (at, info, section) in enumerate(entries):
        if not section and info >> 4 == _STB_GLOBAL:
            versions = by_kind.get(_SHT_VERSYM)
            index = (
                struct.unpack_from("<H", data, versions.offset + 2 * number)[0] if versions else 0
            )
            symbols.needed[text[at : end(0, at)]] = libraries.get(index, "")
    return symbols


def _string(data: mmap.mmap, at: int) -> str:
    end = data.find(b"\0", at)
    if end < 0:
        raise DamagedElf
    return data[at:end].decode(errors="replace")
