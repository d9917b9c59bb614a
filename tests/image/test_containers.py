"""Real Python and MPI in images that real Apptainer and buildah build, with no network."""

import json
import tarfile

import pytest

from envbuild.util.files import remove
from tests.image.builders import (
    build,
    buildah_base,
    call,
    described,
    install_apptainer,
    install_buildah,
    sif_labels,
    statuses,
)
from tests.support.channel import script
from tests.support.cluster import NODES
from tests.support.sandbox import Sandbox

pytestmark = pytest.mark.thorough

PREFIX = "/opt/envbuild/demo"
# With -B, a .pyc file can only have come from the build.
PROBE = f"""
import importlib.util, os, sys, built, trainer
print(sys.prefix, os.environ["GREETING"], open("{PREFIX}/linked").read(), built.VERSION)
print(os.environ["HOOKED"], os.path.exists(importlib.util.cache_from_source(trainer.__file__)))
"""
EXPECTED = [PREFIX, "it's$x", "linked", "4.0", "hooked", "True"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """conda-forge's Python, a wheel, an sdist and a post-link script; and its MPI."""
    box = Sandbox(tmp_path_factory.mktemp("containers"))
    try:
        box.set_channels(**{"conda-forge": {}})
        post_link = {"bin/.alpha-post-link.sh": script('printf linked > "$PREFIX/linked"')}
        hook = {"etc/conda/activate.d/alpha.sh": "[[ -d $CONDA_PREFIX ]] && export HOOKED=hooked"}
        box.channel.add("alpha", files=post_link | hook)
        box.index.add("trainer", "3.0", scripts=["train = trainer:main"])
        box.index.add_sdist("built", "4.0")
        box.recipe(
            channels=["main", "conda-forge"],
            python="3.11",
            dependencies=["alpha"],
            pip=["trainer", "built"],
            activation={"env": {"GREETING": "it's$x"}},
            checks={"imports": ["built", "ssl"]},
        )
        box.recipe(
            "ranks", channels=["conda-forge"], python="3.11", dependencies=["mpi4py", "mpich"]
        )
        box.run("lock", "demo")
        yield box
    finally:
        box.server.stop()
        remove(box.path / "store")


def lock_digest(site):
    return json.loads((site.lock_directory() / "stack.json").read_text())["lock_sha256"]


def test_apptainer_builds_an_image_that_runs(site, base):
    install_apptainer(site)
    result = build(site, "demo", "apptainer", "context.apptainer", "--base", base)
    assert result["pending"] == []
    assert ("imports", "passed") in statuses(result)
    start = ["--cleanenv", "--no-home", result["image"]]
    assert call(site, "apptainer", "run", *start, "python", "-Bc", PROBE).split() == EXPECTED
    assert call(site, "apptainer", "exec", *start, "train") == "3.0\n"
    assert sif_labels(site, result["image"])["org.envbuild.lock.sha256"] == lock_digest(site)
    verified = site.json("verify", result["image"])
    assert {("files", "passed"), ("imports", "passed")} <= statuses(verified)
    bom = json.loads(site.run("export", result["image"], "--format", "cyclonedx").stdout)
    (pip,) = (component for component in bom["components"] if component["name"] == "pip")
    assert pip["components"][0]["purl"] == f"pkg:pypi/pip@{pip['version']}"


def test_buildah_builds_an_image_that_runs(site, base):
    install_buildah(site)
    result = build(site, "demo", "containerfile", "context.oci", "--base", buildah_base(site, base))
    assert result["pending"] == []
    assert ("imports", "passed") in statuses(result)
    config = described(site, result["image"])["config"]
    assert config["Labels"]["org.envbuild.lock.sha256"] == lock_digest(site)
    container = call(site, "buildah", "from", "--pull-never", result["image"]).strip()
    start = ["buildah", "run", container, "--"]
    assert call(site, *start, *config["Entrypoint"], "python", "-Bc", PROBE).split() == EXPECTED
    assert call(site, *start, "train") == "3.0\n"


def test_a_finished_squashfs_needs_no_later_step_and_activates_as_an_overlay(site, base):
    install_apptainer(site)
    result = site.json("image", "demo", "--format", "squashfs", "-o", "demo.sqfs", "--finish")
    assert result["pending"] == []
    assert ("imports", "passed") in statuses(result)
    start = ["apptainer", "exec", "--cleanenv", "--no-home", "--overlay", "demo.sqfs", base]
    assert call(site, *start, "python", "-Bc", PROBE).split() == EXPECTED
    # Python says so when it passes over a .pyc file that does not match its source.
    imports = call(site, *start, "sh", "-c", "python -Bvc 'import built, trainer, pip, ssl' 2>&1")
    assert "code object from" in imports
    assert "stale" not in imports


@pytest.mark.slow
def test_a_wheel_update_changes_little_of_a_real_layered_image(site):
    def layers(name):
        site.run("lock", "small", "--update")
        site.run("image", "small", "--format", "containerfile", "--layers", "-o", name)
        return {file.name: file.read_bytes() for file in (site.workspace / name).rglob("*.tar")}

    site.recipe("small", channels=["conda-forge"], python="3.11", pip=["growing"])
    site.index.add("growing", "1.0")
    before = layers("before")
    site.index.add("growing", "2.0", files={f"growing/m{n}.py": f"N = {n}" for n in range(7)})
    after = layers("after")
    changed = sum(len(data) for name, data in after.items() if before.get(name) != data)
    assert 0 < changed < 0.05 * sum(map(len, after.values()))
    assert "RUN" not in (site.workspace / "after/Containerfile").read_text()
    with tarfile.open(site.workspace / "after/layers/conda-python.tar") as tar:
        assert any(name.endswith("/argparse.cpython-311.pyc") for name in tar.getnames())


def test_real_mpi_in_a_sif_runs_two_ranks_on_two_nodes(site, base, running_cluster):
    site.env |= running_cluster.env
    install_apptainer(site, with_network=True)
    site.targets(node={"arch": "x86_64", "scratch": f"{site.path}/local/${{SLURM_JOB_ID}}"})
    site.run("lock", "ranks", "--target", "node")
    result = build(site, "ranks", "apptainer", "ranks.sif", "--base", base, "--no-pyc")
    assert ("mpi", "passed") in statuses(result)
    program = (
        "import os; from mpi4py.MPI import COMM_WORLD as world; "
        "data = open(os.environ['ENVBUILD_STAGE'] + '/data/sample').read(); "
        "print('ran on', os.environ['SLURMD_NODENAME'], world.allreduce(world.rank + 1), data)"
    )
    site.write("data/sample", "staged")
    options = ["--nodes", "2", "--stage", "data", "--submit", "--", "python", "-c", program]
    job_id = site.json("job", "ranks.sif", *options)["job_id"]
    state = running_cluster.finish(job_id)
    output = (site.workspace / f"slurm-{job_id}.out").read_text()
    assert state == "COMPLETED", output
    lines = sorted(line for line in output.splitlines() if line.startswith("ran on"))
    assert lines == [f"ran on {node} 3 staged" for node in NODES]
    nodes = site.json("verify", "ranks.sif", "--slurm", "main")["nodes"]
    assert [(node["node"], node["status"]) for node in nodes] == [(n, "passed") for n in NODES]
    assert ("mpi", "passed") in statuses(nodes[0])


@pytest.mark.slow
def test_a_stack_that_cannot_import_gives_no_image(site, base):
    install_apptainer(site)
    site.channels_file.write_text("channels: {conda-forge: {}}\n")
    try:
        keys = {"dependencies": ["numpy>=2"], "pip": ["pandas==2.0.3"], "python": "3.11"}
        site.recipe("mixed", channels=["conda-forge"], checks={"imports": ["pandas"]}, **keys)
        site.run("lock", "mixed")
        options = ["--base", base, "--no-pyc"]
        result = build(site, "mixed", "apptainer", "mixed.sif", *options, code=1)
    finally:
        site.set_channels(**{"conda-forge": {}})
    assert "numpy.dtype size changed" in str(result["results"])
    assert not (site.workspace / "mixed.sif").exists()
