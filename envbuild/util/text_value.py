"""The base of the values that are parsed from one line of text, and stored as that text."""

from dataclasses import dataclass, field

from envbuild.errors import Place


@dataclass(frozen=True, order=True)
class TextValue:
    """A line, and the place where a user wrote it. Only the text is compared."""

    text: str
    place: Place | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.text
