"""The text of a Slurm batch script."""

import re
from dataclasses import dataclass
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.knowledge.mpi import SLURM_PLUGINS
from envbuild.lock.model import Lock
from envbuild.slurm.launchers import job_launcher
from envbuild.slurm.staging import staging_lines
from envbuild.util.quoting import bash_word

_FORMS = {
    "partition": (r"\w[\w.+-]*(,\w[\w.+-]*)*", "gpu"),
    "time": (r"(\d+-)?\d+(:\d+){0,2}|(?i:unlimited|infinite)", "30, 2:00:00 or 1-12"),
    "array": (r"\d+(-\d+(:\d+)?)?(,\d+(-\d+(:\d+)?)?)*(%\d+)?", "0-9, 1,3,5 or 0-99%4"),
    "mpi": (r"\w+", "pmi2, pmix or none"),
}
_FIND_PMI_LIBRARY = """\
# Intel MPI reaches Slurm through Slurm's own PMI library.
slurm=$(dirname "$(dirname "$(command -v srun)")")
for library in {"$slurm",/usr}/{lib64,lib,lib/x86_64-linux-gnu}/{,slurm/}libpmi2.so{,.0}; do
    if [[ -z ${I_MPI_PMI_LIBRARY-} && -e $library ]]; then export I_MPI_PMI_LIBRARY=$library; fi
done"""


@dataclass(frozen=True, kw_only=True)
class Resources:
    nodes: int
    tasks_per_node: int
    gpus_per_node: int | None = None
    partition: str | None = None
    time: str | None = None
    array: str | None = None
    mpi: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("nodes", 1), ("gpus_per_node", 0), ("tasks_per_node", 1)):
            if (count := getattr(self, name)) is not None and count < least:
                raise BadInput(f"--{name.replace('_', '-')} must be {least} or more, not {count}")
        for name, (form, example) in _FORMS.items():
            if (text := getattr(self, name)) is not None and not re.fullmatch(form, text, re.A):
                raise BadInput(f"{text!r} is not valid for --{name}", hint=f"for example {example}")


def mpi_plugin(lock: Lock) -> str | None:
    """What `srun --mpi` must be for the locked MPI. Without it, each task runs as rank 0 of 1."""
    for package, plugin in SLURM_PLUGINS.items():
        if package in lock.conda:
            return plugin
    return "pmi2" if _uses_intel_mpi(lock) else None


def batch_script(
    lock: Lock, generation: str, command: list[str], resources: Resources, stage: list[Path]
) -> str:
    options = {
        "job-name": lock.stack.name,
        "partition": resources.partition,
        "nodes": resources.nodes,
        "ntasks-per-node": resources.tasks_per_node,
        # Unlike --gpus-per-node, this needs no particular select plugin.
        "gres": resources.gpus_per_node and f"gpu:{resources.gpus_per_node}",
        "time": resources.time,
        "array": resources.array,
    }
    lines = ["#!/bin/bash", *(f"#SBATCH --{k}={v}" for k, v in options.items() if v)]
    lines += ["# Written by envbuild. Add any other #SBATCH lines above.", "set -e", ""]
    if stage:
        lines += [*staging_lines(lock.stack.target, stage), ""]
    lines += [
        "# One generation is named, so a later create or rollback does not change this job.",
        f"export ENVBUILD_PREFIX={bash_word(generation)}",
        'source "$ENVBUILD_PREFIX/activate.sh"',
    ]
    if resources.mpi == "pmi2" and _uses_intel_mpi(lock):
        lines.append(_FIND_PMI_LIBRARY)
    return "\n".join([*lines, "", _launch(command, resources.mpi)]) + "\n"


def _launch(command: list[str], mpi: str | None) -> str:
    words = " ".join(map(bash_word, command))
    if job_launcher(command):
        return words
    if ":" in command:  # srun would take it for the start of another job component.
        words = f"bash -c {bash_word(f'exec {words}')}"
    plugin = f" --mpi={mpi}" if mpi else ""
    return f"srun{plugin} --export=ALL --kill-on-bad-exit=1 -- {words}"


def _uses_intel_mpi(lock: Lock) -> bool:
    oneapi = lock.stack.activation.oneapi
    return "impi_rt" in lock.conda or bool(oneapi and "mpi" in oneapi.components)
