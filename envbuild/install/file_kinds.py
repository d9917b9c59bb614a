"""Which of a package's files environments may share.

An edit to a hard-linked file shows in every environment that has it, so only code is shared, and it
loses its write bit. Data must keep the bit, since programs copy it out of the prefix with its mode,
and then write to the copy.
"""

import os
import re

_CODE = re.compile(
    r"(s?bin|libexec)/|(.*/)?include/"
    r"|.*\.(py[ciwx]?|pth|egg|so(\.[\d.]+\w*)?|[ao]|bc|cubin|fatbin|ptx"
    r"|jar|rd[bx]|p[lm]|rb|tcl|lua|sh)$",
    re.S,
)
_PROGRAM_STARTS = (b"#!", b"\x7fELF")
_SETTINGS = re.compile(r"^(ssl|var)/|(^|/)etc/")
# Code in these is the start of a user's own, as alembic's `templates/generic/env.py` is.
_TEMPLATES = re.compile(r"(^|[/_-])(templates?|examples?|skel(eton)?)/")


def is_code(path: str, file: str) -> bool:
    """Whether `file`, which a package has at `path`, is a program, a library or a source."""
    if _CODE.match(path):
        return True
    if not os.stat(file).st_mode & 0o111:
        return False
    with open(file, "rb", buffering=0) as opened:  # Data often has the bit by accident.
        return opened.read(4).startswith(_PROGRAM_STARTS)


def is_setting(path: str) -> bool:
    """Whether it is configuration or state, which belongs to one environment."""
    return bool(_SETTINGS.search(path))


def is_for_editing(path: str) -> bool:
    """Whether each environment needs a writable copy of its own."""
    return is_setting(path) or bool(_TEMPLATES.search(path))
