"""The commands that run something in an environment: `run`, `job` and `verify`."""

from __future__ import annotations

import os
import signal
from typing import TYPE_CHECKING

from envbuild.cli import arguments
from envbuild.cli.arguments import Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import print_table, short_path, show_checks
from envbuild.errors import BadInput

if TYPE_CHECKING:
    from envbuild.operations.environment_checks import Verified
    from envbuild.operations.job import Job
    from envbuild.operations.verify import NodeResult


def setup_run(parser: Parser) -> None:
    parser.set_examples("run quickstart -- python train.py")
    arguments.add_env(parser)
    arguments.add_variant_options(parser)
    arguments.add_command(parser)


def run_run(invocation: Invocation) -> int:
    """Become the user's program, or with --json wait for it and report its output."""
    argv = invocation.workspace.command(**invocation.options)
    if not invocation.as_json:
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python's choice must not be inherited.
            signal.signal(ignored, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    from envbuild.util.processes import run_attached

    exit_code, stdout = run_attached(argv, keep_stdout=True)
    invocation.json_fields = {"exit_code": exit_code, "stdout": stdout}
    return exit_code


def setup_job(parser: Parser) -> None:
    parser.set_examples("job opence-1.2.2 --nodes 2 --gpus-per-node 4 --submit -- python train.py")
    arguments.add_env(parser)
    arguments.add_variant_options(parser)
    add = parser.add_argument
    add("--nodes", metavar="N", type=int, help="default: 1")
    add("--gpus-per-node", metavar="N", help="the GPUs to ask for: 4, or with their type a100:4")
    add(
        "--tasks-per-node",
        metavar="N",
        type=int,
        help="default: one for each GPU under MPI, else 1",
    )
    add("--cpus-per-task", metavar="N", type=int, help="the CPUs of each task")
    add("--mem", metavar="SIZE", help="the memory of each node, such as 60G")
    add("--name", metavar="NAME", help="the job's name (default: the recipe's)")
    add("--account", metavar="ACCOUNT", help="Slurm's account")
    add("--qos", metavar="QOS", help="Slurm's quality of service")
    add("--partition", metavar="P", help="Slurm's partition")
    add("--time", metavar="LIMIT", help="Slurm's time limit")
    add("--array", metavar="RANGE", help="make it an array job")
    add("--mpi", metavar="PLUGIN", help="srun's --mpi (default: what the locked MPI needs)")
    add("--sbatch", metavar="OPTION", action="append", help="any other, as in --sbatch=--exclusive")
    add("--stage", metavar="DIR", action="append", help="copy this to each node's scratch")
    add("--stage-out", metavar="DIR", help="copy $ENVBUILD_STAGE/out from each node to here")
    arguments.add_output_file(parser)
    add("--submit", action="store_true", help="hand it to sbatch")
    arguments.add_command(parser)


def run_job(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.job(**invocation.options), _show_job)


def _show_job(result: Job) -> None:
    if result.path:
        print(f"Wrote {short_path(result.path)}")
    if result.job_id:
        print(f"Submitted batch job {result.job_id}")
    if not result.path and not result.job_id:
        print(result.script, end="")


def setup_verify(parser: Parser) -> None:
    parser.set_examples("verify opence-1.2.2 --target power9-v100 --slurm gpu")
    arguments.add_env(parser)
    arguments.add_variant_options(parser)
    add = parser.add_argument
    add("--static", action="store_true", help="only the checks that run nothing")
    add("--runtime", action="store_true", help="only the checks that run the environment")
    add(
        "--slurm",
        metavar="PARTITION",
        dest="partition",
        help="run the runtime checks on each of its nodes",
    )


def run_verify(invocation: Invocation) -> None:
    if len(invocation.options.keys() & {"static", "runtime", "partition"}) > 1:
        raise BadInput("give at most one of --static, --runtime and --slurm")
    if "partition" in invocation.options:
        with invocation.showing_partial_result(_show_nodes, key="nodes"):
            nodes = invocation.workspace.verify_slurm(**invocation.options)
        invocation.show(nodes, _show_nodes, key="nodes")
    else:
        with invocation.showing_partial_result(_show_verified):
            verified = invocation.workspace.verify(**invocation.options)
        invocation.show(verified, _show_verified)


def _show_verified(verified: Verified) -> None:
    show_checks(verified.results)


def _show_nodes(nodes: list[NodeResult]) -> None:
    rows = [[node.node, node.status, node.message] for node in nodes]
    print_table(["Node", "Result", "Details"], rows)
