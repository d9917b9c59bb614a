"""Text as one word of a bash script."""

import os
import shlex


def bash_word(text: str) -> str:
    """Control characters are escaped, since sbatch refuses a script with some of them."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}"
        for byte in os.fsencode(text)
    )
    return f"$'{''.join(escaped)}'"
