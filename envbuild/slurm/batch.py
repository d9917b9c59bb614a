"""The text of a Slurm batch script: its directives, staging, activation and launch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.knowledge.mpi import SLURM_PLUGINS
from envbuild.lock.model import Lock
from envbuild.model.externals import external_mpi
from envbuild.model.target import SlurmDefaults, Target
from envbuild.slurm.launchers import Launcher, LauncherOptions, find_launcher, launcher_options
from envbuild.slurm.resources import Resources, directives
from envbuild.util import urls
from envbuild.util.text import bash_word

_AS_RANK = (
    "export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS "
    "LOCAL_WORLD_SIZE=${SLURM_NTASKS_PER_NODE:-1}"
)
_EXEC_ARGUMENTS = 'exec "$@"'
# From Slurm 22.05 on, srun does not inherit --cpus-per-task.
_PASS_CPUS = "[[ -z ${SLURM_CPUS_PER_TASK-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK"


@dataclass(frozen=True, kw_only=True)
class Batch:
    """All that a batch script is written from.

    `environment` is the path that is activated, unless a `container` runs the command. The
    container's words end with its image.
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
    """Return what `srun --mpi` must be for the stack's MPI.

    Without it, each task runs as rank 0 of 1.
    """
    if external := external_mpi(lock.stack.target.externals):
        return external.slurm_mpi or SLURM_PLUGINS.get(external.mpi_implementation or "")
    for package, plugin in SLURM_PLUGINS.items():
        if package in lock.conda:
            return plugin
    return "pmi2" if _uses_intel_mpi(lock) else None


def batch_script(batch: Batch) -> str:
    """Return the text of the script."""
    lines = ["#!/bin/bash", *directives(batch.resources, batch.defaults)]
    lines += ["# Written by envbuild. Add any other #SBATCH lines above.", "set -e", ""]
    if batch.usage_record:
        lines.append(f"usage_record={bash_word(str(batch.usage_record))}")
        lines.append(f"finished_record={'$usage_record' if batch.runs_only_once else ''}")
        lines.append(_template("usage_record"))
    if batch.is_staged:
        lines += [*_staging(batch.lock.stack.target, list(batch.stage), batch.stage_out), ""]
    lines += [] if batch.container else _activation(batch)
    return "\n".join([*lines, "", _template("rendezvous"), _PASS_CPUS, "", *_launch(batch)]) + "\n"


def _activation(batch: Batch) -> list[str]:
    needs_pmi_library = batch.resources.mpi == "pmi2" and _uses_intel_mpi(batch.lock)
    return [
        "# One generation is named, so a later create or rollback does not change this job.",
        f"export ENVBUILD_PREFIX={bash_word(batch.environment)}",
        'source "$ENVBUILD_PREFIX/activate.sh"',
        *([_template("intel_mpi")] if needs_pmi_library else []),
    ]


def _entering(batch: Batch) -> str:
    """Return the words that enter the container, if there is one, with a blank after them."""
    words = list(map(bash_word, batch.container))
    if words and batch.is_staged:
        words.insert(-1, '--bind "$ENVBUILD_STAGE"')
    return "".join(f"{word} " for word in words)


def _launch(batch: Batch) -> list[str]:
    """Return the lines that run the command: under srun, unless its launcher spans the job."""
    launcher = find_launcher(batch.command)
    options = launcher_options(launcher, batch.resources) if launcher else LauncherOptions()
    line = _entering(batch) + _command_line(batch.command, launcher, options.text)
    # Slurm resets a TMPDIR that it cannot see itself, so each task sets its own.
    setup = ["export TMPDIR=$ENVBUILD_STAGE/.tmp"] if batch.is_staged else []
    if launcher is None or not launcher.runs_once:
        # srun would take a lone colon for the start of another job component.
        if options.text or batch.container or ":" in batch.command:
            return [_srun(batch.resources, [*setup, f"exec {line}"])]
        return [f"{_srun(batch.resources, [*setup, _EXEC_ARGUMENTS])} envbuild {line}"]
    if not options.slots:
        return [*setup, line]
    return [
        f"slots={options.slots}",
        _template("host_list"),
        *setup,
        "(",
        """    trap 'rm -rf "$ENVBUILD_LAUNCH"' EXIT""",
        "    PATH=$ENVBUILD_LAUNCH:$PATH",
        f"    {line}",
        ")",
    ]


def _command_line(command: list[str], launcher: Launcher | None, options: str) -> str:
    """Return the command as shell text, with `options` put in after its launcher."""
    words = list(map(bash_word, command))
    if launcher and options:
        at, offset = launcher.position, launcher.offset
        if offset is None:
            words[at] += f" {options}"
        else:
            words[at] = bash_word(f"{command[at][:offset]} {options}{command[at][offset:]}")
    return " ".join(words)


def _srun(resources: Resources, task: list[str]) -> str:
    """Return the srun command whose every task runs these lines."""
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


def _staging(target: Target, sources: list[Path], results: Path | None) -> list[str]:
    """Return the lines that copy data to each node's scratch space, and remove it afterwards.

    A cancelled job cannot start new steps. So one step, the keeper, stays on every node from the
    copy to the end of the job, and cleans up when its input closes or Slurm signals it.
    """
    if not target.scratch:
        raise BadInput(
            f"staging needs scratch space, and the target {target.label} states none",
            hint="give a target `scratch` in targets.yaml, then lock and create with --target",
        )
    _check_sources(sources)
    if results:
        _check_results(results, sources)
    # Only a scratch directory that is named after the job goes with it, and only when empty.
    is_ours = "${SLURM_JOB_ID}" in target.scratch.rstrip("/").rpartition("/")[2]
    return [
        _template("keep_stage"),
        "",
        f"sources=({' '.join(bash_word(str(source)) for source in sources)})",
        f"scratch={_expanding(target.scratch)}",
        f"scratch_is_ours={'yes' if is_ours else 'no'}",
        f"results={bash_word(str(results or ''))}",
        _template("start_stage"),
    ]


def _check_sources(sources: list[Path]) -> None:
    for source in sources:
        if not source.exists():
            raise BadInput(f"cannot stage {source}: it does not exist")
        if not source.name:
            raise BadInput("cannot stage the whole filesystem", hint="name the data's directory")
    names = Counter(source.name for source in sources)
    if name := next((name for name, count in names.items() if count > 1), None):
        raise BadInput(
            f"two staged paths are both named '{name}', so their copies would be mixed",
            hint="stage their common parent, or a symbolic link with another name",
        )


def _check_results(results: Path, sources: list[Path]) -> None:
    if results.exists() and not results.is_dir():
        raise BadInput(f"{results} is not a directory", hint="give --stage-out a directory")
    if any(source.name == "out" for source in sources):
        raise BadInput(
            "a staged path is named 'out', which is where the results go",
            hint="stage its parent, or a symbolic link with another name",
        )


def _expanding(text: str) -> str:
    """Return a word in which only `${NAME}` expands, and stops the job if it is empty."""
    parts = urls.VARIABLE.split(text)
    return "".join(
        f'"${{{part}:?is needed for the scratch directory}}"' if index % 2 else bash_word(part)
        for index, part in enumerate(parts)
        if part
    )


def _template(name: str) -> str:
    """Return one of the fixed parts of a batch script, which lie in shell/."""
    return (Path(__file__).parent / "shell" / f"{name}.bash").read_text(encoding="utf-8").rstrip()
