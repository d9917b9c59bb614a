"""A SIF file as ENV and as LOCK, and activation inside it."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from envbuild.image.contents import apptainer_help, container_help
from envbuild.image.sif import apptainer_exec
from envbuild.knowledge.accelerators import Accelerator
from envbuild.model.externals import External
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from tests.activation.prefixes import make_lock
from tests.image.builders import build, call, install_apptainer, statuses
from tests.support.channel import script
from tests.support.sandbox import Sandbox

pytestmark = pytest.mark.thorough

PREFIX = "/opt/envbuild/demo"
SHOWN = 'echo "$DATA|$OWN|$CFLAGS|$HOOKED|${PYTHONHOME-unset}"; command -v alpha'


@pytest.fixture(scope="module")
def site(tmp_path_factory, base):
    box = Sandbox(tmp_path_factory.mktemp("sif"))
    try:
        install_apptainer(box)
        external = box.path / "sw/tool"
        (external / "bin").mkdir(parents=True)
        (external / "bin/site-tool").write_text("#!/bin/sh\necho from the site\n")
        (external / "bin/site-tool").chmod(0o755)
        box.targets(nodes={"arch": "x86_64", "externals": {"tool": {"prefix": str(external)}}})
        files = {
            "bin/alpha": script("echo alpha"),
            "include/libaio.h": "",
            "etc/conda/activate.d/alpha.sh": "export HOOKED=$USER",
        }
        box.channel.add("beta")
        box.channel.add("alpha", depends=["beta"], files=files)
        box.channel.add("other", files={"bin/other": script("")})
        env = {"DATA": "/scratch/${USER}", "OWN": "${OWN:-/default}"}
        keys = {"activation": {"env": env}, "uses": ["tool"], "checks": {"commands": ["site-tool"]}}
        box.recipe(dependencies=["alpha"], **keys)
        box.recipe("other", dependencies=["other"], activation={"env": {"OTHER": "set"}})
        box.run("create", "demo", "--target", "nodes")
        box.built = build(box, "demo", "apptainer", "demo.sif", "--base", base)
        yield box
    finally:
        box.server.stop()


@pytest.mark.parametrize("way", ["exec", "run", "shell", "login"])
def test_activation_inside_equals_activation_outside(site, way):
    env = {"USER": "user", "CFLAGS": "-O2 -DX='a b'", "OWN": "/mine\n*", "PYTHONHOME": "/other"}
    generation = site.current()
    outside = call(site, "bash", "-c", f". {generation}/activate.sh; {SHOWN}", env=env)
    assert outside.startswith("/scratch/user|/mine\n*|")
    assert "-O2" in outside
    command = {
        "exec": ["exec", "demo.sif", "sh", "-c", SHOWN],
        "run": ["run", "demo.sif", "sh", "-c", SHOWN],
        "shell": ["shell", "demo.sif"],
        "login": ["exec", "--no-home", "demo.sif", "bash", "-lc", SHOWN],
    }[way]
    inside = call(site, "apptainer", *command, env=env, input=SHOWN)
    assert inside == outside.replace(str(generation), PREFIX)


def test_activation_sees_the_variables_that_apptainer_is_given(site):
    command = [
        "exec",
        "--cleanenv",
        "--env",
        "USER=bo",
        "demo.sif",
        "sh",
        "-c",
        'echo "$DATA $OWN"',
    ]
    assert call(site, "apptainer", *command) == "/scratch/bo /default\n"


def test_the_image_replaces_a_stack_that_is_active_outside(site):
    site.run("create", "other")
    show = 'echo "${OTHER-unset} $CONDA_PREFIX"; alpha'
    done = site.run("run", "other", "--", "apptainer", "exec", "demo.sif", "sh", "-c", show)
    assert done.stdout == f"unset {PREFIX}\nalpha\n"


def test_run_binds_the_externals_and_passes_on_the_exit_code(site):
    assert ("commands", "passed") in statuses(site.built)
    hidden = {"APPTAINER_NO_MOUNT": "tmp,cwd"}  # Else the host's /tmp would show the external.
    done = site.run("run", "demo.sif", "--", "sh", "-c", "site-tool; exit 7", code=7, env=hidden)
    assert done.stdout == "from the site\n"
    assert f"--bind {site.path}/sw/tool" in call(site, "apptainer", "run-help", "demo.sif")


def test_verify_checks_its_files_and_runs_its_checks(site):
    found = statuses(site.json("verify", "demo.sif"))
    assert {("files", "passed"), ("commands", "passed")} <= found
    assert statuses(site.json("verify", "demo.sif", "--runtime")) == {("commands", "passed")}


def test_its_lock_serves_diff_why_and_export(site):
    renamed = shutil.copy(site.workspace / "demo.sif", site.path / "no suffix")
    assert site.json("diff", renamed, site.lock_directory())["changes"] == []
    edited = shutil.copytree(site.lock_directory(), site.path / "edited")
    document = json.loads((edited / "stack.json").read_text())
    document["stack"]["image"] = {"labels": [["team", "a"]]}
    (edited / "stack.json").write_text(json.dumps(document))
    assert "image.labels" in [c["name"] for c in site.json("diff", renamed, edited)["changes"]]
    assert "alpha" in site.run("why", "demo.sif", "beta").stdout
    explicit = [
        site.run("export", lock, "--format", "explicit").stdout
        for lock in (renamed, site.lock_directory())
    ]
    assert explicit[0] == explicit[1]
    bom = json.loads(site.run("export", "demo.sif", "--format", "cyclonedx").stdout)
    assert [each["name"] for each in bom["components"] if each["type"] == "container"] == ["base"]
    site.run("export", "demo.sif", "--format", "explicit", "-o", "demo.sif", code=2)


def test_other_sif_files_are_refused_with_the_cause(site, base):
    call(site, "apptainer", "build", "plain.sif", base)
    data = (site.workspace / "demo.sif").read_bytes()
    (site.workspace / "cut.sif").write_bytes(data[: len(data) // 2])
    site.write("text.sif", "version https://git-lfs")
    causes = {"plain": "did not make", "cut": "cut short", "text": "not a SIF", "none": "no image"}
    for name, cause in causes.items():
        assert cause in site.run("verify", f"{name}.sif", code=2).stderr
    assert (
        "contradict"
        in site.run("run", "demo.sif", "--arch", "ppc64le", "--", "true", code=2).stderr
    )


def test_the_words_that_run_a_sif():
    externals = (
        External("mpi", prefix="/sw/mpi"),
        External("lustre", prefix="/usr"),
        External("cuda", module="cuda/12"),
    )
    stack = Stack(name="demo", target=Target(arch="x86_64", externals=externals), cuda="12.2")
    assert apptainer_exec(Path("/a.sif"), stack, ["/local/1", "/a,b"]) == [
        *("apptainer", "exec", "--nv", "--bind", "/sw/mpi", "--bind", "/local/1"),
        *("--mount", 'type=bind,"source=/a,b","destination=/a,b"', "/a.sif"),
    ]
    assert "--nv" not in apptainer_exec(Path("/a.sif"), stack, gpu=False)


@pytest.mark.parametrize(
    ("name", "gpus", "in_a_gpu_job", "elsewhere", "podman"),
    [
        ("cuda12.8", ("8.0",), "--nv", "--nv", "--gpus all"),
        ("rocm6.4", ("gfx90a",), "--rocm", "--rocm", "--device /dev/kfd --device /dev/dri"),
        ("xpu", ("pvc",), "--bind /dev/dri", "", "--device /dev/dri"),
        ("cpu", ("gfx90a",), "--rocm", "", "IMAGE"),
        ("cpu", None, "--nv", "", "IMAGE"),
    ],
)
def test_a_container_gets_its_vendors_gpus(name, gpus, in_a_gpu_job, elsewhere, podman):
    target = Target(arch="x86_64", gpus=gpus)
    stored = make_lock(target=target, wheel_accelerator=Accelerator.parse(name))
    for gpu, options in ((True, in_a_gpu_job), (None, elsewhere)):
        assert apptainer_exec(Path("/a.sif"), stored.stack, gpu=gpu)[2:-1] == options.split()
    base = SimpleNamespace(name="base")
    assert f"podman run --rm {podman}" in str(container_help(stored, base, "/opt"))
    shown = "IMAGE" if name == "cpu" else in_a_gpu_job
    assert f"apptainer exec {shown}" in str(apptainer_help(stored, base, "/opt"))
