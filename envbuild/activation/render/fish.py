"""Steps for fish."""

import re

from envbuild.activation.model import Condition, Step, Value
from envbuild.activation.render.program import Program
from envbuild.activation.templates import template

_TESTS = {
    "exists": "test -e {}",
    "empty": "test -z {}",
    "zero": "contains -- {} '' 0",
    "program": "command -q {}",
}


def render(program: Program) -> str:
    program = program.noting_in_bash()
    parts = {
        "prefix": program.finds_prefix,
        "undo": True,
        "change": bool(program.steps),
        "capture": program.has("capture"),
    }
    fixed = "\n".join(template(f"{name}.fish") for name, used in parts.items() if used)
    lines = [
        f"if not test -d {_word((need.path,))}\n"
        f"    {_call(Step('say', '', (need.message,)))}\n    exit 1\nend\n"
        for need in program.needs
    ]
    lines.append(fixed)
    if program.has("capture"):
        lines.append(f"set -g _envbuild_library {_word((program.library,))}")
    for when, steps in program.groups():
        calls = [_call(step) for step in steps]
        if when:
            condition = "; and ".join(map(_condition, when))
            calls = [f"if {condition}", *(f"    {call}" for call in calls), "end"]
        lines += calls
    functions = re.findall(r"^function (\w+)", fixed, re.M)
    lines += ["", *(f"set -e _envbuild_{name}" for name in ("library", "value", "word"))]
    return "\n".join([*lines, f"functions -e {' '.join(functions)}", "true", ""])


def _word(value: Value) -> str:
    parts = [
        "'" + re.sub(r"['\\]", r"\\\g<0>", part) + "'"
        if isinstance(part, str)
        else f'"${part.name}"'
        for part in value
    ]
    return "".join(parts) or "''"


def _call(step: Step) -> str:
    if step.action == "say":
        return f"printf 'envbuild: %s\\n' {_word(step.value)} >&2"
    if step.action == "capture":
        return f"_envbuild_capture {_word(step.value)}"
    return f"_envbuild_change {step.action} {step.name} {_word(step.value)}"


def _condition(condition: Condition) -> str:
    tests = "; or ".join(_TESTS[condition.test].format(_word(v)) for v in condition.values)
    return f"{'not ' * condition.negated}begin; {tests}; end"
