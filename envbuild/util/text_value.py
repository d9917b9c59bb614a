"""The base of the values that are parsed from a line of text, and stored as that text."""

from typing import Generic, TypeVar

T = TypeVar("T")


class TextValue(str):
    """Equal to, and ordered like, its text. It is a `str` only until its users have switched."""

    @property
    def text(self) -> str:
        return str.__str__(self)


class Parsed(Generic[T]):
    """Tells mypy that a field takes strings and gives typed values, until its users switch."""

    def __get__(self, instance: object, owner: object) -> T:
        raise NotImplementedError

    def __set__(self, instance: object, value: tuple[str, ...]) -> None:
        raise NotImplementedError
