"""The base of the values that are parsed from one line of text, and stored as that text."""

from typing import Generic, TypeVar

from envbuild.errors import Place

T = TypeVar("T")
V = TypeVar("V", bound="TextValue")


class TextValue(str):
    """Equal to, and ordered like, its text. It is a `str` only until its users have switched."""

    text: str
    place: Place | None

    def __new__(cls: type[V], text: str, place: Place | None = None) -> V:
        self = super().__new__(cls, text)
        self.text, self.place = str.__str__(self), place
        return self

    def __reduce__(self) -> tuple[type, tuple[str, Place | None]]:
        return type(self), (self.text, self.place)


class Parsed(Generic[T]):
    """Tells mypy that a field takes strings and gives typed values, until its users switch."""

    def __get__(self, instance: object, owner: object) -> T:
        raise NotImplementedError

    def __set__(self, instance: object, value: tuple[str, ...]) -> None:
        raise NotImplementedError
