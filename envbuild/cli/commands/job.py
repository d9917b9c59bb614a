"""`envbuild job`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import switch, value
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import ENV, OUTPUT_FILE, VARIANT
from envbuild.cli.views.paths import short_path

if TYPE_CHECKING:
    from envbuild.operations.job import Job


def _call(request: Request) -> Job:
    return request.workspace.job(**request.options)


def _show(result: Job) -> None:
    if result.path:
        print(f"Wrote {short_path(result.path)}")
    if result.job_id:
        print(f"Submitted batch job {result.job_id}")
    if not result.path and not result.job_id:
        print(result.script, end="")


COMMAND = Command(
    summary="write or submit a Slurm batch script",
    example="job opence-1.2.2 --nodes 2 --gpus-per-node 4 --submit -- python train.py",
    arguments=[
        ENV,
        *VARIANT,
        value("--nodes", "N", "default: 1", type=int),
        value("--gpus-per-node", "N", "the GPUs to ask for: 4, or with their type a100:4"),
        value("--tasks-per-node", "N", "default: one for each GPU under MPI, else 1", type=int),
        value("--cpus-per-task", "N", "the CPUs of each task", type=int),
        value("--mem", "SIZE", "the memory of each node, such as 60G"),
        value("--name", "NAME", "the job's name (default: the recipe's)"),
        value("--account", "ACCOUNT", "Slurm's account"),
        value("--qos", "QOS", "Slurm's quality of service"),
        value("--partition", "P", "Slurm's partition"),
        value("--time", "LIMIT", "Slurm's time limit"),
        value("--array", "RANGE", "make it an array job"),
        value("--mpi", "PLUGIN", "srun's --mpi (default: what the locked MPI needs)"),
        value("--sbatch", "OPTION", "any other, as in --sbatch=--exclusive", action="append"),
        value("--stage", "DIR", "copy this to each node's scratch", action="append"),
        value("--stage-out", "DIR", "copy $ENVBUILD_STAGE/out from each node to here"),
        OUTPUT_FILE,
        switch("--submit", "hand it to sbatch"),
    ],
    call=_call,
    view=_show,
    takes_command=True,
    rank=160,
)
