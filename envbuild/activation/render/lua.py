"""Steps for Lmod."""

import re

from envbuild.activation.model import Condition, Step, Value
from envbuild.activation.render.module import HEADER, Heading, module_groups
from envbuild.activation.render.program import Program
from envbuild.activation.templates import template

_TESTS = {
    "exists": "exists({0})",
    "empty": '{0} == ""',
    "zero": '{0} == "" or {0} == "0"',
    "program": "is_program({0})",
}


def render(heading: Heading, program: Program) -> str:
    lines = [*_start(heading), template("change.lua")]
    for when, steps in module_groups(program):
        calls = [_call(step, program.library) for step in steps]
        if when:
            condition = " and ".join(map(_condition, when))
            calls = [f"if {condition} then", *(f"  {call}" for call in calls), "end"]
        lines += calls
    lines += [
        'if #needs > 0 then setenv("_ENVBUILD_MODULE_NEEDS", table.concat(needs, " ")) end',
        'setenv(record_name, table.concat(record, " "))',
    ]
    return "\n".join([*lines, *_end(heading)])


def render_wrapper(heading: Heading, modulefile: str) -> str:
    """Takes the steps of another modulefile, and none of its words."""
    include = [f"local modulefile = {text(modulefile)}", template("include.lua")]
    return "\n".join([*_start(heading), *include, *_end(heading)])


def render_start(heading: Heading) -> str:
    """Only what every modulefile starts with, which is all that unloading needs."""
    return "\n".join(_start(heading))


def text(words: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f\x7f"\\]', lambda c: f"\\{ord(c[0]):03}", words) + '"'


def _start(heading: Heading) -> list[str]:
    return [
        f"-- {HEADER}",
        f"whatis({text(f'Name: {heading.name}')})",
        f"whatis({text(f'Version: {heading.version}')})",
        f"whatis({text(f'Description: {heading.summary}')})",
        f"help({text(heading.manual)})",
        f"local own_family = {text(heading.family) if heading.family else 'nil'}",
        f"local record_name = {text(heading.record_name)}",
        f"local needed, if_gone = {text(heading.need.path)}, {text(heading.need.message)}\n",
        template("module.lua"),
    ]


def _end(heading: Heading) -> list[str]:
    notice = f'if env("_ENVBUILD_MODULE_WRAPPED") == "" then say({text(heading.notice)}) end'
    return ['setenv("_ENVBUILD_MODULE_RECORD", record_name)', notice if heading.notice else "", ""]


def _expression(value: Value) -> str:
    parts = [text(p) if isinstance(p, str) else f'env("{p.name}")' for p in value]
    return " .. ".join(parts) or '""'


def _call(step: Step, library: str) -> str:
    if step.action == "capture":
        return f"take_output_of({_expression((library, *step.value))})"
    if step.action in ("say", "module"):
        return f"{'say' if step.action == 'say' else 'need_module'}({_expression(step.value)})"
    return f'change("{step.action}", "{step.name}", {_expression(step.value)})'


def _condition(condition: Condition) -> str:
    tests = " or ".join(_TESTS[condition.test].format(_expression(v)) for v in condition.values)
    return f"{'not ' * condition.negated}({tests})"
