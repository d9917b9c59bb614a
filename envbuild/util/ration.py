"""A limit on how often a costly look is repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

_REST_FOR_EACH_SECOND = 4


class Ration:
    """Holds a repeated job to a fifth of a command's time, however large the job grows."""

    def __init__(self) -> None:
        self._due = monotonic()

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._due

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Time one run of the job, which decides when the next is due."""
        start = monotonic()
        yield
        end = monotonic()
        self._due = end + (end - start) * _REST_FOR_EACH_SECOND
