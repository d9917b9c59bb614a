"""An environment's steps as data, in activation.json, for layers, checks and packing to read."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, cast, get_args

from envbuild.activation.hooks import runs_hooks
from envbuild.activation.render import sh_word
from envbuild.activation.steps import (
    OUTSIDE_CONDA,
    Action,
    Condition,
    Reference,
    Step,
    Value,
    coming_from,
    exists,
    literal,
    value_of,
)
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
    """Return the text of activation.json."""
    lists = {"steps": list(map(_encode, steps)), "observed": list(map(_encode, observed))}
    return json_text({"format": FORMAT, **lists})


def read_steps(prefix: Prefix, *, as_observed: bool = False) -> list[Step]:
    """Return the steps of an environment, or none if envbuild did not make it.

    With `as_observed`, what the packages' scripts did at create time stands in for running them.
    """
    if not (prefix.path / STEPS_FILE).exists():
        return list(_released_steps(prefix))
    steps = _read_list(prefix, "steps")
    observed = observed_steps(prefix) if as_observed else []
    for at, step in enumerate(steps):
        if observed and runs_hooks(step):
            return [*steps[:at], *coming_from(step.origin, observed), *steps[at + 1 :]]
    return steps


def observed_steps(prefix: Prefix) -> list[Step]:
    """Return what the packages' scripts were seen to set at create time."""
    return _read_list(prefix, "observed") if (prefix.path / STEPS_FILE).exists() else []


def _read_list(prefix: Prefix, key: str) -> list[Step]:
    stored = read_versioned_json(prefix.path / STEPS_FILE, FORMAT)
    with reading(Place(str(prefix.path / STEPS_FILE))):
        return list(map(_decode, stored[key]))


def search_path(prefix: Prefix, name: str, origin: str | None = None) -> list[str]:
    """Return the directories that activation may put on a search path, in search order.

    With an `origin`, only its steps count.
    """
    entries: list[str] = []
    for step in read_steps(prefix, as_observed=True):
        if step.name == name and origin in (None, step.origin):
            added = [entry for entry in _whole_entries(step.value) if entry.startswith("/")]
            kept = [] if step.action == "set" else entries
            entries = kept + added if step.action == "append" else added + kept
    return list(dict.fromkeys(entries))


def _whole_entries(value: Value) -> list[str]:
    """Return the entries of a list that refer to no variable."""
    text = "".join(part if isinstance(part, str) else "\0" for part in value)
    return [entry for entry in text.split(":") if "\0" not in entry]


def _encode(step: Step) -> dict[str, Any]:
    when = [
        {"test": c.test, "values": list(map(_encode_value, c.values)), "negated": c.negated}
        for c in step.when
    ]
    stored = {"action": step.action, "name": step.name, "value": _encode_value(step.value)}
    optional = {"when": when, "origin": step.origin}
    return stored | {key: value for key, value in optional.items() if value}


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
    value = _decode_value(stored["value"])
    return Step(stored["action"], stored["name"], value, when, stored.get("origin", ""))


def _decode_value(stored: list[Any]) -> Value:
    return tuple(
        p if isinstance(p, str) else Reference(p["variable"], _decode_value(p["fallback"]))
        for p in stored
    )


def _released_steps(prefix: Prefix) -> Iterator[Step]:
    """Yield the steps of a generation of the first release, whose script has one on each line."""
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
    parts: list[str | Reference] = []
    for text, quote, name in re.findall(_PIECE, word):
        if name:
            parts.append(home if name == "CONDA_PREFIX" else Reference(name))
        else:
            parts.append(text or quote)
    return value_of(*parts)
