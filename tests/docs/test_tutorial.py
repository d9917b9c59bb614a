"""The tutorial and the guide to GPU wheels, run as written with the real Lmod."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, fenced_blocks
from tests.support.channel import Channel, site_packages
from tests.support.gpu_wheels import add_pytorch_index
from tests.support.tools import TOOLS, missing

pytestmark = pytest.mark.thorough


def follow(sandbox, name, *functions):
    """Run a page's commands in one bash, and require the output that it shows."""
    lmod = TOOLS / "lmod/lmod/lmod/libexec/lmod"
    if not lmod.exists():
        missing("Lmod")
    envbuild = shlex.join([sys.executable, "-m", "envbuild"])
    channels = shlex.quote(str(sandbox.channels_file))
    setup = [
        f'envbuild() {{ {envbuild} "$1" --channels {channels} "${{@:2}}"; }}',
        f'module() {{ eval "$({shlex.quote(str(lmod))} bash "$@")"; }}',
        *functions,
    ]
    page = (DOCS / name).read_text()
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
    return done


def follow_tutorial(sandbox):
    done = follow(sandbox, "tutorial.md")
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


def test_the_guide_to_gpu_wheels_works_on_stand_ins(sandbox):
    Channel(sandbox.served / "conda-forge").add_python("3.12.0")
    add_pytorch_index(sandbox.served / "whl", sandbox.index, ["cpu", "cu128"])
    sandbox.index.add("numpy", "2.3.0")
    answers = {"*compute_cap*": "9.0", "*name*": "NVIDIA H100 PCIe", "*": "CUDA Version: 12.8"}
    cases = "".join(f"{asked}) echo '{said}';; " for asked, said in answers.items())
    smi = sandbox.write("node/nvidia-smi", f'#!/bin/sh\ncase "$*" in {cases}esac\n')
    smi.chmod(0o755)
    on_a_node = f'srun() {{ PATH={shlex.quote(str(smi.parent))}:$PATH "${{@:5}}"; }}'
    follow(sandbox, "how-to/publish-gpu-wheels.md", on_a_node)
