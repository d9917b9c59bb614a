"""`envbuild completion`, and the candidates that its scripts ask `envbuild __complete` for."""

from argparse import Action
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from envbuild.cli.arguments import Parser, add_common_options
from envbuild.cli.commands import COMMANDS, parser_for
from envbuild.cli.invocation import Invocation
from envbuild.errors import EnvbuildError

# An argument with one of these metavars is completed with the names of recipes.
_TAKES_A_RECIPE = ("RECIPE", "LOCK", "ENV", "BASE")
_SCRIPTS = {
    "bash": """\
_envbuild() {
    local IFS=$'\\n'
    COMPREPLY=($(envbuild __complete "${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _envbuild envbuild
""",
    "zsh": """\
#compdef envbuild
_envbuild() { compadd -- ${(f)"$(envbuild __complete "${(@)words[2,CURRENT]}")"} || _files }
compdef _envbuild envbuild
""",
    "fish": (
        "complete -c envbuild -a '(envbuild __complete (commandline -opc)[2..] (commandline "
        "-ct | string collect -a))'\n"
    ),
    "tcsh": (
        "complete envbuild 'n/-C/d/' 'p/1/`envbuild __complete`/' 'p/2/`envbuild __complete "
        'lock ""`/\'\n'
    ),
}


def setup_completion(parser: Parser) -> None:
    parser.set_examples("completion bash > ~/.local/share/bash-completion/completions/envbuild")
    parser.add_argument(
        "shell", choices=list(_SCRIPTS), type=str.lower, help="the shell to complete in"
    )


class _Script(NamedTuple):
    script: str


def run_completion(invocation: Invocation) -> None:
    script = _Script(_SCRIPTS[invocation.options["shell"]])
    invocation.show(script, lambda result: print(result.script, end=""))


def candidates(words: list[str]) -> list[str]:
    """Return what could stand in place of the last word."""
    *before, start = words or [""]
    with suppress(EnvbuildError, OSError):
        return [word for word in _next_words(before, start) if word.startswith(start)]
    return []


def _next_words(before: list[str], start: str) -> Iterable[str]:
    name = next((word for word in before if word in COMMANDS), None)
    if name:
        parser = parser_for(name)
    else:
        parser = Parser("envbuild", "")
        add_common_options(parser)
    with_values = parser.flags_with_values()
    if before and before[-1] in with_values:
        return _values(parser.options()[before[-1]], before)
    if start.startswith("-"):
        return parser.options()
    if name is None:
        return COMMANDS
    positionals = parser.positionals()
    if not positionals or "--" in before:
        return []
    given = sum(
        not word.startswith("-") and previous not in with_values
        for previous, word in pairwise(before[before.index(name) :])
    )
    return _values(positionals[min(given, len(positionals) - 1)], before)


def _values(argument: Action, before: list[str]) -> Iterable[str]:
    """Return the values that an argument may take."""
    if argument.choices:
        return argument.choices
    if argument.metavar == "ARCH":
        from envbuild.knowledge.platforms import SUBDIRS

        return SUBDIRS
    if argument.metavar in _TAKES_A_RECIPE or argument.dest == "target":
        from envbuild.config.workspace import WorkspaceFiles

        directory = before[before.index("-C") + 1] if "-C" in before[:-1] else "."
        files = WorkspaceFiles(directory=Path(directory).absolute())
        return files.targets if argument.dest == "target" else files.recipes.names()
    return []
