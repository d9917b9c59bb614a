"""One module for each command, which defines `COMMAND` and is found by its file's name.

A trailing underscore is dropped (`import_.py`, `list_.py`), and any other stands for a hyphen.
`--help` imports every module here, so each imports the layers below only where it uses them.
"""

from importlib import import_module
from typing import Any

from envbuild.cli.command import Command
from envbuild.errors import BadInput, suggest
from envbuild.util.discovery import module_names


def load(name: str) -> Command[Any]:
    """Imports no other command."""
    modules = _modules()
    if name not in modules:
        raise BadInput(f"unknown command '{name}'", hint=suggest(name, modules))
    command: Command[Any] = import_module(f"{__name__}.{modules[name]}").COMMAND
    return command


def load_all() -> dict[str, Command[Any]]:
    """Every command, in the order of `envbuild --help`."""
    return dict(sorted(((name, load(name)) for name in names()), key=lambda item: item[1].rank))


def names() -> list[str]:
    return sorted(_modules())


def _modules() -> dict[str, str]:
    return {stem.rstrip("_").replace("_", "-"): stem for stem in module_names(__name__)}
