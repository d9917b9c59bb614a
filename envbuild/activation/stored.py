"""The steps of an environment's activation, kept as data for others to read and build on."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, cast, get_args

from envbuild.activation.model import (
    OUTSIDE_CONDA,
    Action,
    Condition,
    Reference,
    Step,
    Value,
    exists,
    literal,
    value_of,
)
from envbuild.activation.render.program import sh_word
from envbuild.errors import Place
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.util.files import json_text, read_versioned_json
from envbuild.util.records import UnknownKey, reading

FORMAT = 1
STEPS_FILE = f"{STATE_DIRECTORY}/activation.json"

_PIECE = r"""'([^']*)'|"(')"|"\$\{(\w+)-\}\""""
_WORD = rf"(?:{_PIECE})+"
_RELEASED_LINE = re.compile(
    rf"^ *_envbuild_(?:change (?P<action>\w+) (?P<name>\w+)|capture) (?P<word>{_WORD})$"
    rf"|^if (?P<paths>\[ -e .*); then$|^_envbuild_library={_WORD}$|^(?P<end>fi)$",
    re.M,
)


def steps_text(steps: Sequence[Step], observed: Sequence[Step]) -> str:
    lists = {"steps": steps, "observed": observed}
    return json_text({"format": FORMAT} | {k: list(map(_encode, v)) for k, v in lists.items()})


def read_steps(prefix: Prefix, *, as_observed: bool = False) -> list[Step]:
    """Empty for a prefix that envbuild did not make.

    With `as_observed`, what the packages' scripts did at create time stands in for running them.
    """
    file = prefix.path / STEPS_FILE
    if not file.exists():
        return list(_released_steps(prefix))
    stored = read_versioned_json(file, FORMAT)
    with reading(Place(str(file))):
        steps, observed = ([_decode(step) for step in stored[k]] for k in ("steps", "observed"))
    for at, step in enumerate(steps):
        if as_observed and observed and _runs_hooks(step):
            return [*steps[:at], *observed, *steps[at + 1 :]]
    return steps


def search_path(prefix: Prefix, name: str) -> list[str]:
    """The directories that activation may put on a search path, in the order of the search."""
    entries: list[str] = []
    for step in read_steps(prefix, as_observed=True):
        if step.name == name:
            added = [entry for entry in _whole_entries(step.value) if entry.startswith("/")]
            kept = [] if step.action == "set" else entries
            entries = kept + added if step.action == "append" else added + kept
    return list(dict.fromkeys(entries))


def _whole_entries(value: Value) -> list[str]:
    text = "".join(part if isinstance(part, str) else "\0" for part in value)
    return [entry for entry in text.split(":") if "\0" not in entry]


def _runs_hooks(step: Step) -> bool:
    return step.action == "capture" and "capture_hooks " in (literal(step.value) or "")


def _encode(step: Step) -> dict[str, Any]:
    when = [
        {"test": c.test, "values": list(map(_encode_value, c.values)), "negated": c.negated}
        for c in step.when
    ]
    stored = {"action": step.action, "name": step.name, "value": _encode_value(step.value)}
    return stored | {"when": when} if when else stored


def _encode_value(value: Value) -> list[Any]:
    return [
        p if isinstance(p, str) else {"variable": p.name, "fallback": _encode_value(p.fallback)}
        for p in value
    ]


def _decode(stored: dict[str, Any]) -> Step:
    if stored["action"] not in get_args(Action):
        raise UnknownKey(stored["action"])
    when = tuple(
        Condition(c["test"], tuple(map(_decode_value, c["values"])), c["negated"])
        for c in stored.get("when", ())
    )
    return Step(stored["action"], stored["name"], _decode_value(stored["value"]), when)


def _decode_value(stored: list[Any]) -> Value:
    return tuple(
        p if isinstance(p, str) else Reference(p["variable"], _decode_value(p["fallback"]))
        for p in stored
    )


def _released_steps(prefix: Prefix) -> Iterator[Step]:
    """The first release kept no data, but its script has one step on each line."""
    script = prefix.path / "activate.sh"
    if not prefix.state.is_dir() or not script.is_file():
        return
    home = prefix.record.runtime_prefix
    when: tuple[Condition, ...] = ()
    for line in _RELEASED_LINE.finditer(os.fsdecode(script.read_bytes())):
        if line["paths"] or line["end"]:
            paths = re.finditer(_WORD, line["paths"] or "")
            when = (exists(*(_parse_word(p[0], home) for p in paths)),) if line["paths"] else ()
        elif line["name"] == "CONDA_PREFIX":
            yield Step("set", "CONDA_PREFIX", (home,), (OUTSIDE_CONDA,))
        elif line["name"]:
            value = _parse_word(line["word"], home)
            yield Step(cast(Action, line["action"]), line["name"], value, when)
        elif line["word"]:
            command = literal(_parse_word(line["word"], home)) or ""
            yield Step("capture", "", (command.replace('"$CONDA_PREFIX"', sh_word((home,))),), when)


def _parse_word(word: str, home: str) -> Value:
    return value_of(
        *(
            text or quote or (home if name == "CONDA_PREFIX" else name and Reference(name))
            for text, quote, name in re.findall(_PIECE, word)
        )
    )
