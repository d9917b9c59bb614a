"""Writing the prefix into the files that hold a placeholder for it, by conda's rules."""

import hashlib
import os
import re
from collections.abc import Iterator

from envbuild.install.contents import EntryPoint

# What kernels before 5.1 read of a `#!` line.
_MAX_SHEBANG = 127
_BLOCK = 1 << 20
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
    def __init__(self, room: int) -> None:
        self.room = room


def relocated_text(source: str, placeholder: bytes, prefix: bytes) -> Iterator[bytes]:
    with open(source, "rb", buffering=0) as file:
        text = file.read()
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
    """Each C string keeps its length, so that no offset in the file moves."""
    with open(source, "rb", buffering=0) as file:
        held = b""
        while block := file.read(_BLOCK):
            end = block.rfind(b"\0") + 1  # A string must not be cut in two.
            if end:
                yield from _padded(held + block[:end], placeholder, prefix)
                held = b""
            held += block[end:]
        yield from _padded(held, placeholder, prefix)


def _padded(data: bytes, placeholder: bytes, prefix: bytes) -> Iterator[bytes]:
    done = 0
    while (start := data.find(placeholder, done)) >= 0:
        if len(prefix) > len(placeholder):
            raise PrefixTooLong(len(placeholder))
        end = data.find(b"\0", start)
        string = data[start:end] if end >= 0 else data[start:]
        yield data[done:start] + string.replace(placeholder, prefix).ljust(len(string), b"\0")
        done = start + len(string)
    yield data[done:]


def entry_point_script(point: EntryPoint, python: bytes) -> Iterator[bytes]:
    name = point.function.partition(".")[0]
    text = _ENTRY_POINT.format(module=point.module, name=name, function=point.function)
    yield with_interpreter(python, b"", text.encode())


def with_interpreter(program: bytes, options: bytes, body: bytes) -> bytes:
    line = b"#!" + program + (options and b" " + options)
    shebang = line if _kernel_can_read(line, program) else _indirect_shebang(program, options)
    return shebang + b"\n" + body


def _kernel_can_read(line: bytes, program: bytes) -> bool:
    return len(line) <= _MAX_SHEBANG and b" " not in program


def _indirect_shebang(program: bytes, options: bytes) -> bytes:
    name, options = os.path.basename(program), options and b" " + options
    if not _PYTHON.fullmatch(name):
        return b"#!/usr/bin/env " + (b"-S " if options else b"") + name + options
    # To sh the second line is a command, and to Python a string.
    quoted = re.sub(rb'([$`"\\])', rb"\\\1", program)
    return b"#!/bin/sh\n'''exec' \"%s\"%s \"$0\" \"$@\" #'''" % (quoted, options)


def write_hashed(path: str, pieces: Iterator[bytes], mode: int) -> tuple[str, int]:
    """Write a new file. Returns its sha256 and its size."""
    digest = hashlib.sha256()
    with open(path, "xb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
        os.fchmod(file.fileno(), mode)
        return digest.hexdigest(), file.tell()
