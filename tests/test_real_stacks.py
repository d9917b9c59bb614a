"""The bundled recipes, from their committed locks and the real conda-forge."""

import shutil

import pytest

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
