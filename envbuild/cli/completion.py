"""Shell completion. Each shell's script asks `envbuild __complete` for the candidates."""

from contextlib import suppress
from pathlib import Path

from envbuild.cli.commands import COMMANDS, SHARED
from envbuild.errors import EnvbuildError

_BASH = """\
_envbuild() {
    local IFS=$'\\n'
    COMPREPLY=($(envbuild __complete "${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _envbuild envbuild
"""
SCRIPTS = {
    "bash": _BASH,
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
_TAKES_RECIPE = {"RECIPE", "LOCK", "ENV"}


def candidates(words: list[str]) -> list[str]:
    """What could stand in place of the last word."""
    *before, partial = words or [""]
    with suppress(EnvbuildError, OSError):
        return [word for word in _options(before, partial) if word.startswith(partial)]
    return []


def _options(before: list[str], partial: str) -> list[str]:
    from envbuild.config.platforms import SUBDIRS
    from envbuild.config.site import Site

    command = next((COMMANDS[word] for word in before if word in COMMANDS), None)
    arguments = [*(command.arguments if command else []), *SHARED]
    directory = Path(before[before.index("-C") + 1] if "-C" in before[:-1] else ".").absolute()
    site = Site(directory=directory, root=directory, cache=directory)
    for flags, settings in arguments:
        if (
            before[-1:]
            and before[-1] in flags
            and before[-1].startswith("-")
            and settings.keys() & {"metavar", "choices"}
        ):
            if "--target" in flags:
                return list(site.targets)
            return list(
                SUBDIRS if settings.get("metavar") == "ARCH" else settings.get("choices", [])
            )
    if partial.startswith("-"):
        return [flag for argument in arguments for flag in argument.flags if flag.startswith("-")]
    if command is None:
        return list(COMMANDS)
    first = command.arguments[0].settings if command.arguments else {}
    if first.get("metavar") in _TAKES_RECIPE and "--" not in before:
        return site.recipes.names()
    return list(first.get("choices", []))
