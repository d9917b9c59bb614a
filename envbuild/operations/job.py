"""`envbuild job`: a Slurm batch script that runs a command in an environment."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.knowledge.gpus import CPU
from envbuild.lock.model import Lock
from envbuild.operations.context import Context
from envbuild.outputs import output_file
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.slurm.batch import Resources, batch_script, mpi_plugin
from envbuild.slurm.client import submit_script
from envbuild.slurm.launchers import job_launcher, node_launcher
from envbuild.util.files import write_file


class Job(NamedTuple):
    script: str
    path: str | None
    job_id: str | None


def job(
    context: Context,
    prefix: Prefix,
    command: Sequence[str],
    *,
    nodes: int = 1,
    gpus_per_node: int | None = None,
    tasks_per_node: int | None = None,
    partition: str | None = None,
    time: str | None = None,
    array: str | None = None,
    mpi: str | None = None,
    stage: Sequence[Path] = (),
    output: Path | None = None,
    submit: bool = False,
) -> Job:
    words = _checked_command(command)
    lock = prefix.stored_lock.lock
    file = output_file(output, prefix.stored_lock) if output else None
    if mpi is None:
        mpi = mpi_plugin(lock)
    if tasks_per_node is None:
        has_ranks = mpi not in (None, "none") or "horovod" in lock.conda or "horovod" in lock.pip
        tasks_per_node = (gpus_per_node or 1) if has_ranks and not node_launcher(words) else 1
    resources = Resources(
        nodes=nodes,
        tasks_per_node=tasks_per_node,
        gpus_per_node=gpus_per_node,
        partition=partition,
        time=time,
        array=array,
        mpi=mpi,
    )
    sources = list(dict.fromkeys(context.files.path(source) for source in stage))
    script = batch_script(lock, prefix.record.runtime_prefix, words, resources, sources)
    _advise(context.reporter, lock, words, resources)
    if file:
        write_file(file, script, file.stat().st_mode & 0o777 if file.exists() else None)
    job_id = submit_script(script, context.files.directory) if submit else None
    return Job(script, str(output) if output else None, job_id)


def _checked_command(command: Sequence[str]) -> list[str]:
    if not command or not command[0]:
        raise BadInput("the job has no command", hint="envbuild job ENV -- python train.py")
    if Path(command[0]).name == "ddlrun":
        raise BadInput(
            "srun takes the place of ddlrun",
            hint="leave ddlrun and its options out, and give --nodes and --gpus-per-node",
        )
    return list(command)


def _advise(reporter: Reporter, lock: Lock, command: list[str], resources: Resources) -> None:
    if launcher := job_launcher(command):
        reporter.notice(f"{launcher} starts the ranks itself, so it runs once and without srun")
    elif resources.mpi is None and ("horovod" in lock.conda or "horovod" in lock.pip):
        reporter.warning(
            "Horovod is locked and its MPI is not: give --mpi the plugin that the system's MPI"
            " needs (`srun --mpi=list`), or each task may run as a job of one rank"
        )
    is_cuda = lock.stack.cuda != CPU
    if resources.gpus_per_node and not is_cuda and lock.stack.target.gpus != ():
        reporter.warning("the job asks for GPUs, and the environment is a CPU variant")
    elif resources.gpus_per_node is None and is_cuda:
        reporter.warning("the environment is for CUDA, and the job has no --gpus-per-node")
