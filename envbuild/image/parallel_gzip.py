"""Writing one gzip stream on every core. Its bytes do not depend on the number of cores."""

import struct
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO

from envbuild.util.text import MIB

_LEVEL = 6
# Deflate, with no name, no time and an unknown system.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"


@contextmanager
def gzip_writer(file: BinaryIO, threads: int) -> Iterator["_GzipWriter"]:
    """Yield an object whose `write` compresses into `file`."""
    with ThreadPoolExecutor(threads) as pool:
        writer = _GzipWriter(file, pool, most_waiting=2 * threads)
        yield writer
        writer.finish()


class _GzipWriter:
    """Deflates each mebibyte alone. Each result ends on a whole byte, so they join into one."""

    def __init__(self, file: BinaryIO, pool: ThreadPoolExecutor, most_waiting: int) -> None:
        self._file, self._pool, self._most_waiting = file, pool, most_waiting
        self._unsent = bytearray()
        self._waiting: deque[Future[bytes]] = deque()
        self._checksum = self._size = 0
        file.write(_HEADER)

    def write(self, data: bytes) -> None:
        self._checksum = zlib.crc32(data, self._checksum)
        self._size += len(data)
        self._unsent += data
        while len(self._unsent) >= MIB:
            self._waiting.append(
                self._pool.submit(_deflated, self._unsent[:MIB], zlib.Z_SYNC_FLUSH)
            )
            del self._unsent[:MIB]
            if len(self._waiting) > self._most_waiting:
                self._file.write(self._waiting.popleft().result())

    def finish(self) -> None:
        for block in self._waiting:
            self._file.write(block.result())
        self._file.write(_deflated(self._unsent, zlib.Z_FINISH))
        self._file.write(struct.pack("<II", self._checksum, self._size % 2**32))


def _deflated(data: bytearray, ending: int) -> bytes:
    compressor = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS)
    return compressor.compress(data) + compressor.flush(ending)
