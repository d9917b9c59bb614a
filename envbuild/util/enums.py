"""Statuses that programs may treat as plain strings."""

from enum import Enum


class StrEnum(str, Enum):
    """An enum that compares, prints and serialises as its value. Python 3.10 has none."""

    __str__ = str.__str__
    __repr__ = str.__repr__
    __format__ = str.__format__  # type: ignore[assignment]
