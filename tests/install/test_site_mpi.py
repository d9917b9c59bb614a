"""The guide to a site's MPI: real mpi4py, built against Debian's MPICH and run under Slurm."""

import re
import zipfile

import pytest
import yaml

from envbuild.util import host
from tests.support.tools import REPOSITORY, require

pytestmark = pytest.mark.thorough

GUIDE = REPOSITORY / "docs/how-to/use-the-sites-mpi.md"


def test_mpi4py_is_built_once_and_spans_two_nodes(cluster, sandbox):
    require("mpicc.mpich")
    blocks = re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(), re.S)
    targets, recipe = map(yaml.safe_load, blocks)
    sandbox.set_channels(**{"conda-forge": {}})
    sandbox.channels_file.write_text(sandbox.channels_file.read_text().partition("pypi:")[0])
    sandbox.targets(nodes=targets["targets"]["nodes"] | {"glibc": host.glibc()})
    recipe["channels"] = ["conda-forge"]
    recipe["build"]["mpi4py"]["env"]["CFLAGS"] = "-O0"  # It compiles several times faster.
    sandbox.recipe("first", **recipe)
    created = sandbox.json("create", "first", "--target", "nodes", "--no-pyc")
    assert {result["status"] for result in created["results"]} <= {"passed", "note"}
    assert "mpi" in {result["check"] for result in created["results"]}
    assert "mpich" not in sandbox.locked("first")
    (log,) = sandbox.cache.glob("builds/*/*/build.log")
    built_at = log.stat().st_mtime_ns
    with zipfile.ZipFile(next(log.parent.glob("*.whl"))) as wheel:
        assert not any(bytes(sandbox.current("first")) in wheel.read(n) for n in wheel.namelist())

    name = "the-second-stack"
    sandbox.recipe(name, **recipe | {"pip": [*recipe["pip"], "six"]})
    assert "Building" not in sandbox.run("create", name, "--target", "nodes", "--no-pyc").stderr
    assert [each.stat().st_mtime_ns for each in sandbox.cache.rglob("build.log")] == [built_at]

    program = (
        "import os; from mpi4py.MPI import COMM_WORLD as world; "
        "print(os.environ['SLURMD_NODENAME'], 'sum', world.allreduce(world.rank + 1))"
    )
    for stack in ("first", name):
        arguments = [sandbox.current(stack), "--nodes", "2", "--submit", "--", "python", "-c"]
        job_id = sandbox.json("job", *arguments, program)["job_id"]
        state = cluster.finish(job_id)
        output = (sandbox.workspace / f"slurm-{job_id}.out").read_text()
        assert state == "COMPLETED", output
        assert sorted(re.findall(r"n\d sum \d", output)) == ["n1 sum 3", "n2 sum 3"]
