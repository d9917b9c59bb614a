"""The GPU checks on real libraries from Debian and PyPI, and their probe in real frameworks."""

import re
import subprocess
import sys
import zipfile

import pytest

from envbuild.elf.reader import read_elf
from envbuild.util import host
from envbuild.verify.runtime import PROBES
from tests.support.channel import File
from tests.support.tools import require
from tests.verify.planted import only

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(host.arch() != "x86_64", reason="these are x86 packages"),
]


def assert_agrees_with_roc_obj_ls(library):
    listing = subprocess.check_output([require("roc-obj-ls"), library], text=True)
    theirs = set(re.findall(r"amdhsa--(\S+)", listing))
    assert set(map(str, read_elf(str(library)).gpu_code)) == theirs != set()


def unpacked_wheel(name, folder):
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*command, "--python-version=3.12", "-d", folder, name], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def test_debian_s_rocrand_serves_an_mi250x_and_no_mi350x(env, tmp_path):
    subprocess.run([require("apt-get"), "download", "librocrand1"], cwd=tmp_path, check=True)
    subprocess.run(["dpkg", "-x", next(tmp_path.glob("*.deb")), tmp_path / "deb"], check=True)
    library = next(tmp_path.glob("deb/usr/lib/*/librocrand.so.1.*"))
    assert_agrees_with_roc_obj_ls(library)
    env.add("rocrand", {"lib/librocrand.so.1": File(library.read_bytes())})
    env.add("hip", {"lib/libamdhip64.so.5": File(library.read_bytes())})
    env.aim_at(gpus=("gfx90a",))
    assert only(env.check(), "rocm").status == "passed"
    env.aim_at(gpus=("gfx950",))
    assert ("rocm", "failed", "rocrand") in [(r.check, r.status, r.owner) for r in env.check()]


def test_a_wheel_with_plain_bundles(tmp_path):
    folder = unpacked_wheel("torch-scatter-rocm==2.1.2.post7", tmp_path)
    assert_agrees_with_roc_obj_ls(folder / "torch_scatter/_scatter_cuda.so")


def test_a_wheel_with_compressed_bundles(tmp_path):
    library = unpacked_wheel("jax-rocm7-plugin==0.12.1", tmp_path) / "jax_rocm7_plugin/_math.so"
    assert b"CCOB\3\0" in library.read_bytes()
    assert {"gfx90a", "gfx942", "gfx1201"} < set(map(str, read_elf(str(library)).gpu_code))


@pytest.mark.parametrize(
    ("module", "packages"),
    [
        ("torch", ["python=3.6", "pytorch=1.7.1=cpu*"]),
        ("tensorflow", ["python=3.8", "tensorflow=2.4", "numpy=1.19"]),
        ("jax", ["python=3.11", "jax", "jaxlib=*=cpu*"]),
    ],
)
def test_the_computation_runs_on_a_real_framework_s_cpu(tmp_path, module, packages):
    command = [
        require("micromamba"),
        "create",
        "-qy",
        "-r",
        tmp_path / "root",
        "-p",
        tmp_path / "e",
    ]
    subprocess.run([*command, "--override-channels", "-c", "conda-forge", *packages], check=True)
    probe = [tmp_path / "e/bin/python", PROBES / "compute.py", module]
    assert "Computing on" in subprocess.check_output([*probe, "cpu"], text=True)
    assert "Devices seen: 0" in subprocess.check_output([*probe, "cuda"], text=True)
