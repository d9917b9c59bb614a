"""Steps as modulefiles for Lmod and for Environment Modules."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from envbuild.activation.model import Step, Value, literal
from envbuild.activation.shells import Program
from envbuild.activation.templates import template
from envbuild.lock.stored import StoredLock
from envbuild.util.files import digest_of

_HEADER = "Written by envbuild, format 1. Do not edit it."
_LIST_ACTIONS = ("prepend", "append")
_COMBINERS = {"default": "or_default", "flags": "before_flags"}


class _Language(NamedTuple):
    text: Callable[[str], str]
    expression: Callable[[Value], str]
    call: Callable[..., str]
    nested: str  # A call that is another's argument.
    path_command: str
    push_command: str


def default_markers(recipe: str, variant: str) -> dict[str, str]:
    """The files, relative to the modulefiles directory, that make `variant` the default."""
    return {
        f"lmod/{recipe}/.modulerc.lua": (
            f'module_version({_lua_text(f"{recipe}/{variant}")}, "default")\n'
        ),
        f"tcl/{recipe}/.version": f"#%Module\nset ModulesVersion {_tcl_text(variant)}\n",
    }


def render_modulefiles(program: Program, stored: StoredLock, prefix: str) -> dict[str, str]:
    stack = stored.stack
    title = f"{stack.name} {stored.variant}"
    summary = stack.description or title
    manual = [title, stack.description, stack.end_of_life, f"Installed by envbuild in {prefix}"]
    about = "\n".join(filter(None, manual))
    # While Lmod swaps one recipe for another, both are loaded, so each has its own record.
    record_name = f"_ENVBUILD_MODULE_{digest_of(stack.name)[:8]}"
    steps = [_on_one_line(step) for step in program.steps]
    plain = [step for step in steps if _is_plain(step)]
    record = " ".join(map(_record, plain))
    # The Tcl file's `push` records for itself.
    tcl_record = " ".join(_record(step) for step in plain if step.action in _LIST_ACTIONS)
    lua = [
        f"-- {_HEADER}",
        f"whatis({_lua_text(f'Name: {stack.name}')})",
        f"whatis({_lua_text(f'Version: {stored.variant}')})",
        f"whatis({_lua_text(f'Description: {summary}')})",
        f"help({_lua_text(about)})",
        'family("envbuild")',
        f'local record_name, record = "{record_name}", {_lua_text(record)}\n',
        template("module.lua"),
    ]
    tcl = [
        f"#%Module\n# {_HEADER}",
        f"module-whatis {_tcl_text(summary)}",
        f"set about {_tcl_text(about)}",
        "proc ModulesHelp {} { puts stderr $::about }",
        f"conflict {_tcl_text(stack.name)}",
        f"set record_name {record_name}\nset record {_tcl_text(tcl_record)}\n",
        template("module.tcl"),
    ]
    for step in steps:
        in_lua, in_tcl = (_line(step, program.library, language) for language in (_LUA, _TCL))
        if step.where:
            exists = " or ".join(f"isDir({_lua_expression(path)})" for path in step.where)
            in_lua = f"if {exists} then {in_lua} end"
            exists = " || ".join(f"[file exists {_tcl_expression(path)}]" for path in step.where)
            in_tcl = f"if {{{exists}}} {{ {in_tcl} }}"
        lua.append(in_lua)
        tcl.append(in_tcl)
    return {
        "module.lua": "\n".join([*lua, "setenv(record_name, record)", ""]),
        "module.tcl": "\n".join([*tcl, "setenv $record_name $record", ""]),
    }


def _on_one_line(step: Step) -> Step:
    """Both module systems hand a newline to the shell unquoted, which runs what follows it."""
    parts = (p.replace("\n", " ") if isinstance(p, str) else p for p in step.value)
    return step._replace(value=tuple(parts))


def _is_plain(step: Step) -> bool:
    """Whether all that unloading needs to know of a step is known before it is loaded."""
    if step.action == "capture" or step.where:
        return False
    return step.action not in _LIST_ACTIONS or bool(literal(step.value))


def _record(step: Step) -> str:
    if step.action not in _LIST_ACTIONS:
        return step.name
    return f"{step.name}={quote(literal(step.value) or '', errors='surrogateescape')}"


def _line(step: Step, library: str, language: _Language) -> str:
    if step.action == "capture":
        command = shlex.join(["bash", "--norc", "-p", "-c", library + (literal(step.value) or "")])
        return language.call("take_output_of", language.text(f"PATH=/usr/bin:/bin {command}"))
    name, value = language.text(step.name), language.expression(step.value)
    if not _is_plain(step):
        return language.call("change", language.text(step.action), name, value)
    if step.action in _LIST_ACTIONS:
        return language.call(language.path_command.format(step.action), name, value)
    if step.action in _COMBINERS:
        value = language.nested.format(language.call(_COMBINERS[step.action], name, value))
    return language.call(language.push_command, name, value)


def _lua_text(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f\x7f"\\]', lambda c: f"\\{ord(c[0]):03}", text) + '"'


def _lua_expression(value: Value) -> str:
    parts = [_lua_text(p) if isinstance(p, str) else f'env("{p.name}")' for p in value]
    return " .. ".join(parts) or '""'


def _tcl_text(text: str) -> str:
    return _tcl_expression((text,))


def _tcl_expression(value: Value) -> str:
    parts = [
        re.sub(r'[\x00-\x1f\x7f"\\$\[\]{}]', lambda c: f"\\{ord(c[0]):03o}", part)
        if isinstance(part, str)
        else f"[env {part.name}]"
        for part in value
    ]
    return '"' + "".join(parts) + '"'


_LUA = _Language(
    _lua_text,
    _lua_expression,
    lambda name, *args: f"{name}({', '.join(args)})",
    "{}",
    "{}_path",
    "pushenv",
)
_TCL = _Language(
    _tcl_text, _tcl_expression, lambda *words: " ".join(words), "[{}]", "{}-path", "push"
)
