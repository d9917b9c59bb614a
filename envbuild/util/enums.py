"""Statuses that programs may treat as plain strings."""

from enum import Enum


class StrEnum(str, Enum):
    """Python 3.11's own, for 3.10: it compares, prints and serialises as its value."""

    __str__ = str.__str__
    __repr__ = str.__repr__
    __format__ = str.__format__  # type: ignore[assignment]
