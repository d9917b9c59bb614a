"""Programs that start a command's ranks, such as torchrun and mpirun.

`find_launcher` finds one in a command, behind wrappers and inside `sh -c`. `launcher_options` gives
the options that make it span the job's nodes.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from envbuild.slurm.resources import Resources

# These reach every node by themselves.
_FOR_THE_JOB = ("srun", "mpirun", "mpiexec", "mpiexec.hydra", "horovodrun", "deepspeed", "ds")
# These start the ranks of the node that they run on.
_FOR_A_NODE = ("torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate")
OF_OTHER_SCHEDULERS = ("ddlrun", "jsrun")
_OTHER_NAMES = {"accelerate.commands.launch": "accelerate", "accelerate-launch": "accelerate"}
_KNOWN = (*_FOR_THE_JOB, *_FOR_A_NODE, *OF_OTHER_SCHEDULERS, *_OTHER_NAMES)
# Programs that run the rest of their words as a command, after options that we need not know.
_WRAPPERS = re.compile(
    "env|exec|command|time|nice|ionice|nohup|timeout|stdbuf|setsid|chrt|prlimit|numactl|taskset"
    "|hwloc-bind|likwid-pin|nsys|ncu|nvprof|perf|strace|ltrace|valgrind|if|then|else|do|!|{"
)
_PYTHON = re.compile(r"python[\d.]*|.*\.py")
# A launcher in a script within a script, where no option can be added.
_NESTED = -1
_SHELL = re.compile(r"(ba|da|z|k)?sh")
_SHELL_TOKEN = re.compile(
    r"""(?P<skip>\\\n|#[^\n]*)|(?P<end>[();|&\n])"""
    r"""|(?:[^\s'"\\();|&]|\\[^\n]|'[^']*'|"(?:[^"\\]|\\.)*")+|(?P<open>['"].*)""",
    re.S,
)


class Launcher(NamedTuple):
    """A launcher in a command.

    Options for it go after the word at `position`, or if that word is a script, at `offset` in it.
    """

    name: str
    arguments: list[str]
    position: int
    offset: int | None = None

    @property
    def runs_once(self) -> bool:
        """Whether it reaches every node by itself, and so needs no srun."""
        return self.name in _FOR_THE_JOB

    def option(self, *names: str) -> str | None:
        """Return the value that the user gave one of its options: "" if it has none."""
        words = self.arguments
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            name, has_value, value = word.partition("=")
            if name.replace("_", "-") in names:
                return value if has_value else after
            is_value = before.startswith("-") and "=" not in before
            if _PYTHON.fullmatch(_program(word)) or not (word.startswith("-") or is_value):
                break  # The user's program has begun.
        return None


class LauncherOptions(NamedTuple):
    """Options for a launcher, as shell text that is expanded where it starts.

    They go before the user's own, since in every launcher the later one wins. `slots` is the number
    of ranks for each host, and is set where the launcher needs a list of the hosts.
    """

    text: str = ""
    slots: int | None = None
    warning: str = ""


def find_launcher(command: list[str]) -> Launcher | None:
    """Return the launcher that a command runs, if it runs one."""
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
    """Return the name of the program that a word may be: none for an option or an assignment."""
    return "" if re.match(r"\w+=|-", word) else PurePosixPath(word).name


def _value_of(words: list[str], flag: str) -> int | None:
    """Return the position of the word after `flag`, among an interpreter's own options."""
    for at, (before, word) in enumerate(pairwise(["-", *words[:-1]])):
        if re.fullmatch(flag, word):
            return at + 1
        if not word.startswith("-") and not re.fullmatch(r"-\w*[oOWX]", before):
            break
    return None


def _named(name: str, command: list[str], index: int) -> Launcher | None:
    """Return the launcher whose name is the word at `index`, if it is one."""
    if name == "accelerate":
        index += 1
        if command[index : index + 1] != ["launch"]:
            return None
    if name not in _KNOWN:
        return None
    return Launcher(_OTHER_NAMES.get(name, name), command[index + 1 :], index)


def _in_script(script: str, index: int) -> Launcher | None:
    """Return the first launcher in a shell script, which is the command's word at `index`."""
    for tokens in _simple_commands(script):
        with suppress(ValueError):
            if found := find_launcher([shlex.split(token[0])[0] for token in tokens]):
                is_nested = found.offset is not None
                offset = _NESTED if is_nested else tokens[found.position].end()
                return found._replace(position=index, offset=offset)
    return None


def _simple_commands(script: str) -> Iterator[list[re.Match[str]]]:
    """Yield the words of each command in a shell script."""
    tokens: list[re.Match[str]] = []
    for token in _SHELL_TOKEN.finditer(script):
        if token["end"]:
            yield tokens
            tokens = []
        elif not token.lastgroup:
            tokens.append(token)
    yield tokens


