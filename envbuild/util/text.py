"""Reading a user's text file, however their editor saved it."""

import codecs
import re
from pathlib import Path

from envbuild.errors import BadInput, Place

MIB = 1 << 20
CONFIG_LIMIT = 1 * MIB
LOCK_LIMIT = 64 * MIB

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, limit: int = CONFIG_LIMIT) -> str:
    place = Place(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read it: {error.strerror}", place=place) from None
    if len(data) > limit:
        raise BadInput(f"it is larger than the limit of {limit // MIB} MiB", place=place)
    text = _decode(data)
    if text is None or "\0" in text:
        raise BadInput("this is not a text file", place=place, hint="save it as UTF-8")
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)  # Colours, in a listing saved from a terminal.
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str | None:
    encodings = [encoding for mark, encoding in _MARKS if data.startswith(mark)][:1]
    if not encodings and b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    return None
