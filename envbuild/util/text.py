"""Reading a user's text file, however their editor saved it."""

import re
from contextlib import suppress
from pathlib import Path

from envbuild.errors import BadInput, Place

MIB = 1 << 20
CONFIG_LIMIT = 1 * MIB
LOCK_LIMIT = 64 * MIB

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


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
    if text is None:
        raise BadInput("this is not a text file", place=place, hint="save it as UTF-8")
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)  # Colours, in a listing saved from a terminal.
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    from charset_normalizer import from_bytes  # Slow to load, and most files do without it.

    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    # Its own ranking goes by language, and takes a short UTF-8 file with symbols for UTF-16.
    ranked = sorted(matches, key=lambda m: (m.encoding != "utf_8", m.encoding != "cp1252"))
    return next((text for text in map(str, ranked) if "\0" not in text), None)
