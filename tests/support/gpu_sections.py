"""The sections in which NVIDIA's and AMD's compilers put GPU code, with no real kernel in them."""

import struct
import zlib

import zstandard


def fatbin(*containers, payload=b".symtab\0.text.kernel", isa=(7, 0), packing=0):
    """Each container lists its code, as in "sm_70 compute_70", the way nvcc lays it out."""
    section = b""
    for container in containers:
        entries = b""
        for code in container.split():
            kind, _, number = code.rstrip("a").partition("_")
            flags = packing | (1 << 20 if code.endswith("a") else 0)
            fields = (2 if kind == "sm" else 1, 0x101, 64, len(payload), *isa[::-1], int(number))
            entries += struct.pack("<HHIQ8xHHI8xQ16x", *fields, flags) + payload
        section += struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries + bytes(8)
    return section


def bundle(targets, payload=b"\x7fELF kernel", kind="hipv4-amdgcn-amd-amdhsa--"):
    """One of clang's offload bundles, for targets such as "gfx90a:xnack- gfx942"."""
    entries = {"host-x86_64-unknown-linux-gnu-": b""}
    for target in targets.split():
        entries[("hip-spirv64-amd-amdhsa--" if "spirv" in target else kind) + target] = payload
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    offset = len(table) + sum(24 + len(name) for name in entries)
    for name, code in entries.items():
        table += struct.pack("<QQQ", offset, len(code), len(name)) + name.encode()
        offset += len(code)
    return table + b"".join(entries.values())


def compressed(plain, version=3, method="zstd"):
    packed = zstandard.compress(plain) if method == "zstd" else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(packed), len(plain)),
        3: struct.pack("<QQ", 32 + len(packed), len(plain)),
    }
    header = b"CCOB" + struct.pack("<HH", version, method == "zstd")
    return header + sizes[version] + b"its hash" + packed
