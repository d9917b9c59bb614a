"""`envbuild job`: a Slurm batch script that runs a command in an environment."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, Unsatisfiable
from envbuild.image.sif import Sif, apptainer_exec
from envbuild.install.manifest import Manifest
from envbuild.lock.model import Lock
from envbuild.model.externals import external_mpi
from envbuild.model.target import SlurmDefaults, Target
from envbuild.model.usage import LAYER_USAGE, Use, record_path, remove_record, write_record
from envbuild.operations.context import Context
from envbuild.operations.environment_checks import lost_base
from envbuild.outputs import output_file
from envbuild.prefix import Prefix
from envbuild.publish.descriptions import latest_stack
from envbuild.publish.usage_records import usage_directory
from envbuild.report import Reporter
from envbuild.slurm.batch import Batch, batch_script, mpi_plugin
from envbuild.slurm.client import submit_script
from envbuild.slurm.launchers import OF_OTHER_SCHEDULERS, Launcher, find_launcher, launcher_options
from envbuild.slurm.resources import Resources
from envbuild.util.files import write_file


class JobOptions(NamedTuple):
    stage: Sequence[Path] = ()
    stage_out: Path | None = None
    output: Path | None = None
    submit: bool = False


class Job(NamedTuple):
    script: str
    path: str | None
    job_id: str | None


def job(
    context: Context, env: Prefix | Sif, command: list[str], asked: Resources, options: JobOptions
) -> Job:
    """Make the script, and write or submit it. A usage record keeps `gc` from its generation."""
    launcher, lock, output = _checked_launcher(command), env.stored_lock.lock, options.output
    file = output_file(output, env.stored_lock, context.files, [env.path]) if output else None
    if isinstance(env, Sif):
        stack, environment, usage = lock.stack, env.runtime_prefix, None
    else:
        stack, environment = latest_stack(env), _path_on_the_nodes(env)
        usage = str(env.path.parent / LAYER_USAGE) if env.record.base else usage_directory(env.path)
    subject = f"job {asked.name or stack.name}, written {datetime.now().isoformat(' ')}"
    batch = Batch(
        lock=lock,
        environment=environment,
        command=command,
        resources=_completed(asked, lock, launcher),
        defaults=_defaults(context.files, stack.target),
        container=_container(env, asked, launcher) if isinstance(env, Sif) else (),
        stage=list(dict.fromkeys(map(context.files.path, options.stage))),
        stage_out=options.stage_out,
        usage_record=record_path(usage, environment, Use.JOB, subject) if usage else None,
        runs_only_once=options.submit and not (output or asked.array or asked.sbatch),
    )
    script = batch_script(batch)
    _advise(context.reporter, lock, launcher, batch.resources)
    if file:
        write_file(file, script, file.stat().st_mode & 0o777 if file.exists() else None)
    write_record(usage, environment, Use.JOB, subject)
    try:
        job_id = submit_script(script, context.files.directory) if options.submit else None
    except Unsatisfiable:
        if not file:
            remove_record(usage, environment, Use.JOB, subject)
        raise
    return Job(script, str(output) if output else None, job_id)


def _path_on_the_nodes(env: Prefix) -> str:
    """Return the path that the job activates, and refuse an environment that was moved.

    An image's tree is made away from that path, which may exist on the nodes alone.
    """
    path, seal = env.record.runtime_prefix, Manifest(env)
    if seal.exists and not seal.is_where_it_was_made and not Prefix(Path(path)).state.is_dir():
        raise BadInput(
            f"{env.path} was built to run at {path}, which is not there",
            hint=f"mount or move it to {path}, or create it again in its new place",
        )
    for lost in lost_base(env):
        raise BadInput(lost.message, hint=lost.remedy)
    return path


def _checked_launcher(command: list[str]) -> Launcher | None:
    """Return the command's launcher, and refuse one that belongs to another scheduler."""
    if not command or not command[0]:
        raise BadInput("the job has no command", hint="envbuild job ENV -- python train.py")
    launcher = find_launcher(command)
    if launcher and launcher.name in OF_OTHER_SCHEDULERS:
        raise BadInput(
            f"srun takes the place of {launcher.name}",
            hint=f"leave {launcher.name} and its options out, and give --nodes and --gpus-per-node",
        )
    return launcher


def _container(sif: Sif, asked: Resources, launcher: Launcher | None) -> list[str]:
    """Return the words that run a command in the image."""
    if launcher and launcher.runs_once and (asked.nodes > 1 or launcher.name == "srun"):
        raise BadInput(
            f"{launcher.name} cannot reach the job's other nodes from inside an image",
            hint=f"leave {launcher.name} and its options out: srun starts each rank in the image",
        )
    gpu = True if asked.gpus_per_node else None
    return apptainer_exec(sif.path, sif.stored_lock.stack, gpu=gpu)


def _completed(asked: Resources, lock: Lock, launcher: Launcher | None) -> Resources:
    """Return the resources, with what the stack and the command decide filled in."""
    mpi, tasks = asked.mpi or mpi_plugin(lock), asked.tasks_per_node
    is_per_node = launcher is not None and not launcher.runs_once
    if tasks is None:
        has_ranks = mpi not in (None, "none") or _needs_mpi(lock)
        tasks = (asked.gpus_per_node or 1) if has_ranks and not is_per_node else 1
    elif launcher and is_per_node and tasks > 1:
        raise BadInput(
            f"{launcher.name} starts a node's ranks itself, so each node takes one task",
            hint=f"leave --tasks-per-node out, and give {launcher.name} the number of processes",
        )
    return replace(asked, name=asked.name or lock.stack.name, mpi=mpi, tasks_per_node=tasks)


def _needs_mpi(lock: Lock) -> bool:
    has_horovod = "horovod" in lock.conda or "horovod" in lock.pip
    return has_horovod or external_mpi(lock.stack.target.externals) is not None


def _defaults(files: WorkspaceFiles, locked: Target) -> SlurmDefaults:
    """Return the target's Slurm defaults: the workspace's, or else those that were locked."""
    with suppress(BadInput):
        if (target := files.targets.get(locked.name or "")) and any(target.slurm):
            return target.slurm
    return locked.slurm


def _advise(
    reporter: Reporter, lock: Lock, launcher: Launcher | None, resources: Resources
) -> None:
    """Warn of what would make the job run otherwise than its author expects."""
    if launcher and (warning := launcher_options(launcher, resources).warning):
        reporter.warning(warning)
    if launcher and launcher.runs_once:
        reporter.notice(
            f"{launcher.name} starts the ranks itself, so it runs once and without srun"
        )
    elif resources.mpi is None and _needs_mpi(lock):
        reporter.warning(
            "the MPI is the system's: give --mpi, or the external's `slurm_mpi`, the plugin that it"
            " needs (`srun --mpi=list`), or each task may run as a job of one rank"
        )
    accelerator = lock.stack.accelerator
    if resources.gpus_per_node and not accelerator.is_gpu and lock.stack.target.gpus != ():
        reporter.warning("the job asks for GPUs, and the environment is a CPU variant")
    elif resources.gpus_per_node is None and accelerator.is_gpu:
        toolkit = accelerator._replace(version="")
        reporter.warning(f"the environment is for {toolkit}, and the job has no --gpus-per-node")
