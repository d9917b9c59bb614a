"""Wheels that bend the rules are installed as pip installs them."""

import io
import subprocess
import sys
import zipfile

import pytest

from envbuild.install.layout import PythonLayout
from envbuild.install.link import Linker
from envbuild.install.wheel_archive import install_unstored
from envbuild.install.wheels import WheelInstaller
from envbuild.prefix import InstallRecord
from envbuild.report import Reporter
from tests.support.channel import wheel

SCRIPT = (
    '#!python\n# coding: latin-1\n"Help."\nfrom __future__ import annotations\nprint(__doc__)\n'
)


def odd_wheel(record):
    info, data = "beta-1.0+g12.dist-info", "beta-1.0+g12.data"
    members = {
        "beta_d/a,b.json": "{}",
        f"{data}/scripts/bs": SCRIPT,
        f"{data}/scripts/tool-script.py": "an old wrapper",
        f"{data}/headers/beta.h": "",
        f"{data}/data/share/beta.txt": "",
        f"{data}/platlib/more.py": "",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: beta\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ntool = more:main [x]\n[other]\na = 5%\n",
        f"{info}/RECORD": record,
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return "beta-1.0-py3-none-any.whl", buffer.getvalue()


def install(wheel, root, layout):
    root.mkdir(exist_ok=True)
    record = InstallRecord(runtime_prefix=str(root))
    install_unstored(WheelInstaller(Reporter(), Linker(root, copy=True), record), wheel, layout)


def files_in(root):
    names = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    return {name for name in names if not name.endswith(("REQUESTED", "direct_url.json"))}


def test_the_tree_is_pips(tmp_path):
    name, data = odd_wheel("beta_d/a,b.json,,\n")
    (tmp_path / name).write_bytes(data)
    options = ["--no-index", "--no-compile", "--ignore-installed", f"--prefix={tmp_path / 'pip'}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, tmp_path / name], check=True)
    python = "python{}.{}".format(*sys.version_info)
    # A venv's pip adds `site` to the path of headers, which conda's does not.
    layout = PythonLayout(sys.executable, f"lib/{python}/site-packages", f"include/site/{python}")
    install(tmp_path / name, tmp_path / "own", layout)
    assert files_in(tmp_path / "own") == files_in(tmp_path / "pip")


@pytest.mark.parametrize("folder", ["short", "with a blank", "/".join(["long" * 30] * 3)])
def test_a_script_starts_under_any_prefix(tmp_path, folder):
    name, data = odd_wheel("")
    (tmp_path / name).write_bytes(data)
    root = tmp_path / folder
    (root / "bin").mkdir(parents=True)
    (root / "bin/python").symlink_to(sys.executable)
    layout = PythonLayout(f"{root}/bin/python", "lib", "include")
    install(tmp_path / name, root, layout)
    done = subprocess.run([root / "bin/bs"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Help.\n", "")


@pytest.mark.parametrize(
    "record", ["beta_d/a,b.json,,\n", '"' + "more.py,,\n" * 20_000], ids=["comma", "open quote"]
)
def test_a_malformed_record_is_a_warning_that_names_the_wheel(sandbox, record):
    sandbox.channel.add_python()
    name, data = odd_wheel(record)
    sandbox.write("wheels/README", "").with_name(name).write_bytes(data)
    sandbox.recipe(pip=["-f ../wheels", "beta"])
    assert any(
        name in warning for warning in sandbox.json("create", "demo", "--no-verify")["warnings"]
    )
    assert (sandbox.current() / "include/python3.11/beta/beta.h").exists()


def test_wheels_go_where_python_says(sandbox):
    sandbox.channel.add("python", "3.11.0", python_site_packages_path="lib/python/site-packages")
    name, data = wheel("alpha")
    sandbox.write("wheels/README", "").with_name(name).write_bytes(data)
    sandbox.recipe(pip=[f"../wheels/{name}"])
    sandbox.run("create", "demo", "--no-verify")
    assert (sandbox.current() / "lib/python/site-packages/alpha.py").exists()
