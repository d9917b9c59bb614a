"""Text from outside: reading it however an editor saved it, and passing it on harmlessly."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from envbuild.errors import BadInput, Place
from envbuild.util.files import open_to_read

MIB = 1 << 20
CONFIG_LIMIT = 1 * MIB
LOCK_LIMIT = 64 * MIB

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# What a terminal obeys, but for tabs and line ends, and what reorders the text after it.
_CONTROLS = re.compile(r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def read_text(path: Path, limit: int = CONFIG_LIMIT) -> str:
    """Read a user's text file in any usual encoding, with Unix line ends, or raise `BadInput`."""
    place = Place(str(path))
    try:
        with open_to_read(path) as file:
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


def visible(text: str) -> str:
    """Return `text` for a terminal, with each control character spelled out, as in `\\x1b`."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def bash_word(text: str) -> str:
    """Quote `text` as one word of a bash script.

    Control characters are escaped, since sbatch refuses a script with some of them.
    """
    if text.isprintable():
        return shlex.quote(text)
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}"
        for byte in os.fsencode(text)
    )
    return f"$'{''.join(escaped)}'"


def format_size(count: float) -> str:
    """Return a number of bytes with its unit."""
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"
