"""envbuild itself on POWER: in a Debian ppc64el root with no compiler, under qemu."""

import json
import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.channel import PLACEHOLDER, script, site_packages
from tests.support.tools import REPOSITORY, missing, require
from tests.verify.planted import Compiler

pytestmark = pytest.mark.slow

BINFMT = Path("/usr/lib/binfmt.d/qemu-ppc64le.conf")
# In a user namespace, binfmt_misc is the namespace's own (Linux 6.7), so the host is unchanged.
ENTER = f"""
set -e
root=$1; shift
mount -t binfmt_misc none "$root/binfmt"
cat {BINFMT} > "$root/binfmt/register"
mount --rbind /proc "$root/proc"
mount --rbind /dev "$root/dev"
exec chroot "$root" "$@"
"""


class PowerRoot:
    def __init__(self, path):
        self.path = path
        (path / "binfmt").mkdir(parents=True)
        mount = [require("unshare"), "-rm", "mount", "-t", "binfmt_misc", "none", path / "binfmt"]
        if os.geteuid() != 0 or not BINFMT.exists() or subprocess.run(mount).returncode != 0:
            missing("root, qemu-user-static and Linux 6.7 or later")
        bootstrap = [require("debootstrap"), "--foreign", "--arch=ppc64el", "--variant=minbase"]
        subprocess.run([*bootstrap, "--include=python3-venv", "bookworm", path], check=True)
        for package in (path / "var/cache/apt/archives").glob("*.deb"):
            archive = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
            unpack = ["tar", "-x", "--keep-directory-symlink", "-C", path]
            subprocess.run(unpack, input=archive, check=True)
        for name in ("etc/resolv.conf", "etc/hosts"):
            shutil.copy(f"/{name}", path / name)
        shutil.copy(ssl.get_default_verify_paths().cafile, path / "etc/authorities.pem")

    def run(self, command):
        env = {name: os.environ[name] for name in ("PIP_INDEX_URL",) if name in os.environ}
        env |= dict.fromkeys(["PIP_CERT", "SSL_CERT_FILE"], "/etc/authorities.pem")
        env |= {"PATH": "/usr/bin:/usr/sbin:/bin:/sbin", "HOME": "/root", "LANG": "C.UTF-8"}
        entering = ["unshare", "-rm", "sh", "-c", ENTER, "sh", self.path, "sh", "-c", command]
        done = subprocess.run(entering, env=env, capture_output=True, text=True, timeout=3000)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout


def publish_power_packages(sandbox):
    cc = Compiler("ppc64le", sandbox.path / "build")
    library = cc.library("libanswer.so")
    source = "int answer(void); int main(void) { return answer() != 42; }"
    command = [cc.gcc, "-xc", "-", "-L.", "-lanswer", "-Wl,-rpath,$ORIGIN/../lib", "-o", "ask"]
    subprocess.run(command, input=source, text=True, cwd=cc.folder, check=True)
    program = library._replace(content=(cc.folder / "ask").read_bytes())
    python = script(f'PYTHONPATH="{PLACEHOLDER}/{site_packages()}" exec /usr/bin/python3 -S "$@"')
    files = {"lib/libanswer.so": library, "bin/ask": program}
    sandbox.channel.add("answer", subdir="linux-ppc64le", files=files, extension=".conda")
    sandbox.channel.add("python", "3.11.0", subdir="linux-ppc64le", files={"bin/python": python})
    sandbox.channel.add("pip", subdir="noarch")
    sandbox.index.add("alpha", tag="cp311-cp311-manylinux_2_28_ppc64le")


def test_envbuild_installs_locks_and_creates_on_power(sandbox):
    root = PowerRoot(sandbox.path / "root")
    build = [sys.executable, "-m", "uv", "build", "--wheel", "-o", root.path / "dist", REPOSITORY]
    subprocess.run(build, check=True)
    assert root.run("uname -m; ! command -v cc && ! command -v gcc") == "ppc64le\n"
    root.run("python3 -m venv /venv && /venv/bin/pip install --no-compile /dist/*.whl")

    publish_power_packages(sandbox)
    checks = {"imports": ["alpha"], "commands": ["ask"]}
    sandbox.recipe(python="3.11", dependencies=["answer"], pip=["alpha"], checks=checks)
    # The program was linked against Debian's C library, which is newer than a generic target's.
    sandbox.targets(debian={"arch": "ppc64le", "glibc": "2.36"})
    shutil.copytree(sandbox.workspace, root.path / "site")
    shutil.copy(sandbox.channels_file, root.path / "site/channels.yaml")
    envbuild = "/venv/bin/envbuild -C /site"
    root.run(f"{envbuild} lock demo --target debian && {envbuild} create")

    assert (root.path / "site/envs/demo/debian-py3.11-cpu/current").is_symlink()
    report = json.loads(root.run(f"{envbuild} verify demo --target debian --json"))
    found = {(result["check"], result["status"]) for result in report["results"]}
    expected = ("files", "machine", "libraries", "symbols", "paths", "imports", "commands")
    assert found == {(check, "passed") for check in expected}
