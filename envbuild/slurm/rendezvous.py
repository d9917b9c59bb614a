"""The options that make each launcher span the allocation.

They are shell text, expanded where the launcher starts. They go before the user's own options, and
in every launcher the later one wins.
"""

from collections.abc import Callable
from typing import NamedTuple

from envbuild.slurm.launchers import NESTED, Launcher
from envbuild.slurm.resources import Resources


class Spanning(NamedTuple):
    """`slots` is set where the launcher needs the host list: the ranks for each host."""

    options: str = ""
    slots: int | None = None
    warning: str = ""


def spanning(launcher: Launcher, resources: Resources) -> Spanning:
    if launcher.name not in _LAUNCHERS:  # MPI's own launchers read the allocation from Slurm.
        return Spanning()
    if launcher.offset == NESTED:
        return _unchanged(resources, f"{launcher.name} is inside two shells, so it gets no options")
    return _LAUNCHERS[launcher.name](launcher, resources)


def _unchanged(resources: Resources, why: str) -> Spanning:
    return Spanning(warning=f"{why}: the nodes will not train together" * (resources.nodes > 1))


def _ranks_per_node(resources: Resources) -> int:
    return resources.gpus_per_node or 1


def _torchrun(launcher: Launcher, resources: Resources) -> Spanning:
    """Underscores, since PyTorch 1 knows no other spelling. It also reads PET_ variables."""
    if launcher.option("--standalone") is not None or launcher.option("--nnodes") in ("1", "1:1"):
        return _unchanged(resources, f"{launcher.name} is told to use one node")
    values = {
        "nnodes": "$SLURM_JOB_NUM_NODES",
        "node_rank": "$SLURM_NODEID",
        "nproc_per_node": str(_ranks_per_node(resources)),
        "master_addr": "$MASTER_ADDR",
        "master_port": "$MASTER_PORT",
    }
    if launcher.option("--rdzv-backend") not in (None, "static"):
        values |= {"rdzv_endpoint": "$MASTER_ADDR:$MASTER_PORT", "rdzv_id": "$SLURM_JOB_ID"}
    return Spanning(" ".join(f'--{k}="${{PET_{k.upper()}:-{v}}}"' for k, v in values.items()))


def _accelerate(launcher: Launcher, resources: Resources) -> Spanning:
    if resources.nodes == 1:
        return Spanning('--main_process_port="$MASTER_PORT"')
    if launcher.option("--num-machines") == "1":
        return _unchanged(resources, "accelerate is told to use one node")
    options = [
        '--num_machines="$SLURM_JOB_NUM_NODES" --machine_rank="$SLURM_NODEID"',
        f'--num_processes="$((SLURM_JOB_NUM_NODES * {_ranks_per_node(resources)}))"',
        '--main_process_ip="$MASTER_ADDR" --main_process_port="$MASTER_PORT"',
    ]
    if launcher.option("--use-deepspeed") is not None:  # Its default would reach out by pdsh.
        options.append("--deepspeed_multinode_launcher=standard")
    return Spanning(" ".join(options))


def _deepspeed(launcher: Launcher, resources: Resources) -> Spanning:
    port = '--master_port="$MASTER_PORT"'
    if resources.nodes == 1 or launcher.option("--hostfile", "-H") is not None:
        return Spanning(port)
    if launcher.option("--num-nodes") == "1":
        return _unchanged(resources, "deepspeed is told to use one node")._replace(options=port)
    stated = _count(launcher.option("--num-gpus", "--num-accelerators"))
    options = f'{port} --master_addr="$MASTER_ADDR" --hostfile="$ENVBUILD_LAUNCH/hostfile"'
    return Spanning(options, stated or resources.gpus_per_node or resources.tasks_per_node)


def _horovodrun(launcher: Launcher, resources: Resources) -> Spanning:
    own_hosts = ("-H", "--hosts", "-hostfile", "--hostfile", "--host-discovery-script")
    if launcher.option(*own_hosts, "--check-build", "-cb") is not None:
        return Spanning()
    stated = launcher.option("-np", "--num-proc")
    slots = resources.gpus_per_node or resources.tasks_per_node or 1
    if ranks := _count(stated):  # Spread evenly, or the first nodes would take them all.
        slots = -(-ranks // resources.nodes)
    count = "" if stated else f'-np "$((SLURM_JOB_NUM_NODES * {slots}))" '
    if resources.nodes == 1:
        return Spanning(count.strip())
    return Spanning(f'{count}--hostfile="$ENVBUILD_LAUNCH/hostfile"', slots)


def _count(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


_LAUNCHERS: dict[str, Callable[[Launcher, Resources], Spanning]] = {
    **dict.fromkeys(["torchrun", "torch.distributed.run", "torch.distributed.launch"], _torchrun),
    **dict.fromkeys(["deepspeed", "ds"], _deepspeed),
    "accelerate": _accelerate,
    "horovodrun": _horovodrun,
}
