"""Steps for tcsh, as the words that steps.csh reads."""

import re

from envbuild.activation.model import Value
from envbuild.activation.render.program import Need, Program
from envbuild.activation.templates import template


def render(program: Program) -> str:
    program = program.noting_in_bash()
    lines = [_check(need) for need in program.needs]
    if program.finds_prefix:
        lines.append(template("prefix.csh"))
    if program.has("capture"):
        lines.append(f"set _envbuild_library = {_text(program.library)} _envbuild_lines = ( )")
    lines.append("set _envbuild_words = ( \\")
    for when, steps in program.groups():
        rows = [_words(step.value, f"{step.action} {step.name}") for step in steps]
        for condition in reversed(when):
            skip = _words((), f"skip-if-{int(condition.negated)} {sum(map(len, rows))}")
            rows = [*(_words(value, condition.test) for value in condition.values), skip, *rows]
        lines += [f"  {' '.join(row)} \\" for row in rows]
    return "\n".join([*lines, ")", "", template("steps.csh")])


def _check(need: Need) -> str:
    say = _text('printf "envbuild: %s\\n" "$0" >&2')
    return (
        f"if ( ! -d {_text(need.path)} ) then\n"
        f"  /bin/sh -c {say} {_text(need.message)}\n  exit 1\nendif\n"
    )


def _text(text: str) -> str:
    return "'" + re.sub(r"['\\!]", r"'\\\g<0>'", text).replace("\n", "\\\n") + "'"


def _words(value: Value, instruction: str) -> list[str]:
    parts = [f"={part}" if isinstance(part, str) else f"$ {part.name}" for part in value]
    return [_text(word) for word in (*parts, instruction.strip())]
