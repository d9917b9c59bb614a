"""Steps as activate and deactivate scripts for POSIX sh, tcsh and fish."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from envbuild.activation.model import Reference, Step, Value
from envbuild.activation.templates import template

# Where a script that finds its own prefix keeps it.
FOUND_PREFIX = Reference("_envbuild_prefix")
_HEADER = "# Written by envbuild, format 1. Source this file; do not edit it.\n"


class Program(NamedTuple):
    """`library` is bash text that defines the commands of the `capture` steps."""

    steps: list[Step]
    library: str = ""

    @property
    def captures(self) -> bool:
        return any(step.action == "capture" for step in self.steps)

    @property
    def finds_prefix(self) -> bool:
        return any(FOUND_PREFIX in step.value for step in self.steps)

    def groups(self) -> Iterator[tuple[tuple[Value, ...], list[Step]]]:
        """Runs of steps that share a condition."""
        for where, steps in groupby(self.steps, lambda step: step.where):
            yield where, list(steps)


def render_scripts(program: Program) -> dict[str, str]:
    renderers = {"sh": _sh, "csh": _csh, "fish": _fish}
    return {
        f"{verb}.{suffix}": _HEADER + render(what)
        for verb, what in (("activate", program), ("deactivate", Program([])))
        for suffix, render in renderers.items()
    }


def sh_word(value: Value) -> str:
    # Apptainer's interpreter misreads a backslash before a quote.
    parts = [
        "'" + part.replace("'", "'\"'\"'") + "'"
        if isinstance(part, str)
        else f'"${{{part.name}-}}"'
        for part in value
    ]
    return "".join(parts) or "''"


def _fish_word(value: Value) -> str:
    parts = [
        "'" + re.sub(r"['\\]", r"\\\g<0>", part) + "'"
        if isinstance(part, str)
        else f'"${part.name}"'
        for part in value
    ]
    return "".join(parts) or "''"


def _csh_text(text: str) -> str:
    return "'" + re.sub(r"['\\!]", r"'\\\g<0>'", text).replace("\n", "\\\n") + "'"


def _functions(program: Program, suffix: str) -> str:
    needed = {
        "prefix": program.finds_prefix,
        "undo": True,
        "change": bool(program.steps),
        "capture": program.captures,
    }
    return "\n".join(template(f"{name}.{suffix}") for name, used in needed.items() if used)


def _call(step: Step, word: Callable[[Value], str]) -> str:
    if step.action == "capture":
        return f"_envbuild_capture {word(step.value)}"
    return f"_envbuild_change {step.action} {step.name} {word(step.value)}"


def _sh(program: Program) -> str:
    fixed = _functions(program, "sh")
    lines = [fixed]
    if program.captures:
        lines.append(f"_envbuild_library={sh_word((program.library,))}")
    for where, steps in program.groups():
        calls = [_call(step, sh_word) for step in steps]
        if where:
            condition = " || ".join(f"[ -e {sh_word(path)} ]" for path in where)
            calls = [f"if {condition}; then", *(f"  {call}" for call in calls), "fi"]
        lines += calls
    functions = re.findall(r"^(_envbuild_\w+)\(\)", fixed, re.M)
    variables = sorted(set(re.findall(r"_envbuild_[a-z_]+", fixed)) - set(functions))
    lines += ["", f"unset -f {' '.join(functions)}", f"unset {' '.join(variables)}", ""]
    return "\n".join(lines)


def _fish(program: Program) -> str:
    fixed = _functions(program, "fish")
    lines = [fixed]
    if program.captures:
        lines.append(f"set -g _envbuild_library {_fish_word((program.library,))}")
    for where, steps in program.groups():
        calls = [_call(step, _fish_word) for step in steps]
        if where:
            condition = "; or ".join(f"test -e {_fish_word(path)}" for path in where)
            calls = [f"if {condition}", *(f"    {call}" for call in calls), "end"]
        lines += calls
    functions = re.findall(r"^function (\w+)", fixed, re.M)
    lines += ["", *(f"set -e _envbuild_{name}" for name in ("library", "value", "word"))]
    return "\n".join([*lines, f"functions -e {' '.join(functions)}", "true", ""])


def _csh_words(value: Value, instruction: str) -> list[str]:
    parts = [f"={part}" if isinstance(part, str) else f"$ {part.name}" for part in value]
    return [_csh_text(word) for word in (*parts, instruction.strip())]


def _csh(program: Program) -> str:
    lines = [template("prefix.csh")] if program.finds_prefix else []
    if program.captures:
        lines.append(f"set _envbuild_library = {_csh_text(program.library)} _envbuild_lines = ( )")
    lines.append("set _envbuild_words = ( \\")
    for where, steps in program.groups():
        rows = [_csh_words(step.value, f"{step.action} {step.name}") for step in steps]
        if where:
            looks = [_csh_words(path, "look") for path in where]
            rows = [*looks, _csh_words((), f"if-absent-skip {sum(map(len, rows))}"), *rows]
        lines += [f"  {' '.join(row)} \\" for row in rows]
    return "\n".join([*lines, ")", "", template("steps.csh")])
