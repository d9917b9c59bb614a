"""Finding an installation of Intel oneAPI, at create time or at activation."""

import os
from collections.abc import Iterable

from envbuild.activation.capture import capture, for_any_user
from envbuild.activation.render import bash_command, sh_word
from envbuild.activation.steps import Step, capture_step, exists, expand, literal, only_when
from envbuild.activation.values import ParsedValue, parse
from envbuild.errors import Unsatisfiable
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS, component_versions
from envbuild.model.activation import OneApi
from envbuild.model.stack import Stack
from envbuild.report import Reporter

_USUAL_ROOTS = ("${ONEAPI_ROOT}", "/opt/intel/oneapi", "~/intel/oneapi")
_WHAT = "oneAPI's scripts"


def find_oneapi_root() -> str | None:
    """Return the directory where this host has oneAPI for all its users."""
    return next(iter(_shared(map(_parse_root, _USUAL_ROOTS))), None)


def locate_oneapi(stack: Stack) -> dict[str, str]:
    """Return the directory of each component that `create` would capture on this host."""
    wanted = _installed_apart(stack)
    if wanted is None or not (roots := _shared(_roots(stack, wanted))):
        return {}
    command = bash_command("locate_oneapi", _components(wanted), *roots)
    return {step.name: literal(step.value) or "" for step in capture(command, _WHAT, Reporter())}


def missing_oneapi(stack: Stack) -> list[str]:
    """Return the required components that this host does not have for all its users."""
    found = locate_oneapi(stack)
    return [name for name in required_oneapi(stack) if name not in found]


def required_oneapi(stack: Stack) -> tuple[str, ...]:
    """Return the components that the stack cannot do without, and does not hold itself."""
    wanted = _installed_apart(stack)
    return wanted.components if wanted and not wanted.optional else ()


def steps_at_activation(stack: Stack) -> list[Step]:
    """Return the step that looks for oneAPI on the machine where the script is sourced."""
    wanted = _installed_apart(stack)
    if wanted is None:
        return []
    roots = _roots(stack, wanted)
    need = "optional" if wanted.optional else "required"
    command = [bash_command("capture_oneapi", need, _components(wanted)), *map(_argument, roots)]
    steps = [capture_step(" ".join(command))]
    return only_when(exists(*(root.value for root in roots)), steps) if wanted.optional else steps


def steps_at_create(stack: Stack, reporter: Reporter) -> tuple[list[Step], dict[str, str]]:
    """Return the steps that oneAPI's scripts take here, and each component's directory.

    If this host has no oneAPI, the steps look for it at activation.
    """
    wanted = _installed_apart(stack)
    if wanted is None:
        return [], {}
    roots = _roots(stack, wanted)
    shared, found = _shared(roots), locate_oneapi(stack)
    missing = [name for name in wanted.components if name not in found]
    if missing and not wanted.optional:
        places = ", ".join(dict.fromkeys(_on_this_host(root) or _spelled(root) for root in roots))
        release = f"oneAPI {wanted.version}" if wanted.version else "oneAPI"
        problem = f"{release}'s {', '.join(missing)} not found in: {places}"
        if shared:
            raise Unsatisfiable(
                problem,
                hint=f"looked for <component>/{wanted.version or 'latest'}/env/vars.sh and "
                f"{wanted.version or '<version>'}/oneapi-vars.sh; "
                "install what is missing, or change activation.oneapi in the recipe",
            )
        if any(os.path.isdir(_on_this_host(root)) for root in roots):
            reporter.notice("oneAPI is in your home only, so each activation will look for it")
        else:
            reporter.warning(f"{problem}; each activation will look again")
    if not found:
        return steps_at_activation(stack), {}
    command = bash_command("capture_oneapi", "optional", _components(wanted), *shared)
    return for_any_user(capture(command, _WHAT, reporter), command), found


def _installed_apart(stack: Stack) -> OneApi | None:
    wanted = stack.activation.oneapi
    return wanted if wanted and wanted.root != "conda" else None


def _roots(stack: Stack, wanted: OneApi) -> list[ParsedValue]:
    stated = [wanted.root] if wanted.root else [stack.target.oneapi_root, *_USUAL_ROOTS]
    return [_parse_root(root) for root in dict.fromkeys(stated) if root]


def _parse_root(text: str) -> ParsedValue:
    return parse("${HOME}" + text[1:] if text.startswith("~/") else text)


def _needed_names(root: ParsedValue) -> list[str]:
    """Return the variables without which a root is no place to look."""
    return [need.name for need in root.needs if not need.within]


def _argument(root: ParsedValue) -> str:
    """Return a root as a word of bash, which vanishes while one of its variables is unset."""
    word = sh_word(root.value)
    for name in _needed_names(root):
        word = f"${{{name}:+{word}}}"
    return word


def _spelled(root: ParsedValue) -> str:
    return expand(root.value, lambda name: f"${name}")


def _on_this_host(root: ParsedValue) -> str:
    """Return a root's path, or nothing while one of its variables is unset."""
    if not all(map(os.environ.get, _needed_names(root))):
        return ""
    return expand(root.value, lambda name: os.environ.get(name, ""))


def _shared(roots: Iterable[ParsedValue]) -> list[str]:
    """Return the roots that exist here, but for those that a variable puts in this user's home."""
    home = os.path.realpath(os.path.expanduser("~")) + "/"
    paths = []
    for root in roots:
        path = _on_this_host(root)
        is_private = not literal(root.value) and f"{os.path.realpath(path)}/".startswith(home)
        if os.path.isabs(path) and os.path.isdir(path) and not is_private:
            paths.append(path)
    return paths


def _components(wanted: OneApi) -> str:
    """Return the components as oneapi.bash takes them: NAME=VARIABLE, and perhaps =VERSIONS."""
    components = []
    for name in wanted.components:
        versions = [",".join(component_versions(name, wanted.version))] if wanted.version else []
        components.append("=".join([name, ONEAPI_COMPONENTS[name].variable, *versions]))
    return " ".join(components)
