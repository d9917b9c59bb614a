"""Real Apptainer and buildah for a sandbox, each in a namespace that has no network."""

import json
import os
import shlex
import subprocess

from tests.support.tools import missing, require


def install_apptainer(sandbox, *, with_network=False):
    """Ranks reach Slurm over the network of the cluster's own namespace."""
    options = ["--map-root-user", *["--net"] * (not with_network)]
    # Compressing would take most of the time.
    sandbox.env["APPTAINER_MKSQUASHFS_ARGS"] = "-noD -noF"
    # Else it mounts the real home of the user, whose profile a login shell would read.
    sandbox.env["APPTAINER_HOME"] = str(sandbox.home)
    _install(sandbox, "apptainer", options)


def install_buildah(sandbox):
    store = f'graphroot = "{sandbox.path}/store"\nrunroot = "{sandbox.path}/run"\n'
    storage = sandbox.path / "storage.conf"
    storage.write_text(f'[storage]\ndriver = "vfs"\n{store}')
    sandbox.env |= {"CONTAINERS_STORAGE_CONF": str(storage), "BUILDAH_ISOLATION": "chroot"}
    _install(sandbox, "buildah", ["--net"])


def _install(sandbox, name, options):
    isolation = [require("unshare"), *options]
    if subprocess.run([*isolation, "true"]).returncode:
        missing(f"the right to run `{' '.join(isolation)}`")
    program, wrapper = require(name), sandbox.path / "builders" / name
    wrapper.parent.mkdir(exist_ok=True)
    path = f'PATH="$PATH":{shlex.quote(os.path.dirname(program))}'
    wrapper.write_text(f'#!/bin/sh\n{path} exec {shlex.join([*isolation, program])} "$@"\n')
    wrapper.chmod(0o755)
    sandbox.env["PATH"] = f"{wrapper.parent}:{sandbox.env['PATH']}"


def call(sandbox, *command, code=0, env=None, **options):
    done = subprocess.run(
        list(map(str, command)),
        cwd=sandbox.workspace,
        env=sandbox.env | (env or {}),
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def build(sandbox, recipe, format, output, *options, **more):
    arguments = ["--format", format, "-o", output, "--build", *options]
    return sandbox.json("image", sandbox.lock_directory(recipe), *arguments, **more)


def buildah_base(sandbox, root, arch="amd64"):
    container = call(sandbox, "buildah", "from", "scratch").strip()
    call(sandbox, "buildah", "add", container, root, "/")
    call(sandbox, "buildah", "config", "--arch", arch, "--env", "PATH=/bin", container)
    call(sandbox, "buildah", "commit", "--rm", container, f"base:{arch}")
    return f"localhost/base:{arch}"


def described(sandbox, image):
    return json.loads(call(sandbox, "buildah", "inspect", "--type=image", image))["OCIv1"]


def sif_labels(sandbox, sif):
    inspected = json.loads(call(sandbox, "apptainer", "inspect", "--json", "--labels", sif))
    return inspected["data"]["attributes"]["labels"]


def statuses(result):
    return {(each["check"], each["status"]) for each in result["results"]}
