"""The six scripts of a program."""

from envbuild.activation.render import csh, fish, sh
from envbuild.activation.render.program import Program

_HEADER = "# Written by envbuild, format 1. Source this file; do not edit it.\n"
_RENDERERS = {"sh": sh.render, "csh": csh.render, "fish": fish.render}


def render_scripts(program: Program) -> dict[str, str]:
    return {
        f"{verb}.{suffix}": _HEADER + render(what)
        for verb, what in (("activate", program.for_a_shell()), ("deactivate", Program([])))
        for suffix, render in _RENDERERS.items()
    }
