"""Real stacks from conda-forge and PyPI: the bundled recipes, and the frameworks' GPU wheels."""

import shutil

import pytest

from tests.support.channel import Channel
from tests.support.tools import REPOSITORY

pytestmark = pytest.mark.slow


@pytest.fixture
def box(sandbox):
    sandbox.set_channels(**{"conda-forge": {}})
    sandbox.channels_file.write_text(sandbox.channels_file.read_text().partition("pypi:")[0])
    shutil.copytree(REPOSITORY / "locks", sandbox.workspace / "locks")
    return sandbox


@pytest.mark.parametrize(
    "name", ["quickstart", "deepspeed", "oneapi", "tf2.4-pytorch1.7", "candle-tf2"]
)
def test_a_bundled_recipe_passes_its_checks(box, name):
    results = box.json("create", name)["results"]
    assert {result["status"] for result in results if result["check"] == "commands"} == {"passed"}


@pytest.mark.parametrize("python", ["3.6", "3.7"])
def test_pip_serves_old_pythons(box, python):
    box.recipe(
        channels=["conda-forge"],
        python=python,
        pip=["docopt==0.6.2", "tqdm"],
        checks={"imports": ["docopt"]},
    )
    box.run("create", "demo")
    assert box.locked()["docopt"]["url"].endswith(".tar.gz")
    assert (
        box.run("run", "demo", "--", "tqdm", "--version").stdout.strip() == box.versions()["tqdm"]
    )


# For each kind of node, the newest torch on PyPI that is built for CUDA 12 and has its code.
NODES = {
    "p100": ("x86_64", "2.7.1"),
    "v100": ("x86_64", "2.10.0"),
    "a100": ("x86_64", "2.10.0"),
    "h100": ("x86_64", "2.10.0"),
    "gh200": ("aarch64", None),
}


@pytest.fixture
def nodes(box):
    """Only Python is a stand-in, since conda-forge's for aarch64 may be out of reach."""
    channel = Channel(box.channel.path, ("noarch", "linux-64", "linux-aarch64"))
    for subdir in ("linux-64", "linux-aarch64"):
        channel.add_python("3.12.0", subdir)
    driver = {"cuda_driver": "13.0"}
    box.targets(**{gpu: {"arch": arch, "gpus": [gpu]} | driver for gpu, (arch, _) in NODES.items()})
    return box


@pytest.mark.parametrize("gpu", NODES)
def test_pypis_torch_is_locked_for_each_gpu(nodes, gpu):
    nodes.recipe(cuda="12.8", pip=["torch"])
    if version := NODES[gpu][1]:
        nodes.run("lock", "demo", "--target", gpu)
        assert nodes.versions()["torch"] == version
        return
    said = nodes.run("lock", "demo", "--target", gpu, code=3).stderr
    assert "torch 2.10.0 is a CPU build" in said and "pytorch" in said
    nodes.recipe(cuda="13.0", pip=["torch"])
    nodes.run("lock", "demo", "--target", gpu)
    assert "nvidia-cudnn-cu13" in nodes.versions()


@pytest.mark.parametrize("gpu", NODES)
def test_pypis_jax_is_locked_for_each_gpu(nodes, gpu):
    nodes.recipe(extends="jax")
    nodes.run("lock", "demo", "--target", gpu)
    versions = nodes.versions(variant=f"{gpu}-py3.12-cuda12")
    assert versions["jax-cuda12-plugin"] == versions["jaxlib"]
    assert versions["nvidia-cudnn-cu12"].startswith("9.10.") == (gpu in ("p100", "v100"))


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_stack_of_gpu_wheels_passes_its_checks(box, framework):
    box.recipe(
        "torch", channels=["conda-forge"], python="3.12", cuda="12.8", pip=["torch", "numpy"]
    )
    created = box.json("create", framework, "--target", "x86-h100")
    assert created["status"] == "created"
    statuses = {result["status"] for result in created["results"] if result["check"] == "cuda"}
    assert statuses and statuses <= {"passed", "warning", "note"}
