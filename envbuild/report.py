"""How the core tells its caller what is happening, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Reporter:
    """Says nothing. Subclass it to listen; its methods may be called from several threads."""

    def notice(self, text: str) -> None:
        """A decision or step that the user should know of."""

    def warning(self, text: str) -> None:
        """Something that may need the user's attention."""

    def detail(self, text: str) -> None:
        """Something for verbose output."""

    @contextmanager
    def progress(self, label: str, total: int, *, in_bytes: bool = False) -> Iterator[Advance]:
        """A long step. The function that it yields takes the amount done since the last call."""
        yield lambda amount: None
