"""The commands of docs/tutorial.md, run as written in one bash with the real Lmod."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, fenced_blocks
from tests.support.channel import Channel, site_packages
from tests.support.tools import TOOLS, missing

pytestmark = pytest.mark.thorough


def follow_tutorial(sandbox):
    lmod = TOOLS / "lmod/lmod/lmod/libexec/lmod"
    if not lmod.exists():
        missing("Lmod")
    envbuild = shlex.join([sys.executable, "-m", "envbuild"])
    channels = shlex.quote(str(sandbox.channels_file))
    setup = [
        f'envbuild() {{ {envbuild} "$1" --channels {channels} "${{@:2}}"; }}',
        f'module() {{ eval "$({shlex.quote(str(lmod))} bash "$@")"; }}',
    ]
    page = (DOCS / "tutorial.md").read_text()
    done = subprocess.run(
        ["bash", "-ec", "\n".join(setup + fenced_blocks(page, "sh"))],
        cwd=sandbox.workspace,
        env=sandbox.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    for shown in fenced_blocks(page, "text"):
        assert " ".join(shown.split()) in " ".join(done.stdout.split())
    variant = sandbox.workspace / "stacks/envs/analysis/nodes-py3.12-cpu"
    first, second = map(Path, re.findall(r"^(?:NumPy|tqdm) is at (.*?)/lib/", done.stdout, re.M))
    assert first != second
    assert first.parent == second.parent == variant
    assert (variant / "current").resolve() == first
    assert f"{first.name} (current)" in done.stdout


def test_the_tutorial_works_on_a_stand_in_for_conda_forge(sandbox):
    channel = Channel(sandbox.served / "conda-forge")
    channel.add_python("3.12.0")
    for name in ("numpy", "tqdm"):
        channel.add(name, depends=["python"], files={f"{site_packages('3.12')}/{name}.py": ""})
    follow_tutorial(sandbox)


@pytest.mark.slow
def test_the_tutorial_works_on_conda_forge(sandbox):
    sandbox.set_channels(**{"conda-forge": {}})
    sandbox.env |= {k: text for k, text in os.environ.items() if k.lower().endswith("_proxy")}
    follow_tutorial(sandbox)
