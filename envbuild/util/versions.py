"""Dotted versions, compared by their numbers and with no library."""

import re

_DIGITS = re.compile(r"\d+")


def numbers(version: str) -> tuple[int, ...]:
    """Return the numbers in a version, as (3, 13, 0, 1) for 3.13.0rc1."""
    return tuple(int(part) for part in _DIGITS.findall(version))


def minor_version(version: str) -> str:
    """Return a version's first two numbers, as 3.10 for 3.10.14."""
    return ".".join(_DIGITS.findall(version)[:2])


def agree(version: str | None, other: str | None) -> bool:
    """Return whether one version is in the other's series, as 3.8.11 is in 3.8.

    None agrees with any version.
    """
    if not version or not other:
        return True
    return all(a == b for a, b in zip(version.split("."), other.split("."), strict=False))


def series(version: str) -> str:
    """Return a condition that takes 3.8 as any 3.8.x. Other conditions stay as they are."""
    return f"{version}.*" if re.fullmatch(r"[0-9][0-9A-Za-z._]*", version) else version
