"""The commands in docs/pipeline.md, run as its CI systems and its admin would run them."""

import re
import shlex
import subprocess
import sys

import pytest
import yaml

from tests.support.tools import REPOSITORY, require

pytestmark = pytest.mark.thorough

JOBS = ("check", "update", "ship")
PAGE = (REPOSITORY / "docs/pipeline.md").read_text()


def block_after(heading, language):
    return re.search(rf"{heading}.*?```{language}\n(.*?)```", PAGE, re.S)[1]


def documented(system):
    """The pipeline's variables, and the lines of each job."""
    document = yaml.safe_load(block_after(f"## {system}", "yaml"))
    if system == "GitLab CI":
        return document["variables"], {name: document[name]["script"] for name in JOBS}
    runs = {name: [s.get("run", "") for s in document["jobs"][name]["steps"]] for name in JOBS}
    return document["env"], {k: [r for r in v if "pipx" not in r] for k, v in runs.items()}


def add_alpha(sandbox, version):
    for subdir in ("linux-ppc64le", "linux-64"):
        sandbox.channel.add("alpha", version, subdir=subdir)


@pytest.mark.parametrize("system", ["GitLab CI", "GitHub Actions"])
def test_the_documented_pipeline_works(sandbox, system):
    variables, jobs = documented(system)
    env = sandbox.env | {"STACKS": variables["STACKS"], "GITHUB_STEP_SUMMARY": "summary"}

    def run(*lines):
        command = f'envbuild() {{ {shlex.quote(sys.executable)} -m envbuild "$@"; }}'
        script = "\n".join([command, *lines])
        return subprocess.run(["bash", "-ec", script], cwd=sandbox.workspace, env=env).returncode

    sandbox.write("channels.yaml", sandbox.channels_file.read_text())
    add_alpha(sandbox, "1.0")
    for recipe in ("training", "analysis"):
        sandbox.recipe(recipe, dependencies=["alpha"])
    git = f"{require('git')} -c user.name=t -c user.email=t@example.invalid"
    commit = [f"{git} init -q", f"{git} add .", f"{git} commit -qm locks"]
    assert run(block_after("Make the first locks", "sh"), *commit) == 0
    add_alpha(sandbox, "1.1")
    sandbox.recipe("training", dependencies=["alpha >=1.1"])

    assert [run(*jobs[job]) for job in ("check", "update", "check", "ship")] == [1, 0, 0, 0]
    out = sandbox.workspace / "out"
    assert len(re.findall(r"alpha.*1\.0.*1\.1", (out / "changes.md").read_text())) == 4
    assert (out / "mirror/main/linux-ppc64le/alpha-1.1-0.tar.bz2").exists()
    sboms, trees = (list(out.glob(pattern)) for pattern in ("*/*.cdx.json", "*/*/rootfs.tar"))
    assert len(sboms) == len(trees) == 4
    assert all("pkg:conda/alpha@1.1" in sbom.read_text() for sbom in sboms)
    assert all(b"share/alpha/version" in tree.read_bytes() for tree in trees)

    sandbox.server.stop()
    env["ENVBUILD_CACHE_DIR"] = str(sandbox.path / "the node's cache")
    assert run(block_after("## On the cluster", "sh")) == 0
    assert (sandbox.current("training", "x86-a100-*") / "share/alpha/version").read_text() == "1.1"
    assert "analysis" in (out / "catalog/index.html").read_text()
