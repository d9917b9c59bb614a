"""Environment variables that a file may set."""

import re

from envbuild.util.nodes import Node

# A shell refuses or reinterprets these, so they could not mean the same in every rendering.
_SHELL_VARIABLES = re.compile(
    r"_envbuild.*|_ENVBUILD.*|_|IFS|PWD|SHLVL|UID|EUID|PPID|RANDOM|SHELLOPTS|BASHOPTS"
    r"|path|status|argv|version|history|umask"
)


def is_settable(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.A)) and not _SHELL_VARIABLES.fullmatch(name)


def read_variables(node: Node) -> tuple[tuple[str, str], ...]:
    for name, value in node.mapping().items():
        if not is_settable(name):
            raise value.error(
                f"'{name}' cannot be set as a variable",
                "use letters, digits and '_', and no name that a shell keeps for itself",
            )
    return tuple((name, value.text()) for name, value in node.mapping().items())
