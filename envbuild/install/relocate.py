"""Writing the prefix into the files that hold a placeholder for it, by conda's rules."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator

from envbuild.install.conda_archive import EntryPoint

# What kernels before 5.1 read of a `#!` line.
MAX_SHEBANG = 127
_BLOCK = 1 << 20
# The other encodings in which conda looks for a placeholder, in its order.
_WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
# In any encoding, one string ends before the middle of this, and the next begins after it.
_GAP = bytes(8)
_PYTHON = re.compile(rb"(python|pypy)[\d.]*t?")
_ENTRY_POINT = """\
# -*- coding: utf-8 -*-
import re
import sys

from {module} import {name}

if __name__ == '__main__':
    sys.argv[0] = re.sub(r'(-script\\.pyw?|\\.exe)?$', '', sys.argv[0])
    sys.exit({function}())
"""


class PrefixTooLong(Exception):
    """A binary has room for a prefix of only `room` bytes."""

    def __init__(self, room: int) -> None:
        self.room = room


def relocated_text(source: str, placeholder: bytes, prefix: bytes) -> Iterator[bytes]:
    """Yield a text file with the prefix in place of the placeholder, and a `#!` line that works."""
    with open(source, "rb", buffering=0) as file:
        text = file.read()
    for old, new, _ in _spellings(placeholder, prefix)[1:] if b"\0" in text else ():
        text = text.replace(old, new)
    line, newline, rest = text.partition(b"\n")
    words = line[2:].split(None, 1) if line.startswith(b"#!") else []
    if words and placeholder in words[0]:
        program, *options = (word.replace(placeholder, prefix) for word in words)
        line = line.replace(placeholder, prefix)
        if not _kernel_can_read(line, program):
            line = _indirect_shebang(program, b"".join(options).strip())
        yield line + newline + rest.replace(placeholder, prefix)
    else:
        yield text.replace(placeholder, prefix)


def relocated_binary(source: str, placeholder: bytes, prefix: bytes) -> Iterator[bytes]:
    """Yield a binary with the prefix in place of the placeholder.

    Each C string keeps its length, so that no offset in the file moves.
    """
    spellings = _spellings(placeholder, prefix)
    for piece in whole_strings(source):
        for spelling in spellings:
            piece = _padded(piece, *spelling)
        yield piece


def _spellings(placeholder: bytes, prefix: bytes) -> list[tuple[bytes, ...]]:
    """Return the placeholder, the prefix and a string's terminator, in each encoding."""
    texts = (os.fsdecode(placeholder), os.fsdecode(prefix), "\0")
    wide = (tuple(text.encode(each, "surrogatepass") for text in texts) for each in _WIDE)
    return [(placeholder, prefix, b"\0"), *wide]


def whole_strings(source: str) -> Iterator[bytes]:
    """Yield a file in pieces, with no string cut in two."""
    with open(source, "rb", buffering=0) as file:
        held: list[bytes] = []
        while block := file.read(_BLOCK):
            if (gap := block.rfind(_GAP)) >= 0:
                cut = gap + len(_GAP) // 2
                yield b"".join([*held, block[:cut]])
                held, block = [], block[cut:]
            held.append(block)
        yield b"".join(held)


def _padded(data: bytes, placeholder: bytes, prefix: bytes, nul: bytes) -> bytes:
    """Replace the placeholder in each string of `data`, and pad the string to its old length."""
    done, parts = 0, []
    while (start := data.find(placeholder, done)) >= 0:
        if len(prefix) > len(placeholder):
            raise PrefixTooLong(len(placeholder) // len(nul))
        end = data.find(nul, start + len(placeholder))
        string = data[start:end] if end >= 0 else data[start:]
        parts += [data[done:start], string.replace(placeholder, prefix).ljust(len(string), b"\0")]
        done = start + len(string)
    return b"".join([*parts, data[done:]])


def entry_point_script(point: EntryPoint, python: bytes) -> Iterator[bytes]:
    """Yield the script for an entry point of a wheel or a `noarch` package."""
    name = point.function.partition(".")[0]
    text = _ENTRY_POINT.format(module=point.module, name=name, function=point.function)
    yield with_interpreter(python, b"", text.encode())


def with_interpreter(program: bytes, options: bytes, body: bytes) -> bytes:
    """Return a script with a first line that starts `program`, however long its path."""
    line = b"#!" + program + (options and b" " + options)
    shebang = line if _kernel_can_read(line, program) else _indirect_shebang(program, options)
    return shebang + b"\n" + body


def _kernel_can_read(line: bytes, program: bytes) -> bool:
    return len(line) <= MAX_SHEBANG and b" " not in program


def _indirect_shebang(program: bytes, options: bytes) -> bytes:
    """Return a script's start for a program that a plain `#!` line cannot name."""
    name, options = os.path.basename(program), options and b" " + options
    if not _PYTHON.fullmatch(name):
        return b"#!/usr/bin/env " + (b"-S " if options else b"") + name + options
    # To sh the second line is a command, and to Python a string.
    quoted = re.sub(rb'([$`"\\])', rb"\\\1", program)
    return b"#!/bin/sh\n'''exec' \"%s\"%s \"$0\" \"$@\" #'''" % (quoted, options)


def write_hashed(path: str, pieces: Iterable[bytes], mode: int) -> tuple[str, int]:
    """Write a new file, and return its sha256 and its size."""
    digest = hashlib.sha256()
    with open(path, "xb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
        os.fchmod(file.fileno(), mode)
        return digest.hexdigest(), file.tell()
