"""The modulefiles of a generation, and those that give it a name in a module tree."""

import re

from envbuild.activation.render import lua, tcl
from envbuild.activation.render.module import Heading
from envbuild.activation.render.program import Need, Program
from envbuild.model.stack import Stack
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.files import digest_of


def render_modulefiles(program: Program, stack: Stack, variant: str, home: str) -> dict[str, str]:
    """A generation's own files, by their names in its state directory."""
    heading = _heading(stack, variant, None, home)
    return {"module.lua": lua.render(heading, program), "module.tcl": tcl.render(heading, program)}


def render_named(stack: Stack, variant: str, name: str | None, entry: str) -> dict[str, str]:
    """A file for each module system, which loads whatever generation the link `entry` leads to.

    Its words and its family come from `stack`, so they can change while the generation stays.
    """
    heading = _heading(stack, variant, name, entry)
    own_files = f"{entry}/{STATE_DIRECTORY}/module"
    return {
        "lmod": lua.render_wrapper(heading, f"{own_files}.lua"),
        "tcl": tcl.render_wrapper(heading, f"{own_files}.tcl"),
    }


def render_tombstone(stack: Stack, variant: str, name: str, *, has_family: bool) -> dict[str, str]:
    """A file for each module system, which unloads the module `name` and refuses to load it."""
    heading = _heading(stack, variant, name if has_family else None, "")
    gone = f"{name} was retired or renamed; `module avail` shows what there is"
    heading = heading._replace(summary=gone, manual=gone, notice="", need=Need("", gone))
    return {"lmod": lua.render_start(heading), "tcl": tcl.render_start(heading)}


def need_of(prefix: str) -> Need:
    message = f"{prefix} is not there: it was moved or removed, or its storage is not mounted"
    return Need(f"{prefix}/{STATE_DIRECTORY}", message)


def _heading(stack: Stack, variant: str, name: str | None, prefix: str) -> Heading:
    title = f"{stack.name} {variant}"
    short_name, _, version = (name or f"{stack.name}/{variant}").partition("/")
    notice = stack.end_of_life and f"{name or stack.name} is deprecated: {stack.end_of_life}"
    manual = [title, stack.description, stack.end_of_life, f"Installed by envbuild in {prefix}"]
    family = stack.module.family if name else None
    return Heading(
        name=short_name,
        version=version or variant,
        summary=stack.description or title,
        manual="\n".join(filter(None, manual)),
        notice=notice or "",
        # Both module systems make a variable's name of it.
        family=family and re.sub(r"\W", "_", family, flags=re.A),
        record_name=f"_ENVBUILD_MODULE_{digest_of(stack.name)[:8]}",
        need=need_of(prefix),
    )
