"""Programs that start ranks themselves, and so must not be started once for each rank."""

import re
import shlex
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import PurePosixPath

_FOR_THE_JOB = ("srun", "mpirun", "mpiexec", "mpiexec.hydra", "horovodrun", "deepspeed")
_FOR_A_NODE = ("torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate")
_WRAPPERS = ("env", "exec", "time", "nice", "nohup", "timeout", "do", "then", "else")


def job_launcher(command: list[str]) -> str | None:
    """One that reaches every node by itself."""
    return _find(command, _FOR_THE_JOB)


def node_launcher(command: list[str]) -> str | None:
    """One that starts the ranks of the node that it runs on."""
    return _find(command, _FOR_A_NODE)


def _find(command: list[str], names: Collection[str]) -> str | None:
    return next((program for program in _programs(command) if program in names), None)


def _programs(words: list[str]) -> Iterator[str]:
    """What a command runs, also behind `env`, `sh -c` and `python -m`."""
    for position, word in enumerate(words):
        name, rest = PurePosixPath(word).name, words[position + 1 :]
        if name in _WRAPPERS or re.match(r"\w+=|-|\d", word):
            continue
        for option, value in pairwise(rest):
            if not option.startswith("-") and option != "pipefail":
                break
            if re.fullmatch(r"(ba|da|z)?sh", name) and re.fullmatch(r"-\w*c\w*", option):
                yield from (program for part in _commands(value) for program in _programs(part))
            elif name.startswith("python") and option == "-m":
                yield value
        yield name
        return


def _commands(script: str) -> list[list[str]]:
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word.strip(lexer.punctuation_chars):
                commands[-1].append(word)
            else:
                commands.append([])
    except ValueError:
        pass  # The shell will name the open quote.
    return commands
