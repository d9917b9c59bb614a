"""`envbuild completion`. Each shell's script asks `envbuild __complete` for the candidates."""

from typing import NamedTuple

from envbuild.cli.arguments import choice
from envbuild.cli.command import Command, Request

_BASH = """\
_envbuild() {
    local IFS=$'\\n'
    COMPREPLY=($(envbuild __complete "${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _envbuild envbuild
"""
_SCRIPTS = {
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


class _Script(NamedTuple):
    script: str


def _call(request: Request) -> _Script:
    return _Script(_SCRIPTS[request.options["shell"]])


COMMAND = Command(
    summary="print a shell's completion script",
    example="completion bash > ~/.local/share/bash-completion/completions/envbuild",
    arguments=[choice("shell", "bash zsh fish tcsh", "the shell to complete in")],
    call=_call,
    view=lambda result: print(result.script, end=""),
    rank=170,
)
