"""Apptainer reads an image's environment with an interpreter of its own."""

import re
import shutil
import subprocess

import pytest

from tests.activation.prefixes import HOOK, make_prefix, write_files
from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough


def install(root, program):
    """Copy one of the host's programs, and its libraries, into an image."""
    found = require(program)
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", found], text=True))
    for source, target in [(found, f"/bin/{program}"), *((path, path) for path in libraries)]:
        copy = root / target.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)


@pytest.mark.parametrize("has_bash", [False, True])
def test_an_images_environment(has_bash, tmp_path):
    if subprocess.run([require("unshare"), "-r", "true"]).returncode:
        missing("user namespaces")
    root = tmp_path / "image"
    files = {HOOK: "export FROM_HOOK=$CONDA_PREFIX/x", "include/libaio.h": ""}
    env = {"TEXT": "it's $(x) [y]"}
    make_prefix(root / "opt/env", files, env=env, record={"runtime_prefix": "/opt/env"})
    twice = ". /opt/env/activate.sh\n" * 2
    write_files(root, {".singularity.d/env/90-environment.sh": twice, "etc/passwd": ""})
    for program in ["dash", "env", *["bash"] * has_bash]:
        install(root, program)
    (root / "bin/sh").symlink_to("dash")
    for folder in ("dev", "proc", "sys", "tmp"):
        (root / folder).mkdir()
    done = subprocess.run(
        ["unshare", "-r", require("apptainer"), "-s", "exec", "-e", "--no-home", root, "/bin/env"],
        env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    seen = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    assert seen["PATH"].startswith("/opt/env/bin:")
    assert seen["PATH"].count("/opt/env") == 1
    assert (seen["CFLAGS"], seen["TEXT"]) == ("-I/opt/env/include", env["TEXT"])
    assert seen.get("FROM_HOOK") == ("/opt/env/x" if has_bash else None), done.stderr
    assert ("there is no bash" in done.stderr) != has_bash
