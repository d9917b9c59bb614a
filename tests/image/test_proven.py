"""An image is checked before it gets its name, and carries its checks."""

import json
import os
import subprocess

import pytest

from envbuild.image.sif import extract
from tests.image.builders import build, buildah_base, call, described, statuses
from tests.support.channel import PLACEHOLDER, script, source_tree
from tests.support.stacks import publish_stack

pytestmark = pytest.mark.thorough

CHECK_SCRIPT = "/opt/envbuild/demo/.envbuild/check.sh"


def lock(sandbox, *commands, arch="x86_64", files=None, **checks):
    subdir = "linux-64" if arch == "x86_64" else f"linux-{arch}"
    files = {"bin/alpha": script(f"echo alpha at {PLACEHOLDER}")} | (files or {})
    if not sandbox.channel.records[subdir]:
        sandbox.channel.add("alpha", subdir=subdir, files=files)
    sandbox.recipe(dependencies=["alpha"], checks={"commands": list(commands)} | checks)
    sandbox.run("lock", "demo", "--arch", arch)


def files_of(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_failed_check_leaves_the_earlier_sif_and_its_context(sandbox, apptainer, base):
    lock(sandbox, "alpha")
    result = build(sandbox, "demo", "apptainer", "out", "--base", base)
    assert {("files", "passed"), ("commands", "passed")} <= statuses(result)
    assert "commands: passed" in call(sandbox, "apptainer", "test", result["image"])
    before = files_of(sandbox.workspace / "out")

    # The host has this program, and the base has not.
    lock(sandbox, "alpha", "echo '50%25\tof it'; uname -a | tac")
    failed = build(sandbox, "demo", "apptainer", "out", "--base", base, code=1)
    (failure,) = (each for each in failed["results"] if each["status"] == "failed")
    assert "\n  50%25\tof it\n" in failure["message"]
    assert "tac: command not found" in failure["message"]
    assert files_of(sandbox.workspace / "out") == before

    unchecked = build(sandbox, "demo", "apptainer", "bad.sif", "--base", base, "--no-verify")
    assert unchecked["results"] == []
    assert "commands: failed" in call(sandbox, "apptainer", "test", "bad.sif", code=1)
    assert "tac: command not found" in sandbox.run("verify", "bad.sif", code=1).stdout


def test_a_failed_check_leaves_the_tag_on_the_earlier_image(sandbox, buildah, base):
    options = ["--base", buildah_base(sandbox, base), "--tag", "site/demo:1"]
    lock(sandbox, "alpha")
    result = build(sandbox, "demo", "containerfile", "out", *options)
    assert ("commands", "passed") in statuses(result)
    before = call(sandbox, "buildah", "images", "--all", "--quiet")
    lock(sandbox, "false")
    failed = build(sandbox, "demo", "containerfile", "new", *options, code=1)
    assert ("commands", "failed") in statuses(failed)
    assert call(sandbox, "buildah", "images", "--all", "--quiet") == before
    assert call(sandbox, "buildah", "containers", "--quiet") == ""
    assert not (sandbox.workspace / "new").exists()
    container = call(sandbox, "buildah", "from", "--pull-never", "site/demo:1").strip()
    assert "`alpha`" in call(sandbox, "buildah", "run", container, CHECK_SCRIPT)


POST_LINK = {"bin/.alpha-post-link.sh": script('printf linked > "$PREFIX/linked"')}


def test_apptainer_builds_for_power_without_running_anything(sandbox, apptainer, power_base):
    lock(sandbox, "alpha", arch="ppc64le", files=POST_LINK)
    result = build(sandbox, "demo", "apptainer", "power.sif", "--base", power_base)
    assert "alpha" in str(result["pending"])
    assert ("commands", "skipped") in statuses(result)
    assert statuses(sandbox.json("verify", "power.sif", "--runtime")) == {("commands", "skipped")}
    extract(sandbox.workspace / "power.sif", root := sandbox.path / "power", [])
    assert (root / "opt/envbuild/demo/.envbuild/finish.sh").exists()
    assert not (root / "opt/envbuild/demo/linked").exists()
    assert CHECK_SCRIPT in (root / ".singularity.d/test").read_text()


def test_buildah_builds_for_power_without_running_anything(sandbox, buildah, power_base):
    lock(sandbox, "alpha", arch="ppc64le", files=POST_LINK)
    options = ["--base", buildah_base(sandbox, power_base, "ppc64le"), "--tag", "site/power:1"]
    result = build(sandbox, "demo", "containerfile", "power.oci", *options)
    assert "alpha" in str(result["pending"])
    assert ("commands", "skipped") in statuses(result)
    assert "RUN" not in (sandbox.workspace / "power.oci/Containerfile").read_text()
    assert described(sandbox, "site/power:1")["architecture"] == "ppc64le"


def unpack(sandbox, *options, **more):
    """The environment of a tar file, at its final path."""
    final = sandbox.path / "final/demo"
    arguments = ["--format", "tar", "-o", "demo.tar", "--runtime-prefix", final, *options]
    result = sandbox.json("image", "demo", *arguments, **more)
    assert not final.parent.exists()
    subprocess.run(["tar", "-xf", sandbox.workspace / "demo.tar", "-C", "/"], check=True)
    return final, result


def test_the_carried_checks_judge_as_envbuild_does(sandbox):
    sandbox.index.add("driver", files={"driver.py": "raise OSError('found no NVIDIA driver')"})
    checks = {
        "imports": ["trainer", "absent", "driver"],
        "commands": ["train", "exit 3", "kill -ILL $$", 'test "$(pwd)" != / -a -z "$SLURM_JOB_ID"'],
        "waive": [{"check": "commands", "path": "exit *", "reason": "it's known"}],
    }
    publish_stack(sandbox, pip=["trainer", "driver"], checks=checks)
    sandbox.run("lock", "demo")
    final, _ = unpack(sandbox, "--no-pyc")
    env = {"SLURM_JOB_ID": "1"}
    own = sandbox.json("verify", final, "--runtime", code=1, env=env)["results"]
    carried = call(sandbox, final / ".envbuild/check.sh", code=1, env=env)
    lines = [line for line in carried.splitlines() if line.startswith(("imports", "commands"))]
    assert [line.split(": ")[:2] for line in lines] == [[r["check"], r["status"]] for r in own]
    assert {result["status"] for result in own} == {"passed", "failed", "skipped", "warning"}
    assert "died of SIGILL" in carried
    assert "waived: it's known" in carried


def test_a_carried_check_ends_at_its_time_limit(sandbox):
    lock(sandbox, "sleep 600", timeout=1)
    final, _ = unpack(sandbox)
    assert "did not finish within 1 s" in call(sandbox, final / ".envbuild/check.sh", code=1)


def test_finish_takes_every_step_at_the_final_path(sandbox):
    post_link = script('echo "$PREFIX $(pwd -P)" > "$PREFIX/linked"')
    sandbox.channel.add("gamma", files={"bin/.gamma-post-link.sh": post_link})
    publish_stack(sandbox, dependencies=["alpha", "gamma"], checks={"imports": ["trainer"]})
    sandbox.run("lock", "demo")
    final, result = unpack(sandbox, "--finish")
    assert result["pending"] == []
    assert ("imports", "passed") in statuses(result)
    assert ("files", "skipped") not in statuses(result)
    assert (final / "linked").read_text() == f"{final} {final}\n"
    assert list(final.glob("lib/*/site-packages/__pycache__/trainer.*.pyc"))
    assert not {"skipped", "failed"} & {s for _, s in statuses(sandbox.json("verify", final))}
    first = (sandbox.workspace / "demo.tar").read_bytes()
    assert os.fsencode(sandbox.cache) not in first
    options = ["--format", "tar", "-o", "again.tar", "--runtime-prefix", final, "--finish"]
    sandbox.run("image", "demo", *options, env={"ENVBUILD_CACHE_DIR": str(sandbox.path / "other")})
    assert (sandbox.workspace / "again.tar").read_bytes() == first


@pytest.mark.parametrize(
    ("post_link", "command", "code"), [("exit 1", "true", 5), (":", "false", 1)]
)
def test_finish_writes_nothing_after_a_failure(sandbox, post_link, command, code):
    lock(sandbox, command, files={"bin/.alpha-post-link.sh": script(post_link)})
    sandbox.run("image", "demo", "--format", "tar", "-o", "demo.tar", "--finish", code=code)
    assert not (sandbox.workspace / "demo.tar").exists()
    assert not list((sandbox.cache / "images").iterdir())


def test_finish_for_another_architecture_says_what_is_left(sandbox):
    lock(sandbox, "alpha", arch="ppc64le", files=POST_LINK)
    _, result = unpack(sandbox, "--finish", "--arch", "ppc64le")
    assert "alpha" in str(result["pending"])
    assert "--finish can take no step here" in json.dumps(result["warnings"])


@pytest.mark.parametrize("options", [[], ["--finish"]])
def test_a_compiler_that_a_post_link_script_installs_sets_cuda_home(sandbox, options):
    make = 'printf "#!/bin/sh\\n" > "$PREFIX/bin/nvcc"; chmod +x "$PREFIX/bin/nvcc"'
    lock(sandbox, files={"bin/.alpha-post-link.sh": script(make)})
    final, _ = unpack(sandbox, *options)
    call(sandbox, final / ".envbuild/finish.sh")
    entry = final / ".envbuild/entrypoint.sh"
    assert call(sandbox, entry, "sh", "-c", 'echo "$CUDA_HOME"') == f"{final}\n"


@pytest.mark.slow
def test_a_build_proves_that_named_packages_load_even_those_built_in_it(sandbox, apptainer, base):
    sandbox.set_channels(**{"conda-forge": {}})
    sandbox.index.add("sound")
    sandbox.index.add_sdist("alpha", tree=source_tree("alpha", files={"alpha.py": "1 / 0"}))
    sandbox.recipe(channels=["conda-forge"], python="3.11", pip=["sound", "alpha"])
    sandbox.run("lock", "demo")
    failed = build(sandbox, "demo", "apptainer", "out", "--base", base, "--no-pyc", code=1)
    imports = {r["path"]: r["status"] for r in failed["results"] if r["check"] == "imports"}
    assert imports == {"sound": "passed", "alpha": "failed"}
