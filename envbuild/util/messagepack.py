"""Reading MessagePack, the format of sharded indexes. No library for it has a ppc64le wheel."""

import struct
from typing import Any

# A few bytes can stand for many objects, so their number is limited too.
_MOST_CONTAINERS = 1_000_000
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBERS = {tag: struct.Struct(f">{code}") for tag, code in enumerate("fdBHIQbhiq", 0xCA)}
_SIZED = {
    tag: (kind, width)
    for kind, first, widths in (
        ("binary", 0xC4, (1, 2, 4)),
        ("extension", 0xC7, (1, 2, 4)),
        ("text", 0xD9, (1, 2, 4)),
        ("array", 0xDC, (2, 4)),
        ("map", 0xDE, (2, 4)),
    )
    for tag, width in enumerate(widths, first)
}


def unpack(data: bytes) -> Any:
    """The value as JSON could hold it: binary data becomes hexadecimal, and an extension None.

    Raises ValueError for anything but one whole value.
    """
    try:
        (value,), end = _Reader(data).values(0, 1)
    except (IndexError, KeyError, TypeError, RecursionError, struct.error):
        raise ValueError("it is not MessagePack") from None
    if end != len(data):
        raise ValueError("it is not MessagePack")
    return value


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._containers = 0

    def values(self, at: int, count: int) -> tuple[list[Any], int]:
        """`count` values from the offset `at`, and the offset after them."""
        self._containers += 1
        if self._containers > _MOST_CONTAINERS:
            raise ValueError("it holds too many values")
        data = self._data
        found: list[Any] = []
        for _ in range(count):
            tag = data[at]
            at += 1
            if 0xA0 <= tag < 0xC0:  # The commonest kinds cost no call.
                start, at = at, at + tag - 0xA0
                found.append(data[start:at].decode())
            elif tag == 0xC4:
                start, at = at + 1, at + 1 + data[at]
                found.append(data[start:at].hex())
            elif tag == 0xD9:
                start, at = at + 1, at + 1 + data[at]
                found.append(data[start:at].decode())
            elif tag < 0x80:
                found.append(tag)
            else:
                value, at = self._value(tag, at)
                found.append(value)
        return found, at

    def _value(self, tag: int, at: int) -> tuple[Any, int]:
        if tag >= 0xE0:
            return tag - 0x100, at
        if tag < 0xA0:
            return self._sized("map" if tag < 0x90 else "array", tag & 0x0F, at)
        if tag in _SIZED:
            kind, width = _SIZED[tag]
            return self._sized(kind, int.from_bytes(self._data[at : at + width], "big"), at + width)
        if number := _NUMBERS.get(tag):
            return number.unpack_from(self._data, at)[0], at + number.size
        if 0xD4 <= tag <= 0xD8:
            return self._sized("extension", 1 << tag - 0xD4, at)
        return _CONSTANTS[tag], at

    def _sized(self, kind: str, size: int, at: int) -> tuple[Any, int]:
        if kind == "array":
            return self.values(at, size)
        if kind == "map":
            items, at = self.values(at, 2 * size)
            return dict(zip(items[::2], items[1::2], strict=True)), at
        if kind == "extension":
            return None, at + 1 + size
        raw = self._data[at : at + size]
        return raw.decode() if kind == "text" else raw.hex(), at + size
