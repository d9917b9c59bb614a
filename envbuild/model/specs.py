"""Conda specs as text. py-rattler gives them their meaning, but is slow to import."""

import re
from functools import lru_cache

from envbuild.errors import BadInput, Place

SPEC_HINT = "write it like `numpy`, `numpy >=1.19,<2` or `numpy=1.19=py38*`"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*")


def split_channel(spec: str) -> tuple[str | None, str]:
    channel, separator, rest = spec.rpartition("::")
    return (channel.strip().rstrip("/") if separator else None), rest.strip()


@lru_cache(maxsize=1 << 16)
def spec_name(spec: str) -> str:
    found = _NAME.match(split_channel(spec)[1])
    return found[0].lower() if found else ""


def spec_condition(spec: str) -> str:
    """What follows the name: the version and the build."""
    return split_channel(spec)[1][len(spec_name(spec)) :].strip()


def tidy_spec(text: str, place: Place | None) -> str:
    spec = " ".join(text.split())
    name, condition = spec_name(spec), spec_condition(spec)
    follows = split_channel(spec)[1][len(name) :][:1]
    if not name or follows not in " =<>!~[" or not re.fullmatch(r"[ -~]*", condition):
        raise BadInput(f"'{spec}' is not a conda spec", place=place, hint=SPEC_HINT)
    return spec


def series(version: str) -> str:
    """A condition that takes "3.8" as any 3.8.x, and leaves other conditions as they are."""
    return f"{version}.*" if re.fullmatch(r"[0-9][0-9A-Za-z._]*", version) else version
