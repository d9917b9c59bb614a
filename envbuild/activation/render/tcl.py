"""Steps for Environment Modules."""

import re

from envbuild.activation.model import Condition, Step, Value
from envbuild.activation.render.module import HEADER, Heading, module_groups
from envbuild.activation.render.program import Program
from envbuild.activation.templates import template

_TESTS = {
    "exists": "[file exists {}]",
    "empty": '{} eq ""',
    "zero": '{} in {{"" 0}}',
    "program": "[is_program {}]",
}


def render(heading: Heading, program: Program) -> str:
    lines = [*_start(heading), template("change.tcl")]
    for when, steps in module_groups(program):
        calls = [_call(step, program.library) for step in steps]
        if when:
            condition = " && ".join(map(_condition, when))
            calls = [f"if {{{condition}}} {{", *(f"  {call}" for call in calls), "}"]
        lines += calls
    lines += [
        "if {[llength $needs]} { setenv _ENVBUILD_MODULE_NEEDS $needs }",
        "setenv $record_name $record",
    ]
    return "\n".join([*lines, *_end(heading)])


def render_wrapper(heading: Heading, modulefile: str) -> str:
    """Takes the steps of another modulefile, and none of its words."""
    include = [
        "if {[module-info mode load] || [module-info mode display]} {",
        f"  set is_wrapped 1\n  source {text(modulefile)}\n  unset is_wrapped\n}}",
    ]
    return "\n".join([*_start(heading), *include, *_end(heading)])


def render_start(heading: Heading) -> str:
    """Only what every modulefile starts with, which is all that unloading needs."""
    return "\n".join(_start(heading))


def text(words: str) -> str:
    return _expression((words,))


def _start(heading: Heading) -> list[str]:
    return [
        f"#%Module\n# {HEADER}",
        f"module-whatis {text(heading.summary)}",
        f"set about {text(heading.manual)}",
        "proc ModulesHelp {} { puts stderr $::about }",
        f"set own_family {text(heading.family or '')}",
        f"set record_name {heading.record_name}",
        f"set needed {text(heading.need.path)}\nset if_gone {text(heading.need.message)}\n",
        template("module.tcl"),
    ]


def _end(heading: Heading) -> list[str]:
    notice = f"if {{![info exists is_wrapped]}} {{ say {text(heading.notice)} }}"
    return ["setenv _ENVBUILD_MODULE_RECORD $record_name", notice if heading.notice else "", ""]


def _expression(value: Value) -> str:
    parts = [
        re.sub(r'[\x00-\x1f\x7f"\\$\[\]{}]', lambda c: f"\\{ord(c[0]):03o}", part)
        if isinstance(part, str)
        else f"[env {part.name}]"
        for part in value
    ]
    return '"' + "".join(parts) + '"'


def _call(step: Step, library: str) -> str:
    if step.action == "capture":
        return f"take_output_of {_expression((library, *step.value))}"
    if step.action in ("say", "module"):
        return f"{'say' if step.action == 'say' else 'need_module'} {_expression(step.value)}"
    return f"change {step.action} {step.name} {_expression(step.value)}"


def _condition(condition: Condition) -> str:
    tests = " || ".join(_TESTS[condition.test].format(_expression(v)) for v in condition.values)
    return f"{'!' * condition.negated}({tests})"
