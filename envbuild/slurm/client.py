"""Talking to Slurm through its own commands."""

import os
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Unsatisfiable, last_lines, suggest
from envbuild.util.credentials import without_credentials
from envbuild.util.processes import Finished, find_program, run_program

_USABLE_STATES = ("idle", "mixed", "allocated", "completing", "planned")
# Inside an allocation, the other SLURM_ variables would make srun start a step of that job.
_SETTINGS = ("SLURM_CONF", "SLURM_ACCOUNT", "SLURM_QOS", "SLURM_RESERVATION", "SLURM_JWT")


class ClusterNode(NamedTuple):
    name: str
    state: str
    has_gpus: bool

    @property
    def takes_jobs(self) -> bool:
        """Whether Slurm would start a job there. `*` marks a silent node, and `$` maintenance."""
        return self.state.rstrip("+-~#@^!%") in _USABLE_STATES


def submit_script(script: str, directory: Path) -> str:
    """Queue a job that starts in `directory`, and return its id."""
    done = run_program([_program("sbatch"), "--parsable"], cwd=directory, stdin=script)
    if done.returncode or not done.stdout.strip():
        raise Unsatisfiable(f"sbatch refused the job:\n{last_lines(done.stderr)}")
    return done.stdout.strip().splitlines()[-1].partition(";")[0]


def nodes_of(partition: str) -> list[ClusterNode]:
    """Return the nodes of a partition."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SINFO_")}
    argv = [_program("sinfo"), "--all", "--Node", "--noheader", "--format=%R|%N|%T|%G"]
    done = run_program(argv, env=env)
    if done.returncode:
        raise Unsatisfiable(f"sinfo could not list the nodes:\n{last_lines(done.stderr)}")
    rows = [line.strip().split("|", 3) for line in done.stdout.splitlines() if line.count("|") > 2]
    nodes = []
    for node_partition, name, state, gres in rows:
        if node_partition == partition:
            nodes.append(ClusterNode(name, state, "gpu" in gres))
    if not nodes:
        raise BadInput(
            f"Slurm has no partition '{partition}' with nodes",
            hint=suggest(partition, {row[0] for row in rows}),
        )
    return nodes


def run_on_node(
    partition: str, node: str, command: list[str], *, with_gpu: bool, wait: int
) -> Finished:
    """Run `command` as a job of its own, unless the node stays busy for `wait` seconds."""
    passed = without_credentials()
    env = {
        name: value
        for name, value in os.environ.items()
        if (name in passed and not name.startswith("SLURM_")) or name.startswith(_SETTINGS)
    }
    options = [f"--partition={partition}", f"--nodelist={node}", f"--immediate={wait}"]
    options += ["--nodes=1", "--ntasks=1", "--job-name=envbuild-verify", "--export=ALL"]
    options += ["--gres=gpu:1"] if with_gpu else []
    return run_program([_program("srun"), *options, "--", *command], env=env)


def never_started(done: Finished) -> str | None:
    """Return Slurm's reason, if it gave the job no node."""
    _, found, reason = done.stderr.partition("Unable to allocate resources: ")
    return reason.strip().partition("\n")[0] if found and done.returncode else None


def _program(name: str) -> str:
    return find_program([name], "Slurm", "run this on a login node of the cluster")