def launcher_options(launcher: Launcher, resources: Resources) -> LauncherOptions:
    """Return the options that make a launcher span the job's nodes."""
    if (
        launcher.name not in _OPTIONS_BY_LAUNCHER
    ):  # MPI's own launchers read the allocation from Slurm.
        return LauncherOptions()
    if launcher.offset == _NESTED:
        return _on_one_node(
            resources, f"{launcher.name} is inside two shells, so it gets no options"
        )
    return _OPTIONS_BY_LAUNCHER[launcher.name](launcher, resources)


def _on_one_node(resources: Resources, why: str) -> LauncherOptions:
    """Return no options, and a warning if the job has several nodes."""
    if resources.nodes == 1:
        return LauncherOptions()
    return LauncherOptions(warning=f"{why}: the nodes will not train together")


def _ranks_per_node(resources: Resources) -> int:
    return resources.gpus_per_node or 1


def _torchrun(launcher: Launcher, resources: Resources) -> LauncherOptions:
    """Return torchrun's options, which yield to its PET_ variables.

    They have underscores, since PyTorch 1 knows no other spelling.
    """
    if launcher.option("--standalone") is not None or launcher.option("--nnodes") in ("1", "1:1"):
        return _on_one_node(resources, f"{launcher.name} is told to use one node")
    values = {
        "nnodes": "$SLURM_JOB_NUM_NODES",
        "node_rank": "$SLURM_NODEID",
        "nproc_per_node": str(_ranks_per_node(resources)),
        "master_addr": "$MASTER_ADDR",
        "master_port": "$MASTER_PORT",
    }
    if launcher.option("--rdzv-backend") not in (None, "static"):
        values |= {"rdzv_endpoint": "$MASTER_ADDR:$MASTER_PORT", "rdzv_id": "$SLURM_JOB_ID"}
    return LauncherOptions(
        " ".join(f'--{k}="${{PET_{k.upper()}:-{v}}}"' for k, v in values.items())
    )


def _accelerate(launcher: Launcher, resources: Resources) -> LauncherOptions:
    if resources.nodes == 1:
        return LauncherOptions('--main_process_port="$MASTER_PORT"')
    if launcher.option("--num-machines") == "1":
        return _on_one_node(resources, "accelerate is told to use one node")
    options = [
        '--num_machines="$SLURM_JOB_NUM_NODES" --machine_rank="$SLURM_NODEID"',
        f'--num_processes="$((SLURM_JOB_NUM_NODES * {_ranks_per_node(resources)}))"',
        '--main_process_ip="$MASTER_ADDR" --main_process_port="$MASTER_PORT"',
    ]
    if launcher.option("--use-deepspeed") is not None:  # Its default would reach out by pdsh.
        options.append("--deepspeed_multinode_launcher=standard")
    return LauncherOptions(" ".join(options))


def _deepspeed(launcher: Launcher, resources: Resources) -> LauncherOptions:
    port = '--master_port="$MASTER_PORT"'
    if resources.nodes == 1 or launcher.option("--hostfile", "-H") is not None:
        return LauncherOptions(port)
    if launcher.option("--num-nodes") == "1":
        return _on_one_node(resources, "deepspeed is told to use one node")._replace(text=port)
    stated = _count(launcher.option("--num-gpus", "--num-accelerators"))
    options = f'{port} --master_addr="$MASTER_ADDR" --hostfile="$ENVBUILD_LAUNCH/hostfile"'
    return LauncherOptions(options, stated or resources.gpus_per_node or resources.tasks_per_node)


def _horovodrun(launcher: Launcher, resources: Resources) -> LauncherOptions:
    own_hosts = ("-H", "--hosts", "-hostfile", "--hostfile", "--host-discovery-script")
    if launcher.option(*own_hosts, "--check-build", "-cb") is not None:
        return LauncherOptions()
    stated = launcher.option("-np", "--num-proc")
    slots = resources.gpus_per_node or resources.tasks_per_node or 1
    if ranks := _count(stated):  # Spread evenly, or the first nodes would take them all.
        slots = -(-ranks // resources.nodes)
    count = "" if stated else f'-np "$((SLURM_JOB_NUM_NODES * {slots}))" '
    if resources.nodes == 1:
        return LauncherOptions(count.strip())
    return LauncherOptions(f'{count}--hostfile="$ENVBUILD_LAUNCH/hostfile"', slots)


def _count(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


_OPTIONS_BY_LAUNCHER: dict[str, Callable[[Launcher, Resources], LauncherOptions]] = {
    **dict.fromkeys(["torchrun", "torch.distributed.run", "torch.distributed.launch"], _torchrun),
    **dict.fromkeys(["deepspeed", "ds"], _deepspeed),
    "accelerate": _accelerate,
    "horovodrun": _horovodrun,
}
