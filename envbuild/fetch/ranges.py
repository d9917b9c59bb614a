"""Reading parts of a remote file by range requests."""

import io
import re
from collections.abc import Sequence
from typing import IO

from envbuild.fetch import http
from envbuild.util.urls import Location

# The least that one request asks for. The end of most wheels has all their metadata in this much.
_BLOCK = 1 << 15
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
# What servers answer that will not take a `Range` header, and do not just ignore it.
_REFUSALS = (400, 405, 416, 501)


class NoRanges(Exception):
    """The server does not give the part that was asked for. `size` is the file's, if it said."""

    def __init__(self, size: int | None = None) -> None:
        super().__init__()
        self.size = size


def remote_size(location: Location, trusted_hosts: Sequence[str] = ()) -> int | None:
    """Return the size of a remote file, or None if its server does not say.

    It asks for the first byte, since many servers refuse HEAD, or answer it for a redirect.
    """
    try:
        return _part(location, 0, 1, trusted_hosts)[1]
    except NoRanges as refusal:
        return refusal.size


def open_remote(
    location: Location, size: int | None, trusted_hosts: Sequence[str] = ()
) -> IO[bytes]:
    """Open a remote file so that `zipfile` can seek in it. Any use may raise `NoRanges`."""
    size = size or _part(location, 0, 1, trusted_hosts)[1]
    return io.BufferedReader(_RemoteFile(location, size, trusted_hosts), _BLOCK)


class _RemoteFile(io.RawIOBase):
    """A remote file of a known size. Its end is fetched once, since `zipfile` comes back to it."""

    def __init__(self, location: Location, size: int, trusted_hosts: Sequence[str]) -> None:
        self._location, self._size, self._trusted_hosts = location, size, trusted_hosts
        self._position, self._tail_start = 0, max(0, size - _BLOCK)
        self._tail = self._fetch(self._tail_start, size)

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise ValueError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        start, end = self._position, self._position + len(buffer)
        if start < self._tail_start:
            data = self._fetch(start, min(end, self._tail_start))
        else:
            data = self._tail[start - self._tail_start : end - self._tail_start]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, start: int, end: int) -> bytes:
        data, size = _part(self._location, start, end, self._trusted_hosts)
        if size != self._size:  # It is another file. A download would say how it differs.
            raise NoRanges(size)
        return data


def _part(
    location: Location, start: int, end: int, trusted_hosts: Sequence[str]
) -> tuple[bytes, int]:
    """Return the bytes from `start` up to `end`, and the size of the whole file."""
    headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    try:
        with http.get(location, headers, trusted_hosts=trusted_hosts) as response:
            if response.status_code != 206:
                length = response.headers.get("Content-Length", "")
                raise NoRanges(int(length) if length.isdecimal() else None)
            stated = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            if not stated:
                raise NoRanges
            data = response.raw.read(end - start + 1)
    except http.Failure as failure:
        if failure.status in _REFUSALS:
            raise NoRanges from None
        raise
    if int(stated[1]) != start or len(data) != end - start:
        raise NoRanges(int(stated[2]))
    return data, int(stated[2])
