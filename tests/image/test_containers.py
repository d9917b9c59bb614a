"""Images built and run by real Apptainer and buildah, with no network."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from envbuild.util.files import remove
from tests.image.base_image import make_base
from tests.support.channel import script
from tests.support.sandbox import Sandbox
from tests.support.tools import missing, require

PREFIX = "/opt/envbuild/demo"
# With -B, a .pyc file can only have come from the build.
PROBE = f"""
import importlib.util, os, sys, built, trainer
print(sys.prefix, os.environ["GREETING"], open("{PREFIX}/linked").read(), built.VERSION)
print(os.environ["HOOKED"], os.path.exists(importlib.util.cache_from_source(trainer.__file__)))
"""
EXPECTED = [PREFIX, "it's$x", "linked", "4.0", "hooked", "True"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """conda-forge's Python, a wheel, an sdist, a post-link script and a POWER lock, mirrored."""
    box = Sandbox(tmp_path_factory.mktemp("containers"))
    try:
        box.set_channels(**{"conda-forge": {}})
        post_link = {"bin/.alpha-post-link.sh": script('printf linked > "$PREFIX/linked"')}
        hook = {"etc/conda/activate.d/alpha.sh": "[[ -d $CONDA_PREFIX ]] && export HOOKED=hooked"}
        for subdir in ("linux-64", "linux-ppc64le"):
            box.channel.add("alpha", subdir=subdir, files=post_link | hook)
        box.index.add("trainer", "3.0", scripts=["train = trainer:main"])
        box.index.add_sdist("built", "4.0")
        keys = {"dependencies": ["alpha"], "activation": {"env": {"GREETING": "it's$x"}}}
        pip = ["trainer", "built"]
        box.recipe(channels=["main", "conda-forge"], python="3.11", pip=pip, **keys)
        box.recipe("power", arch="ppc64le", **keys)
        box.run("lock", "demo")
        box.run("lock", "power", "--arch", "ppc64le")
        box.run("mirror", box.lock_directory(), box.lock_directory("power"), "-o", "mirror")
    finally:
        box.server.stop()
    box.channels_file = box.workspace / "mirror/channels.yaml"
    box.base = make_base(box.path / "base")
    return box


def isolated(site, *command):
    done = subprocess.run(
        [*site.isolation, *map(str, command)],
        cwd=site.workspace,
        env=site.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(site, recipe, format, output, base, *options):
    arguments = ["--format", format, "-o", output, "--base", base, "--build", "--json", *options]
    return json.loads(
        isolated(site, *site.command("image", site.lock_directory(recipe), *arguments))
    )


def lock_digest(site):
    return json.loads((site.lock_directory() / "stack.json").read_text())["lock_sha256"]


def isolate(site, *options):
    site.isolation = ["unshare", "--net", *options]
    if subprocess.run([*site.isolation, "true"]).returncode:
        missing(f"the right to run `{' '.join(site.isolation)}`")


@pytest.fixture
def apptainer(site):
    program = require("apptainer")
    isolate(site, "--map-root-user")
    site.env["PATH"] = f"{os.environ['PATH']}:{Path(program).parent}"
    site.env["APPTAINER_MKSQUASHFS_ARGS"] = "-noD -noF"  # Compressing would take most of the time.
    return program


@pytest.fixture
def buildah(site):
    program = require("buildah")
    isolate(site)
    store = f'graphroot = "{site.path}/store"\nrunroot = "{site.path}/run"\n'
    storage = site.write("storage.conf", f'[storage]\ndriver = "vfs"\n{store}')
    site.env |= {"CONTAINERS_STORAGE_CONF": str(storage), "BUILDAH_ISOLATION": "chroot"}
    yield program
    remove(site.path / "store")


def buildah_base(site, arch):
    container = isolated(site, "buildah", "from", "scratch").strip()
    isolated(site, "buildah", "add", container, site.base, "/")
    isolated(site, "buildah", "config", "--arch", arch, "--env", "PATH=/bin", container)
    isolated(site, "buildah", "commit", container, f"base:{arch}")
    return f"localhost/base:{arch}"


def test_apptainer_builds_an_image_that_runs(site, apptainer):
    result = build(site, "demo", "apptainer", "context.apptainer", site.base)
    assert result["pending"] == []
    # Unpacked once, since mounting a SIF file needs FUSE.
    isolated(site, apptainer, "build", "--sandbox", site.path / "demo", result["image"])
    start = ["--cleanenv", "--no-home", site.path / "demo"]
    probe = isolated(site, apptainer, "run", *start, "python", "-Bc", PROBE)
    assert probe.split() == EXPECTED
    assert isolated(site, apptainer, "exec", *start, "train") == "3.0\n"
    labels = isolated(site, apptainer, "inspect", result["image"])
    assert f"org.envbuild.lock.sha256: {lock_digest(site)}" in labels


def test_buildah_builds_an_image_that_runs(site, buildah):
    result = build(site, "demo", "containerfile", "context.oci", buildah_base(site, "amd64"))
    assert result["pending"] == []
    described = json.loads(isolated(site, buildah, "inspect", "--type=image", result["image"]))
    config = described["OCIv1"]["config"]
    assert config["Labels"]["org.envbuild.lock.sha256"] == lock_digest(site)
    container = isolated(site, buildah, "from", "--pull-never", result["image"]).strip()
    start = [buildah, "run", container, "--"]
    probe = isolated(site, *start, *config["Entrypoint"], "python", "-Bc", PROBE)
    assert probe.split() == EXPECTED
    assert isolated(site, *start, "train") == "3.0\n"


def test_buildah_builds_for_power_without_running_anything(site, buildah):
    base = buildah_base(site, "ppc64le")
    result = build(site, "power", "containerfile", "power.oci", base, "--tag", "site/power:1")
    assert "alpha" in str(result["pending"])
    assert "RUN" not in (site.workspace / "power.oci/Containerfile").read_text()
    described = json.loads(isolated(site, buildah, "inspect", "--type=image", "site/power:1"))
    assert described["OCIv1"]["architecture"] == "ppc64le"


def test_apptainer_builds_for_power_without_running_anything(site, apptainer):
    base = site.path / "empty base"
    (base / "etc").mkdir(parents=True)
    result = build(site, "power", "apptainer", "power.sif", base)
    assert "alpha" in str(result["pending"])
    isolated(site, apptainer, "build", "--sandbox", site.path / "power", "power.sif")
    assert (site.path / "power/opt/envbuild/power/.envbuild/finish.sh").exists()
    assert not (site.path / "power/opt/envbuild/power/linked").exists()
