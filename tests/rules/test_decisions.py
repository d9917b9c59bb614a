"""Decisions that are asked directly: is it stale, which variant, may it become current."""

import shutil
from dataclasses import replace

import pytest

from envbuild.config.selection import Purpose
from envbuild.config.workspace import WorkspaceFiles
from envbuild.model.build import BuildSettings
from envbuild.model.recipe import Recipe
from envbuild.model.target import Target
from envbuild.model.variant import Variant
from envbuild.operations.gc import reasons_to_keep
from envbuild.operations.lock_selection import usual_targets
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.edits import Placement
from envbuild.publish.promotion import may_become_current
from envbuild.solve.freshness import staleness
from tests.activation.prefixes import make_lock
from tests.install.test_manifest import FOR_A_NODE


def test_another_cuda_makes_a_lock_stale():
    stored = make_lock(cuda="11.8")
    assert staleness(stored, stored.stack) == []
    assert staleness(stored, replace(stored.stack, cuda="12.2")) == ["`cuda` has changed"]


def test_a_wheel_cannot_stand_for_a_package_with_build_settings():
    stored = make_lock(pip=["alpha"], build={"alpha": BuildSettings(env=(("CC", "mpicc"),))})
    wheel = stored.lock.pip["alpha"]._replace(url="file:///alpha-1-py3-none-any.whl")
    stored = stored.of(replace(stored.lock, packages=(stored.lock.conda["python"], wheel)))
    (reason,) = staleness(stored, stored.stack)
    assert "a wheel of alpha" in reason


@pytest.mark.parametrize(
    ("glibc", "asked", "cudas"),
    [
        ("2.28", None, {"10.2", "11.0", "none"}),
        ("2.17", None, {"10.2", "none"}),
        ("2.17", "11.0", {"11.0"}),
    ],
)
def test_cuda_11_on_an_old_power_system_is_taken_only_if_asked_for(glibc, asked, cudas):
    recipe, target = Recipe(name="a", opence="1.2.2"), Target(arch="ppc64le", glibc=glibc)
    choices = Variant.of(recipe, target, None, None).having(None, asked).table_choices()
    assert {choice.cuda for choice in choices} == cudas


@pytest.mark.parametrize(
    ("locked_for", "chosen"), [([], "usual"), (["usual", "other"], "usual"), (["other"], "other")]
)
def test_the_default_target_gives_way_to_the_only_one_that_is_locked(tmp_path, locked_for, chosen):
    text = "default: usual\ntargets: {usual: {arch: x86_64}, other: {arch: ppc64le}}\n"
    (tmp_path / "targets.yaml").write_text(text)
    files = WorkspaceFiles(directory=tmp_path)
    known = [files.target(name) for name in locked_for]
    assert usual_targets(files, "a", known, Purpose.INSPECT) == [files.target(chosen)]


@pytest.fixture
def deployment(sandbox, workspace):
    """One with a proven generation that is current, and another that is staged."""
    for version in "12":
        sandbox.channel.add("alpha", version)
        sandbox.recipe(dependencies=[f"alpha {version}"])
        workspace.lock("demo")
        workspace.create("demo", publish=version == "1")
    return Deployment(sandbox.current().parent)


def test_gc_keeps_what_is_linked_whatever_the_count(deployment):
    assert reasons_to_keep(deployment, 0) == {
        deployment.current: "it is current",
        deployment.staged: "it is staged",
    }


def test_only_a_proven_generation_replaces_a_proven_one(deployment):
    def may(generation, doubts):
        placement = Placement(deployment, Slot.CURRENT, generation, make_lock().stack)
        return may_become_current(placement, doubts)

    assert may(deployment.staged, [])
    assert not may(deployment.staged, [FOR_A_NODE])
    assert may(deployment.current, [FOR_A_NODE])
    shutil.rmtree(deployment.current)
    assert may(deployment.staged, [FOR_A_NODE])
