"""The changes that activation makes to the environment, in no shell's syntax."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple


class Reference(NamedTuple):
    """A variable's value at activation. An unset one reads as empty."""

    name: str


Value = tuple[str | Reference, ...]
Action = Literal["set", "default", "prepend", "append", "flags", "capture"]


class Step(NamedTuple):
    """`prepend` and `append` add one entry to a colon list; `flags` goes before the user's words.

    A `capture` has no name. Its value is a command for capture.bash, which prints more steps.
    """

    action: Action
    name: str
    value: Value
    # If any are given, the step is taken only where one of these paths exists.
    where: tuple[Value, ...] = ()


PREFIX = Reference("CONDA_PREFIX")
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def value_of(*parts: str | Reference) -> Value:
    """Join neighbouring texts, and drop empty ones."""
    joined: list[str | Reference] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += part
        elif part:
            joined.append(part)
    return tuple(joined)


def in_prefix(relative: str) -> Value:
    return PREFIX, f"/{relative}"


def parse(text: str) -> Value:
    """Only ${NAME} has a meaning."""
    pieces = _REFERENCE.split(text)
    return value_of(*(Reference(p) if index % 2 else p for index, p in enumerate(pieces)))


def expand(value: Value, lookup: Callable[[str], str]) -> str:
    return "".join(part if isinstance(part, str) else lookup(part.name) for part in value)


def literal(value: Value) -> str | None:
    """The text of a value that refers to no variable."""
    texts = [part for part in value if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(value) else None


def only_where(paths: Iterable[Value], steps: Iterable[Step]) -> list[Step]:
    where = tuple(paths)
    return [step._replace(where=where) for step in steps]
