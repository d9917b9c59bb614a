import os
import signal
import subprocess

import pytest

from tests.support.waiting import eventually


@pytest.fixture
def box(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    return sandbox


def test_a_directory_with_someone_elses_files_is_refused(box):
    theirs = box.write("theirs/thesis.tex", "mine").parent
    assert "not empty" in box.run("create", "--prefix", theirs, code=2).stderr
    assert os.listdir(theirs) == ["thesis.tex"]
    assert "empty" in box.run("create", "--prefix", "", code=2).stderr


def test_a_filled_directory_is_never_changed(box):
    free = box.path / "a free one"
    free.mkdir(0o700)
    assert box.json("create", "--prefix", free)["status"] == "created"
    assert box.json("create", "--prefix", free)["status"] == "unchanged"
    assert free.stat().st_mode & 0o777 == 0o700
    assert "inside" in box.run("create", "--prefix", free / "inner", code=2).stderr
    box.recipe(dependencies=["alpha"], checks={"commands": ["false"]})
    box.run("lock", "demo")
    assert "another environment" in box.run("create", "--prefix", free, code=2).stderr
    box.run("create", "--prefix", box.path / "new", code=1)
    assert not (box.path / "new").exists()


def test_files_beside_a_killed_install_are_kept(box):
    once = 'test -e "$HOME/begun" || { touch "$HOME/begun"; sleep 600; }'
    box.channel.add("beta", files={"bin/.beta-post-link.sh": once})
    box.recipe(dependencies=["beta"])
    box.run("lock", "demo")
    command = box.command("create", "--prefix", "ours")
    with subprocess.Popen(command, env=box.env, cwd=box.workspace) as install:
        eventually((box.home / "begun").exists, "the script")
        install.kill()
    assert install.returncode == -signal.SIGKILL
    box.write("ours/results/thesis.tex", "mine")
    assert "ours.kept-" in box.run("create", "--prefix", "ours").stderr
    assert [path.read_text() for path in box.workspace.rglob("thesis.tex")] == ["mine"]
