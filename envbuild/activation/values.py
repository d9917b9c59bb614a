"""The variables of a recipe or a target, turned from text into steps.

Only ${NAME}, ${NAME:-value} and ${NAME:?why} have a meaning. A value that lacks a part is worse
than none: ${SCRATCH}/out must not become /out. So it is set only while its variables are.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envbuild.activation.steps import Reference, Step, Value, is_empty, names_in, value_of

_PIECE = re.compile(r"\$\{([A-Za-z_]\w*)(?:\}|(:-)|:\?([^}]*)\})|.", re.A | re.S)
# What may stand between the entries of a list, or between flags.
_SEPARATORS = ":;, \t\n"


class NeededVariable(NamedTuple):
    """A variable without which a value is incomplete.

    `why` is None for a plain ${NAME}. `within` names the variables in whose fallbacks it stands.
    """

    name: str
    why: str | None
    within: tuple[str, ...]


class ParsedValue(NamedTuple):
    value: Value
    needs: list[NeededVariable]


def parse(text: str, known: Mapping[str, Value] | None = None, own_name: str = "") -> ParsedValue:
    """Parse a value's text. `known` has the variables whose value is settled already.

    The variable `own_name` is not needed where it is a whole entry or word, as in /x:${PATH}.
    """
    known = known or {}
    needs = []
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
            is_optional = name == own_name and why is None and _stands_alone(piece)
            if name not in known and not is_optional:
                needs.append(NeededVariable(name, why, tuple(outer for outer, _ in pending)))
        elif piece[0] == "}" and pending:
            name, before = pending.pop()
            parts = [*before, *known.get(name, [Reference(name, value_of(*parts))])]
        else:
            parts.append(piece[0])
    for name, before in reversed(pending):  # With no closing brace, it is only text.
        parts = [*before, f"${{{name}:-", *parts]
    return ParsedValue(value_of(*parts), needs)


def _stands_alone(piece: re.Match[str]) -> bool:
    padded = f" {piece.string} "
    return padded[piece.start()] in _SEPARATORS and padded[piece.end() + 1] in _SEPARATORS


def variable_steps(variables: Iterable[tuple[str, str]], prefix: Value) -> list[Step]:
    """Return the steps that set these variables, and the notices for those that cannot be set."""
    steps: list[Step] = []
    explained: set[str] = set()
    for name, text in variables:
        value, needs = parse(text, {"CONDA_PREFIX": prefix}, name)
        needs = list(dict.fromkeys(needs))
        changes = _assignment(name, value)
        is_list = any(step.action in ("prepend", "append") for step in changes)
        effect = f"leaves an entry out of {name}" if is_list else f"does not set {name}"
        steps += [_notice(need, effect) for need in needs if need.name not in explained]
        explained |= {need.name for need in needs if need.why is not None and not need.within}
        for step in changes:
            own = [need for need in needs if need.name in names_in(step.value)]
            given = tuple(is_empty(*need.within, need.name).opposite() for need in own)
            steps.append(step._replace(when=given))
    return steps


def _notice(need: NeededVariable, effect: str) -> Step:
    text = f"{need.name} is not set"
    if need.why:
        text += f": {need.why}"
    elif need.why is None:
        text += f", so the stack {effect}"
    return Step("say", "", (text,), (is_empty(*need.within, need.name),))


def _assignment(name: str, value: Value) -> list[Step]:
    """Return the steps for one variable. A list that includes itself only gains entries."""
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


def _entries(value: Value) -> list[Value]:
    """Split a value at its colons, and drop the empty entries."""
    entries: list[Value] = [()]
    for part in value:
        first, *others = part.split(":") if isinstance(part, str) else [part]
        entries[-1] = value_of(*entries[-1], first)
        entries += map(value_of, others)
    return [entry for entry in entries if entry]
