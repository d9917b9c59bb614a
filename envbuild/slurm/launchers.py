"""Finding the program that starts a command's ranks, behind wrappers and inside `sh -c`."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

# These reach every node by themselves.
FOR_THE_JOB = ("srun", "mpirun", "mpiexec", "mpiexec.hydra", "horovodrun", "deepspeed", "ds")
# These start the ranks of the node that they run on.
FOR_A_NODE = ("torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate")
OF_OTHER_SCHEDULERS = ("ddlrun", "jsrun")
_OTHER_NAMES = {"accelerate.commands.launch": "accelerate", "accelerate-launch": "accelerate"}
_KNOWN = (*FOR_THE_JOB, *FOR_A_NODE, *OF_OTHER_SCHEDULERS, *_OTHER_NAMES)
# Programs that run the rest of their words as a command, after options that we need not know.
_WRAPPERS = re.compile(
    "env|exec|command|time|nice|ionice|nohup|timeout|stdbuf|setsid|chrt|prlimit|numactl|taskset"
    "|hwloc-bind|likwid-pin|nsys|ncu|nvprof|perf|strace|ltrace|valgrind|if|then|else|do|!|{"
)
_PYTHON = re.compile(r"python[\d.]*|.*\.py")
# A launcher in a script within a script, where no option can be added.
NESTED = -1
_SHELL = re.compile(r"(ba|da|z|k)?sh")
_SHELL_TOKEN = re.compile(
    r"""(?P<skip>\\\n|#[^\n]*)|(?P<end>[();|&\n])"""
    r"""|(?:[^\s'"\\();|&]|\\[^\n]|'[^']*'|"(?:[^"\\]|\\.)*")+|(?P<open>['"].*)""",
    re.S,
)


class Launcher(NamedTuple):
    """Options for it go after the word at `position`, or if that word is a script, at `offset`."""

    name: str
    arguments: list[str]
    position: int
    offset: int | None = None

    @property
    def runs_once(self) -> bool:
        return self.name in FOR_THE_JOB

    def option(self, *names: str) -> str | None:
        """The value that the user gave one of the launcher's own options: "" if it has none."""
        words = self.arguments
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            name, has_value, value = word.partition("=")
            if name.replace("_", "-") in names:
                return value if has_value else after
            is_value = before.startswith("-") and "=" not in before
            if _PYTHON.fullmatch(_program(word)) or not (word.startswith("-") or is_value):
                break  # The user's program has begun.
        return None


def find_launcher(command: list[str]) -> Launcher | None:
    is_wrapped = False
    for index, word in enumerate(command):
        name, rest = _program(word), command[index + 1 :]
        if _SHELL.fullmatch(name):
            at = _value_of(rest, r"-\w*c\w*")
            return None if at is None else _in_script(rest[at], index + 1 + at)
        if name.startswith("python") and (at := _value_of(rest, "-m")) is not None:
            return _named(rest[at], command, index + 1 + at)
        if name in _KNOWN:
            return _named(name, command, index)
        is_wrapped = is_wrapped or bool(_WRAPPERS.fullmatch(name))
        if name and (_PYTHON.fullmatch(name) or not is_wrapped):
            return None
    return None


def _program(word: str) -> str:
    return "" if re.match(r"\w+=|-", word) else PurePosixPath(word).name


def _value_of(words: list[str], flag: str) -> int | None:
    """The position of the word after `flag`, among an interpreter's own options."""
    for at, (before, word) in enumerate(pairwise(["-", *words[:-1]])):
        if re.fullmatch(flag, word):
            return at + 1
        if not word.startswith("-") and not re.fullmatch(r"-\w*[oOWX]", before):
            break
    return None


def _named(name: str, command: list[str], index: int) -> Launcher | None:
    if name == "accelerate":
        index += 1
        if command[index : index + 1] != ["launch"]:
            return None
    return (
        Launcher(_OTHER_NAMES.get(name, name), command[index + 1 :], index)
        if name in _KNOWN
        else None
    )


def _in_script(script: str, index: int) -> Launcher | None:
    for tokens in _simple_commands(script):
        with suppress(ValueError):
            if found := find_launcher([shlex.split(token[0])[0] for token in tokens]):
                is_nested = found.offset is not None
                offset = NESTED if is_nested else tokens[found.position].end()
                return found._replace(position=index, offset=offset)
    return None


def _simple_commands(script: str) -> Iterator[list[re.Match[str]]]:
    tokens: list[re.Match[str]] = []
    for token in _SHELL_TOKEN.finditer(script):
        if token["end"]:
            yield tokens
            tokens = []
        elif not token.lastgroup:
            tokens.append(token)
    yield tokens
