"""Other tools accept what envbuild writes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.channel import script
from tests.support.tools import require

pytestmark = pytest.mark.thorough


@pytest.fixture
def box(sandbox):
    sandbox.channel.add("base", extension=".conda")
    sandbox.channel.add(
        "alpha", depends=["base >=1", "base <2"], files={"bin/alpha": script("echo ran")}
    )
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    (sandbox.home / ".condarc").write_text(f"channels: [{sandbox.server.url}/main]\n")
    return sandbox


def output(box, *command):
    return subprocess.check_output(list(map(str, command)), env=box.env, cwd=box.path, text=True)


def test_micromamba_installs_the_lock(box):
    lock = box.lock_directory() / "conda-lock.yml"
    output(
        box,
        require("micromamba"),
        "create",
        "-y",
        "--override-channels",
        "-c",
        f"{box.server.url}/main",
        "-p",
        box.path / "theirs",
        "-f",
        lock,
    )
    assert output(box, box.path / "theirs/bin/alpha") == "ran\n"


@pytest.mark.parametrize("portable", [[], ["--portable"]])
def test_conda_lock_installs_the_lock(box, portable):
    box.run("lock", "demo", *portable)
    box.env["ENVBUILD_CHANNEL_MAIN"] = f"{box.server.url}/main"
    program, lock = (
        Path(sys.executable).with_name("conda-lock"),
        box.lock_directory() / "conda-lock.yml",
    )
    output(
        box, program, "install", "--conda", require("micromamba"), "-p", box.path / "theirs", lock
    )
    assert output(box, box.path / "theirs/bin/alpha") == "ran\n"


def test_conda_lists_and_activates_a_generation(box):
    box.run("create")
    conda = require("conda")
    listed = json.loads(output(box, conda, "list", "--json", "-p", box.current()))
    assert [package["name"] for package in listed] == ["alpha", "base"]
    activate = 'eval "$("$0" shell.bash hook)"; conda activate "$1" && alpha'
    assert output(box, "bash", "-c", activate, conda, box.current()) == "ran\n"
