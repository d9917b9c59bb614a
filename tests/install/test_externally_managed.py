"""Real pip and uv, in a generation of conda-forge's Python and in what is made from it."""

import os
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuild.util import host
from tests.support.channel import site_packages

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(host.arch() != "x86_64", reason="these are x86 packages"),
]

PIP, UV = "python -m pip install", f"{find_uv_bin()} pip install"


def use_python(sandbox, python, *dependencies):
    sandbox.set_channels(**{"conda-forge": {}})
    endings = ("_PROXY", "_CERT", "_CERT_FILE", "_CA_BUNDLE", "ENVBUILD_CACHE_DIR")
    sandbox.env |= {name: v for name, v in os.environ.items() if name.upper().endswith(endings)}
    sandbox.env |= dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1")
    channels = ["conda-forge", "main"]
    sandbox.recipe(channels=channels, python=python, dependencies=["pip", *dependencies])


def install(sandbox, environment, command, name, code=0):
    wheel = sandbox.index.add(name)
    argv = ["sh", "-c", f"{command} --no-index {wheel}"]
    return sandbox.run("run", environment, "--", *argv, code=code)


def test_only_a_generation_refuses_installs(sandbox):
    use_python(sandbox, "3.12")
    sandbox.run("create", "demo", "--no-pyc")
    assert "envbuild extend" in install(sandbox, "demo", PIP, "alpha", code=1).stderr
    assert "envbuild extend" in install(sandbox, "demo", UV, "alpha", code=2).stderr
    results = sandbox.json("verify", "demo", "--static")["results"]
    assert [each["status"] for each in results if each["check"] == "files"] == ["passed"]
    sandbox.run("create", "demo", "--no-pyc", "--no-verify", "--prefix", sandbox.path / "own")
    sandbox.run("extend", "demo", sandbox.path / "layer")
    for place in (sandbox.path / "own", sandbox.path / "layer"):
        for command, name in ((PIP, "alpha"), (UV, "beta")):
            install(sandbox, place, command, name)
            assert (place / site_packages("3.12") / f"{name}.py").exists()


def test_finishing_may_use_pip(sandbox):
    text = f"{PIP} --no-index {sandbox.index.add('alpha')}"
    sandbox.channel.add("gamma", depends=["pip"], files={"bin/.gamma-post-link.sh": text})
    use_python(sandbox, "3.12", "gamma")
    sandbox.targets(future={"arch": "x86_64", "glibc": "2.99"})
    made = sandbox.json("create", "demo", "--target=future", "--foreign", "--no-pyc", "--no-verify")
    prefix = Path(made["prefix"])
    subprocess.run([prefix / ".envbuild/finish.sh"], env=sandbox.env, check=True)
    assert (prefix / site_packages("3.12") / "alpha.py").exists()


def test_a_pip_from_before_the_marker_refuses_too(sandbox):
    use_python(sandbox, "3.6")
    sandbox.run("create", "demo", "--no-pyc", "--no-verify")
    assert "virtualenv" in install(sandbox, "demo", PIP, "alpha", code=3).stderr
    sandbox.run("extend", "demo", layer := sandbox.path / "layer")
    install(sandbox, layer, PIP, "alpha")
    assert (layer / site_packages("3.6") / "alpha.py").exists()
