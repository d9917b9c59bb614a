"""Modulefiles for Lmod and Environment Modules.

A generation's own modulefile asks its `activate.sh` for the changes, and applies them with the
module system's commands. A named modulefile includes that one. A tombstone only unloads.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from envbuild.activation.render import RequiredDirectory, state_directory_of, template
from envbuild.activation.steps import Step, literal
from envbuild.model.stack import Stack
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.files import digest_of

_HEADER = "Written by envbuild, format 1. Do not edit it."


class ModuleHeading(NamedTuple):
    """What a modulefile says of itself. `record_name` is the variable that unloading reads."""

    name: str
    version: str
    summary: str
    manual: str
    notice: str
    family: str | None
    record_name: str
    need: RequiredDirectory


def render_modulefiles(
    steps: Iterable[Step], stack: Stack, variant: str, home: str
) -> dict[str, str]:
    """Return a generation's own modulefiles, by their paths in it."""
    heading, script = _heading(stack, variant, None, home), f"{home}/activate.sh"
    modules = [literal(step.value) or "" for step in steps if step.action == "module"]
    lua = [
        f"local script = {_lua_text(script)}",
        f"local site_modules = {{{', '.join(map(_lua_text, modules))}}}\n",
        template("load.lua"),
    ]
    tcl = [
        f"set script {_tcl_text(script)}",
        f"set site_modules [{' '.join(['list', *map(_tcl_text, modules)])}]\n",
        template("load.tcl"),
    ]
    return {
        f"{STATE_DIRECTORY}/module.lua": _lua_file(heading, lua),
        f"{STATE_DIRECTORY}/module.tcl": _tcl_file(heading, tcl),
    }


def render_named(stack: Stack, variant: str, name: str | None, link: str) -> dict[str, str]:
    """Return a file for each module system, which loads whatever generation `link` leads to.

    Its words and its family come from `stack`, so they can change while the generation stays.
    """
    heading, own = _heading(stack, variant, name, link), f"{link}/{STATE_DIRECTORY}/module"
    lua = [f"local modulefile = {_lua_text(f'{own}.lua')}", template("include.lua")]
    tcl = [f"set modulefile {_tcl_text(f'{own}.tcl')}", template("include.tcl")]
    return {"lmod": _lua_file(heading, lua), "tcl": _tcl_file(heading, tcl)}


def render_tombstone(stack: Stack, variant: str, name: str, *, has_family: bool) -> dict[str, str]:
    """Return a file for each module system, which unloads `name` and refuses to load it."""
    heading = _heading(stack, variant, name if has_family else None, "")
    gone = f"{name} was retired or renamed; `module avail` shows what there is"
    need = RequiredDirectory("", gone)
    heading = heading._replace(summary=gone, manual=gone, notice="", need=need)
    return {"lmod": _lua_start(heading), "tcl": _tcl_start(heading)}


def _heading(stack: Stack, variant: str, name: str | None, home: str) -> ModuleHeading:
    title = f"{stack.name} {variant}"
    short_name, _, version = (name or f"{stack.name}/{variant}").partition("/")
    notice = stack.end_of_life and f"{name or stack.name} is deprecated: {stack.end_of_life}"
    manual = [title, stack.description, stack.end_of_life, f"Installed by envbuild in {home}"]
    family = stack.module.family if name else None
    return ModuleHeading(
        name=short_name,
        version=version or variant,
        summary=stack.description or title,
        manual="\n".join(filter(None, manual)),
        notice=notice or "",
        # Both module systems make a variable's name of it.
        family=family and re.sub(r"\W", "_", family, flags=re.A),
        record_name=f"_ENVBUILD_MODULE_{digest_of(stack.name)[:8]}",
        need=state_directory_of(home),
    )


def _fixed_start(name: str) -> str:
    """Return the part of every modulefile that unloads it, or first leaves another stack."""
    return template(name).replace("@LEAVE_SCRIPT@", template("leave_script.bash"))


def _lua_file(heading: ModuleHeading, body: list[str]) -> str:
    lines = [_lua_start(heading), *body, 'setenv("_ENVBUILD_MODULE_RECORD", record_name)']
    if heading.notice:
        say = f"say({_lua_text(heading.notice)})"
        lines.append(f'if env("_ENVBUILD_MODULE_WRAPPED") == "" then {say} end')
    return "\n".join([*lines, ""])


def _lua_start(heading: ModuleHeading) -> str:
    lines = [
        f"-- {_HEADER}",
        f"whatis({_lua_text(f'Name: {heading.name}')})",
        f"whatis({_lua_text(f'Version: {heading.version}')})",
        f"whatis({_lua_text(f'Description: {heading.summary}')})",
        f"help({_lua_text(heading.manual)})",
        f"local own_family = {_lua_text(heading.family) if heading.family else 'nil'}",
        f"local record_name = {_lua_text(heading.record_name)}",
        f"local needed = {_lua_text(heading.need.path)}",
        f"local if_gone = {_lua_text(heading.need.message)}\n",
        _fixed_start("module.lua"),
    ]
    return "\n".join(lines)


def _lua_text(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f\x7f"\\]', lambda c: f"\\{ord(c[0]):03}", text) + '"'


def _tcl_file(heading: ModuleHeading, body: list[str]) -> str:
    lines = [_tcl_start(heading), *body, "setenv _ENVBUILD_MODULE_RECORD $record_name"]
    if heading.notice:
        lines.append(f"if {{![info exists is_wrapped]}} {{ say {_tcl_text(heading.notice)} }}")
    return "\n".join([*lines, ""])


def _tcl_start(heading: ModuleHeading) -> str:
    lines = [
        f"#%Module\n# {_HEADER}",
        f"module-whatis {_tcl_text(heading.summary)}",
        f"set about {_tcl_text(heading.manual)}",
        "proc ModulesHelp {} { puts stderr $::about }",
        f"set own_family {_tcl_text(heading.family or '')}",
        f"set record_name {heading.record_name}",
        f"set needed {_tcl_text(heading.need.path)}",
        f"set if_gone {_tcl_text(heading.need.message)}\n",
        _fixed_start("module.tcl"),
    ]
    return "\n".join(lines)


def _tcl_text(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f\x7f"\\$\[\]{}]', lambda c: f"\\{ord(c[0]):03o}", text) + '"'
