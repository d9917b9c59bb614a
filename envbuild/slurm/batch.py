"""The text of a Slurm batch script."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.knowledge.mpi import SLURM_PLUGINS
from envbuild.lock.model import Lock
from envbuild.model.externals import external_mpi
from envbuild.model.target import SlurmDefaults
from envbuild.slurm.launchers import Launcher, find_launcher
from envbuild.slurm.rendezvous import Spanning, spanning
from envbuild.slurm.resources import Resources, directives
from envbuild.slurm.staging import staging_lines
from envbuild.slurm.templates import template
from envbuild.util.quoting import bash_word

_AS_RANK = (
    "export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS "
    "LOCAL_WORLD_SIZE=${SLURM_NTASKS_PER_NODE:-1}"
)
_EXEC_ARGUMENTS = 'exec "$@"'
# From Slurm 22.05 on, srun does not inherit --cpus-per-task.
_PASS_CPUS = "[[ -z ${SLURM_CPUS_PER_TASK-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK"


@dataclass(frozen=True, kw_only=True)
class Batch:
    """`environment` is the path that is activated, unless a `container` runs the command.

    The container's words end with its image.
    """

    lock: Lock
    environment: str
    command: list[str]
    resources: Resources
    defaults: SlurmDefaults = SlurmDefaults()  # noqa: RUF009
    container: Sequence[str] = ()
    stage: Sequence[Path] = ()
    stage_out: Path | None = None
    usage_record: Path | None = None
    # A script that is kept, or that runs as an array, needs its record again.
    runs_only_once: bool = False

    @property
    def is_staged(self) -> bool:
        return bool(self.stage or self.stage_out)


def mpi_plugin(lock: Lock) -> str | None:
    """What `srun --mpi` must be for the stack's MPI. Without it, each task runs as rank 0 of 1."""
    if external := external_mpi(lock.stack.target.externals):
        return external.slurm_mpi or SLURM_PLUGINS.get(external.mpi_implementation or "")
    for package, plugin in SLURM_PLUGINS.items():
        if package in lock.conda:
            return plugin
    return "pmi2" if _uses_intel_mpi(lock) else None


def batch_script(batch: Batch) -> str:
    lines = ["#!/bin/bash", *directives(batch.resources, batch.defaults)]
    lines += ["# Written by envbuild. Add any other #SBATCH lines above.", "set -e", ""]
    if batch.usage_record:
        lines.append(f"usage_record={bash_word(str(batch.usage_record))}")
        lines += [
            f"finished_record={'$usage_record' * batch.runs_only_once}",
            template("usage_record"),
        ]
    if batch.is_staged:
        lines += [*staging_lines(batch.lock.stack.target, list(batch.stage), batch.stage_out), ""]
    lines += [] if batch.container else _activation(batch)
    return "\n".join([*lines, "", template("rendezvous"), _PASS_CPUS, "", *_launch(batch)]) + "\n"


def _activation(batch: Batch) -> list[str]:
    needs_pmi_library = batch.resources.mpi == "pmi2" and _uses_intel_mpi(batch.lock)
    return [
        "# One generation is named, so a later create or rollback does not change this job.",
        f"export ENVBUILD_PREFIX={bash_word(batch.environment)}",
        'source "$ENVBUILD_PREFIX/activate.sh"',
        *([template("intel_mpi")] if needs_pmi_library else []),
    ]


def _entering(batch: Batch) -> str:
    """The words that enter the container, if there is one, with a blank after them."""
    words = list(map(bash_word, batch.container))
    if words and batch.is_staged:
        words.insert(-1, '--bind "$ENVBUILD_STAGE"')
    return "".join(f"{word} " for word in words)


def _launch(batch: Batch) -> list[str]:
    launcher = find_launcher(batch.command)
    spans = spanning(launcher, batch.resources) if launcher else Spanning()
    line = _entering(batch) + _command_line(batch.command, launcher, spans.options)
    # Slurm resets a TMPDIR that it cannot see itself, so each task sets its own.
    setup = ["export TMPDIR=$ENVBUILD_STAGE/.tmp"] if batch.is_staged else []
    if launcher is None or not launcher.runs_once:
        # srun would take a lone colon for the start of another job component.
        if spans.options or batch.container or ":" in batch.command:
            return [_srun(batch.resources, [*setup, f"exec {line}"])]
        return [f"{_srun(batch.resources, [*setup, _EXEC_ARGUMENTS])} envbuild {line}"]
    if not spans.slots:
        return [*setup, line]
    return [
        f"slots={spans.slots}",
        template("host_list"),
        *setup,
        "(",
        """    trap 'rm -rf "$ENVBUILD_LAUNCH"' EXIT""",
        "    PATH=$ENVBUILD_LAUNCH:$PATH",
        f"    {line}",
        ")",
    ]


def _command_line(command: list[str], launcher: Launcher | None, options: str) -> str:
    words = list(map(bash_word, command))
    if launcher and options:
        at, offset = launcher.position, launcher.offset
        if offset is None:
            words[at] += f" {options}"
        else:
            words[at] = bash_word(f"{command[at][:offset]} {options}{command[at][offset:]}")
    return " ".join(words)


def _srun(resources: Resources, task: list[str]) -> str:
    options = [f"--mpi={resources.mpi}"] if resources.mpi else []
    options += [f"--cpus-per-task={resources.cpus_per_task}"] if resources.cpus_per_task else []
    options += ["--export=ALL", "--kill-on-bad-exit=1"]
    script = bash_word("; ".join([_AS_RANK, *task]))
    return f"srun {' '.join(options)} -- bash -c {script}"


def _uses_intel_mpi(lock: Lock) -> bool:
    oneapi, external = lock.stack.activation.oneapi, external_mpi(lock.stack.target.externals)
    return (
        "impi_rt" in lock.conda
        or bool(oneapi and "mpi" in oneapi.components)
        or bool(external and external.mpi_implementation == "impi_rt")
    )
