"""Activation of what the real command publishes."""

import pytest

from tests.activation.prefixes import HOOK, component_layout
from tests.activation.shells import Session


@pytest.mark.parametrize("kind", ["lmod-bash", "tcl-bash"])
def test_a_module_loads_the_published_generation(kind, sandbox):
    sandbox.channel.add("alpha", files={HOOK: "export ALPHA_HOME=$CONDA_PREFIX/alpha"})
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("create", "demo")
    session = Session(kind, sandbox.path)
    session.modulefiles = sandbox.workspace / "envs/modulefiles"
    session.look().module("-t avail").module("load demo").look().module("unload demo").look()
    outcome = session.run(quiet=False)
    before, during, after = outcome.looks
    assert "demo/linux-64-cpu" in outcome.stderr
    assert during["ALPHA_HOME"] == f"{sandbox.current()}/alpha"
    assert after == before


def test_a_oneapi_upgrade_makes_a_new_generation_and_leaves_the_old_one(sandbox):
    root = sandbox.path / "oneapi"
    sandbox.channel.add("alpha")
    oneapi = {"components": ["mkl"], "root": str(root)}
    sandbox.recipe(dependencies=["alpha"], activation={"oneapi": oneapi})
    generations = {}
    for version in ("2023.1", "2023.2"):
        component_layout(root, ["mkl"], version)
        sandbox.run("create", "demo")
        generations[version] = sandbox.current()
    for version, generation in generations.items():
        shown = sandbox.run("run", generation, "--", "printenv", "MKLROOT", "CONDA_PREFIX")
        assert shown.stdout.split() == [f"{root}/mkl/{version}", str(generation)]
