"""How the core tells its caller what is happening, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Reporter:
    """Receives a command's messages and progress, and ignores them.

    Subclass it to listen. Its methods may be called from several threads.
    """

    def notice(self, text: str) -> None:
        """Report a decision or step that the user should know of."""

    def warning(self, text: str) -> None:
        """Report something that may need the user's attention."""

    def detail(self, text: str) -> None:
        """Report something for verbose output."""

    @contextmanager
    def progress(self, label: str, total: int, *, in_bytes: bool = False) -> Iterator[Advance]:
        """Report a long step. The function that it yields takes the amount done since last time."""
        yield lambda amount: None
