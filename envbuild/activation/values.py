"""The text of a variable in a recipe or a target, as steps.

Only ${NAME}, ${NAME:-value} and ${NAME:?why} have a meaning.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envbuild.activation.model import (
    Condition,
    Reference,
    Step,
    Value,
    is_empty,
    names_in,
    value_of,
)

_PIECE = re.compile(r"\$\{([A-Za-z_]\w*)(?:\}|(:-)|:\?([^}]*)\})|.", re.A | re.S)


class _Ask(NamedTuple):
    """`within` names the variables in whose fallbacks it stands."""

    name: str
    why: str
    within: tuple[str, ...]


def parse(text: str, known: Mapping[str, Value] | None = None) -> Value:
    """`known` has the variables whose value is settled already."""
    return _Parser(text, known or {}).value


def variable_steps(variables: Iterable[tuple[str, str]], prefix: Value) -> list[Step]:
    steps: list[Step] = []
    asked: set[str] = set()
    for name, text in variables:
        parsed = _Parser(text, {"CONDA_PREFIX": prefix})
        # A value that lacks a part is worse than none: ${SCRATCH:?}/out must not become /out.
        given = tuple(
            Condition("empty", (_first_of(*ask.within, ask.name),), negated=True)
            for ask in parsed.asks
        )
        steps += [_notice(ask) for ask in parsed.asks if ask.name not in asked]
        asked |= {ask.name for ask in parsed.asks if not ask.within}
        steps += [step._replace(when=given) for step in assignment(name, parsed.value)]
    return steps


def assignment(name: str, value: Value) -> list[Step]:
    """A list that includes its own variable, as in /x:${PATH}, only adds entries."""
    itself = (Reference(name),)
    if len(value) == 1 and isinstance(value[0], Reference) and value[0].name == name:
        return [Step("default", name, value[0].fallback)] if value[0].fallback else []
    entries = _entries(value)
    if len(entries) < 2 or entries.count(itself) != 1:
        return [Step("set", name, value)]
    at = entries.index(itself)
    return [
        *(Step("prepend", name, entry) for entry in reversed(entries[:at])),
        *(Step("append", name, entry) for entry in entries[at + 1 :]),
    ]


def replaces(step: Step) -> bool:
    """Whether a step gives its variable a value that owes nothing to the steps before it."""
    return step.action in ("set", "default") and step.name not in names_in(step.value)


def _entries(value: Value) -> list[Value]:
    entries: list[Value] = [()]
    for part in value:
        first, *others = part.split(":") if isinstance(part, str) else [part]
        entries[-1] = value_of(*entries[-1], first)
        entries += map(value_of, others)
    return [entry for entry in entries if entry]


def _first_of(*names: str) -> Value:
    """A value that is empty only if all these variables are."""
    return tuple(map(Reference, names))


def _notice(ask: _Ask) -> Step:
    text = f"{ask.name} is not set" + (f": {ask.why}" if ask.why else "")
    return Step("say", "", (text,), tuple(map(is_empty, (*ask.within, ask.name))))


class _Parser:
    def __init__(self, text: str, known: Mapping[str, Value]) -> None:
        self.asks: list[_Ask] = []
        # Each fallback that is still open: its variable, and what stands before it.
        pending: list[tuple[str, list[str | Reference]]] = []
        parts: list[str | Reference] = []
        for piece in _PIECE.finditer(text):
            name, opens, why = piece.groups()
            if opens:
                pending.append((name, parts))
                parts = []
            elif name:
                parts += known.get(name, [Reference(name)])
                if why is not None and name not in known:
                    self.asks.append(_Ask(name, why, tuple(outer for outer, _ in pending)))
            elif piece[0] == "}" and pending:
                name, before = pending.pop()
                parts = [*before, *known.get(name, [Reference(name, value_of(*parts))])]
            else:
                parts.append(piece[0])
        for name, before in reversed(pending):  # With no closing brace, it is only text.
            parts = [*before, f"${{{name}:-", *parts]
        self.value = value_of(*parts)
