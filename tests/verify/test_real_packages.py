"""The checks on packages from conda-forge, through the real command."""

import os
import shutil

import pytest

from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.verify.checks import run_checks
from tests.support.tools import require
from tests.verify.planted import having, only

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(host.arch() != "x86_64", reason="these are x86 packages"),
]


@pytest.fixture
def forge(sandbox, tmp_path_factory):
    sandbox.set_channels(**{"conda-forge": {}})
    sandbox.env["ENVBUILD_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "conda-forge-cache")
    sandbox.env |= {name: value for name, value in os.environ.items() if "_proxy" in name.lower()}
    node = {"arch": "x86_64", "cuda_driver": "13.0"}
    sandbox.targets(v100=node | {"gpus": ["v100"]}, a100=node | {"gpus": ["a100"]})
    return sandbox


def create(forge, *options, code=0, **recipe):
    forge.recipe(channels=["conda-forge"], **recipe)
    generic = [] if "--target" in options else ["--arch", "x86_64"]
    done = forge.run("create", "demo", *generic, *options, code=code)
    assert bool([*forge.workspace.glob("envs/demo/*/current")]) == (code == 0)
    return " ".join((done.stdout + done.stderr).split())


def checked(forge, check):
    return only(run_checks(Prefix(forge.current()), Reporter()), check)


def test_a_library_for_cuda_13_fails_for_a_v100_and_passes_for_an_a100(forge):
    packages = ["libcurand=10.4.0.35"]
    assert "V100" in create(forge, "--target", "v100", code=1, dependencies=packages)
    create(forge, "--target", "a100", dependencies=packages)
    assert checked(forge, "cuda").status == "passed"


@pytest.mark.slow
def test_nccl_for_cuda_10_fails_for_an_a100(forge):
    create(forge, "--target", "a100", "--no-verify", dependencies=["nccl=2.14.3.1=h1a5f58c_0"])
    results = run_checks(Prefix(forge.current()), Reporter())
    (failure,) = having(results, "failed")
    assert (failure.check, failure.owner) == ("cuda", "nccl")
    assert "no code for the A100" in failure.message
    assert "cudatoolkit" in {result.owner for result in having(results, "warning", "cuda")}


@pytest.mark.slow
def test_tensorflow_2_4_is_published_only_with_the_numpy_of_its_time(forge):
    said = create(forge, "--no-pyc", code=1, python="3.8", dependencies=["tensorflow=2.4"])
    assert "import tensorflow" in said
    assert "`numpy<1.24`" in said
    shutil.rmtree(forge.lock_directory())
    create(forge, "--no-pyc", python="3.8", dependencies=["tensorflow=2.4", "numpy=1.19"])


def test_libaio_passes_as_activated_and_fails_without_its_header(forge):
    require("cc")
    create(forge, activation={"libaio": True})
    assert checked(forge, "libaio").status in ("passed", "warning")
    header = forge.current() / "include/libaio.h"
    header.unlink()
    header.write_text("#error damaged\n")
    assert checked(forge, "libaio").status == "failed"


@pytest.mark.parametrize(
    "packages",
    [
        ["mpich=4.1"],
        ["openmpi=4"],
        pytest.param(["openmpi=3", "python=3.6"], marks=pytest.mark.slow),
        pytest.param(["openmpi=5", "mpi4py"], marks=pytest.mark.slow),
        pytest.param(["impi_rt"], marks=pytest.mark.slow),
    ],
    ids=lambda packages: packages[0],
)
def test_two_ranks_run_on_one_core(forge, packages):
    create(forge, "--no-verify", "--no-pyc", dependencies=packages)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        result = checked(forge, "mpi")
    finally:
        os.sched_setaffinity(0, cores)
    assert result.status == "passed", result.message


@pytest.fixture
def pypi(forge):
    forge.channels_file.write_text("channels: {conda-forge: {}}\n")
    network = ("_CERT", "_CA_BUNDLE")
    forge.env |= {name: value for name, value in os.environ.items() if name.endswith(network)}
    return forge


@pytest.mark.parametrize(
    ("line", "pin"),
    [
        ("pyepr==1.1.5", "numpy<2"),
        pytest.param("tensorboard==2.20.0", "setuptools<81", marks=pytest.mark.slow),
    ],
)
def test_a_wheel_that_does_not_load_is_refused_and_the_pin_mends_it(pypi, line, pin):
    assert f"`{pin}`" in create(pypi, "--no-pyc", code=1, python="3.11", pip=[line])
    shutil.rmtree(pypi.workspace / "locks")
    create(pypi, "--no-pyc", python="3.11", pip=[line, pin])


@pytest.mark.slow
def test_a_wheel_that_needs_an_executable_stack_is_refused_for_a_new_glibc(pypi):
    pypi.targets(new={"arch": "x86_64", "glibc": "2.41"})
    recipe = {"python": "3.11", "pip": ["ctranslate2==4.5.0"]}
    assert "executable stack" in create(pypi, "--target", "new", "--foreign", code=1, **recipe)


@pytest.mark.slow
def test_wheels_with_optional_programs_and_libraries_are_published(pypi):
    wheels = ["jupyterlab", "ipykernel", "black", "python-dotenv", "pip", "setuptools"]
    assert "warning" not in create(pypi, "--no-pyc", python="3.11", pip=wheels)
