"""The commands in docs/pipeline.md, run as its CI systems would run them."""

import re
import shlex
import subprocess
import sys

import pytest
import yaml

from tests.support.tools import REPOSITORY

JOBS = ("check", "update", "ship")


def documented(system):
    """The pipeline's variables, and the lines of each job."""
    page = (REPOSITORY / "docs/pipeline.md").read_text()
    document = yaml.safe_load(re.search(rf"## {system}\s+```yaml\n(.*?)```", page, re.S)[1])
    if system == "GitLab CI":
        return document["variables"], {name: document[name]["script"] for name in JOBS}
    runs = {name: [s.get("run", "") for s in document["jobs"][name]["steps"]] for name in JOBS}
    return document["env"], {k: [r for r in v if "pipx" not in r] for k, v in runs.items()}


@pytest.mark.parametrize("system", ["GitLab CI", "GitHub Actions"])
def test_the_documented_pipeline_works(sandbox, system):
    variables, jobs = documented(system)
    recipe, target = variables["RECIPE"], variables["TARGET"]
    sandbox.write("channels.yaml", sandbox.channels_file.read_text())
    sandbox.channel.add("alpha", "1.0", subdir="linux-ppc64le")
    sandbox.recipe(recipe, dependencies=["alpha"])
    sandbox.run("lock", recipe, "--target", target)
    sandbox.channel.add("alpha", "1.1", subdir="linux-ppc64le")
    sandbox.recipe(recipe, dependencies=["alpha >=1.1"])
    env = sandbox.env | {"RECIPE": recipe, "TARGET": target, "GITHUB_STEP_SUMMARY": "summary"}
    command = f'envbuild() {{ {shlex.quote(sys.executable)} -m envbuild "$@"; }}'

    def run(job):
        script = "\n".join([command, *jobs[job]])
        return subprocess.run(["bash", "-ec", script], cwd=sandbox.workspace, env=env).returncode

    assert [run(job) for job in ("check", "update", "check", "ship")] == [1, 0, 0, 0]
    out = sandbox.workspace / "out"
    assert re.search(r"alpha.*1\.0.*1\.1", (out / "changes.md").read_text())
    assert (out / "mirror/main/linux-ppc64le/alpha-1.1-0.tar.bz2").exists()
    assert "pkg:conda/alpha@1.1" in (out / "sbom.cdx.json").read_text()
    assert b"share/alpha/version" in (out / "context/rootfs.tar").read_bytes()
