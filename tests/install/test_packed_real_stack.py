"""A packed stack from conda-forge, under its checks, a module system and Slurm."""

import os
import subprocess

import pytest

from envbuild.util import host
from tests.support.tools import require

pytestmark = pytest.mark.skipif(host.arch() != "x86_64", reason="these are x86 packages")

PROGRAM = """\
import os, subprocess, sys, numpy
from mpi4py import MPI
subprocess.run([sys.executable, "-c", "import numpy"], check=True)
total = MPI.COMM_WORLD.allreduce(int(numpy.ones(3).sum()))
print(os.environ["SLURMD_NODENAME"], total, sys.executable)
"""


@pytest.mark.slow
def test_a_packed_stack_passes_its_checks_and_runs_on_two_nodes(sandbox, cluster):
    require("mksquashfs"), require("squashfuse")
    sandbox.set_channels(**{"conda-forge": {}})
    network = ("_PROXY", "_CERT", "_CA_BUNDLE", "ENVBUILD_CACHE_DIR")
    sandbox.env |= {name: v for name, v in os.environ.items() if name.upper().endswith(network)}
    sandbox.targets(packed={"arch": "x86_64", "install": {"format": "squashfs"}})
    packages = ["numpy", "mpi4py", "mpich=4.2"]
    checks = {"imports": ["numpy"]}
    sandbox.recipe(channels=["conda-forge"], python="3.11", dependencies=packages, checks=checks)
    results = sandbox.json("create", "demo", "--target", "packed", "--no-pyc")["results"]
    assert {"files", "libraries", "imports", "mpi"} <= {
        result["check"] for result in results if result["status"] == "passed"
    }
    prefix = sandbox.current()
    assert len({path.lstat().st_ino for path in prefix.rglob("*")}) < 300

    load = 'eval "$("$0" bash load demo)" && python -c "import numpy; print(numpy.__file__)"'
    env = sandbox.env | {"MODULEPATH": str(sandbox.workspace / "envs/modulefiles/tcl")}
    found = subprocess.check_output(["bash", "-c", load, require("modulecmd")], env=env, text=True)
    assert found.startswith(f"{prefix}/lib/")

    command = ["python", sandbox.write("ranks.py", PROGRAM)]
    script = sandbox.write("job.sh", sandbox.run("job", "demo", "--nodes=2", "--", *command).stdout)
    log = sandbox.path / "job.log"
    job = cluster.run("sbatch", "--parsable", f"--output={log}", script, cwd=sandbox.workspace)
    assert cluster.finish(job) == "COMPLETED", log.read_text()
    assert {f"{node} 6 {prefix}/bin/python" for node in ("n1", "n2")} <= {
        *log.read_text().splitlines()
    }
