"""Steps for POSIX sh, bash and zsh."""

import re

from envbuild.activation.model import Condition, Step
from envbuild.activation.render.program import Program, sh_word
from envbuild.activation.templates import template

_TESTS = {
    "exists": "[ -e {0} ]",
    "empty": "[ -z {0} ]",
    "zero": "[ x{0} = x ] || [ x{0} = x0 ]",
    "program": "command -v {0} >/dev/null 2>&1",
}


def render(program: Program) -> str:
    parts = {
        "prefix": program.finds_prefix,
        "undo": True,
        "change": bool(program.steps),
        "capture": program.has("capture"),
        "note": program.has("note"),
    }
    fixed = "\n".join(template(f"{name}.sh") for name, used in parts.items() if used)
    lines = [
        f"if [ ! -d {sh_word((need.path,))} ]; then\n"
        f"  {_call(Step('say', '', (need.message,)))}\n  return 1\nfi\n"
        for need in program.needs
    ]
    lines.append(fixed)
    if program.has("capture"):
        lines.append(f"_envbuild_library={sh_word((program.library,))}")
    for when, steps in program.groups():
        calls = [_call(step) for step in steps]
        if when:
            condition = " && ".join(map(_condition, when))
            calls = [f"if {condition}; then", *(f"  {call}" for call in calls), "fi"]
        lines += calls
    functions = re.findall(r"^(_envbuild_\w+)\(\)", fixed, re.M)
    variables = sorted(set(re.findall(r"_envbuild_[a-z_]+", fixed)) - set(functions))
    lines += ["", f"unset -f {' '.join(functions)}", f"unset {' '.join(variables)}", ""]
    return "\n".join(lines)


def _call(step: Step) -> str:
    value = sh_word(step.value)
    if step.action == "say":
        return f"printf 'envbuild: %s\\n' {value} >&2"
    if step.action == "capture":
        return f"_envbuild_capture {value}"
    if step.action == "note":
        return f'_envbuild_note {value} "$$"'
    return f"_envbuild_change {step.action} {step.name} {value}"


def _condition(condition: Condition) -> str:
    tests = " || ".join(_TESTS[condition.test].format(sh_word(v)) for v in condition.values)
    return f"{'! ' * condition.negated}{{ {tests}; }}"
