"""Real launchers on a real Slurm: each must make one job of the two nodes."""

import json

import pytest

from tests.support.cluster import NODES
from tests.support.sandbox import Sandbox

pytestmark = pytest.mark.slow

# Each node adds its own number, so only a job that spans both can reach the sum.
PROGRAM = """
import json, os, sys, torch, torch.distributed as dist
node = os.environ["SLURMD_NODENAME"]
value = torch.tensor([{"n1": 1.0, "n2": 10.0}[node]])
if "horovod" in sys.argv:
    import horovod.torch as hvd
    hvd.init()
    value = hvd.allreduce(value, op=hvd.Sum)
else:
    if "accelerate" in sys.argv:
        import accelerate
        accelerate.Accelerator(cpu=True)
    else:
        dist.init_process_group("gloo")
    dist.all_reduce(value)
with open(f"{os.environ['SLURM_JOB_ID']}-{node}", "w") as file:
    json.dump(value.item(), file)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, running_cluster):
    box = Sandbox(tmp_path_factory.mktemp("launchers"))
    box.channels_file.write_text("channels: {}\n")
    box.recipe(
        channels=["conda-forge"],
        python="3.9",
        frameworks={"pytorch": "2.1.0", "horovod": "0.28.1"},
        dependencies=["numpy <2", "setuptools <70"],
        pip=["accelerate==0.27.2", "deepspeed==0.14.5"],
    )
    box.run("create", "demo", "--no-verify")
    box.write("sum.py", PROGRAM)
    # The cluster's nodes have no other interface.
    box.env |= running_cluster.env | {"GLOO_SOCKET_IFNAME": "lo"}
    yield box
    box.server.stop()


@pytest.mark.parametrize(
    ("command", "total"),
    [
        (["python", "sum.py"], 11),
        (["torchrun", "sum.py"], 11),
        (["sh", "-c", "cd . && env -u X torchrun --nproc-per-node 2 sum.py"], 22),
        (["python", "-m", "torch.distributed.launch", "sum.py"], 11),
        (["accelerate", "launch", "sum.py", "accelerate"], 11),
        (["deepspeed", "sum.py"], 11),
        (["horovodrun", "-np", "2", "python", "sum.py", "horovod"], 11),
    ],
    ids=str,
)
def test_an_allreduce_spans_both_nodes(running_cluster, site, command, total):
    job_id = site.json("job", "demo", "--nodes", "2", "--submit", "--", *command)["job_id"]
    state = running_cluster.finish(job_id)
    assert state == "COMPLETED", (site.workspace / f"slurm-{job_id}.out").read_text()
    sums = [json.loads((site.workspace / f"{job_id}-{node}").read_text()) for node in NODES]
    assert sums == [total, total]
