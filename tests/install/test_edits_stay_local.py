"""What an environment's owner does to its files reaches no other environment."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.channel import File, script, site_packages
from tests.support.sandbox import Sandbox
from tests.support.users import FIRST_ADMIN, Users, identity, public_directory

pytestmark = pytest.mark.thorough

PYTHON = "{}.{}".format(*sys.version_info)  # The stand-in compiles with this one.
PACKAGE = f"{site_packages(PYTHON)}/alpha"
CODE = {
    f"{PACKAGE}/__init__.py": "x = 1\n",
    "bin/alpha": script("true"),
    "lib/libalpha.so.1.2": "a library",
    "include/alpha.h": "",
    "opt/alpha/run": script("true"),
    "share/alpha/weights.bin": "w" * 70_000,
    "share/zoneinfo/UTC": "TZif",
}
EDITABLE = {
    "etc/alpha.conf": "a = 1\n",
    "lib/alpha/etc/site.conf": "",
    f"{PACKAGE}/templates/start.py": "",
    f"{PACKAGE}/templates/logo.svg": "s" * 70_000,
    f"{PACKAGE}/cacert.pem": "c" * 70_000,
}
DATA = {f"{PACKAGE}/kernel.json": "{}", "share/alpha/logo.png": File("png", 0o755)}


def inodes(*roots):
    return {path.lstat().st_ino for root in roots for path in root.rglob("*")}


def is_writable(path):
    return bool(path.stat().st_mode & stat.S_IWUSR)


@pytest.fixture
def stack(sandbox):
    sandbox.channel.add_python(f"{PYTHON}.0")
    sandbox.channel.add("pip", subdir="noarch", noarch="generic")
    sandbox.channel.add("alpha", depends=["python"], files=CODE | EDITABLE | DATA)
    sandbox.index.add("beta")
    sandbox.recipe(python=PYTHON, dependencies=["alpha"], pip=["beta"])
    return sandbox


@pytest.mark.parametrize("order", [("first", None), (None, "later")])
@pytest.mark.parametrize("install", [{}, {"read_only": True}])
def test_a_named_prefix_shares_no_inode(stack, workspace, order, install):
    stack.targets(nodes={"arch": "x86_64", "install": install})
    for name in order:
        workspace().create("demo", target="nodes", prefix=name and stack.path / name)
    own = stack.path / (order[0] or order[1])
    assert len(list(own.rglob("*.pyc"))) == 3
    assert inodes(own).isdisjoint(inodes(stack.cache, stack.current()))
    assert {is_writable(own / path) for path in CODE} == {not install}


def test_a_layer_shares_no_inode(stack, workspace):
    workspace().create("demo")
    stack.recipe("bare", python=PYTHON)
    workspace().create("bare")
    stack.run("extend", "bare", layer := stack.home / "layer", "--conda", "alpha")
    assert is_writable(layer / "bin/alpha")
    assert inodes(layer).isdisjoint(inodes(stack.cache, stack.current()))


def test_what_is_shared_has_no_write_bit_and_the_rest_is_copied(stack, workspace):
    first, second = (
        Path(workspace(root=stack.path / root).create("demo").prefix) for root in ("one", "two")
    )
    for path in (*CODE, f"{PACKAGE}/__pycache__/__init__.{sys.implementation.cache_tag}.pyc"):
        assert (first / path).samefile(second / path) and not is_writable(first / path), path
    for path in EDITABLE | DATA:
        assert (first / path).stat().st_nlink == 1 and is_writable(first / path), path
        (first / path).write_text("edited")
        assert (second / path).read_text() != "edited", path


@pytest.mark.parametrize("install", [{}, {"read_only": True}])
def test_finishing_a_foreign_install_leaves_shared_code_protected(stack, install):
    stack.targets(future={"arch": "x86_64", "glibc": "2.99", "install": install})
    stack.run("create", "demo", "--target", "future", "--foreign")
    subprocess.run([stack.current() / ".envbuild/finish.sh"], env=stack.env, check=True)
    assert (stack.current() / "bin/alpha").stat().st_nlink == 2
    assert not is_writable(stack.current() / "bin/alpha")


@pytest.mark.parametrize("has_archives", [True, False])
def test_an_earlier_releases_cache_lends_no_writable_code(stack, workspace, has_archives):
    earlier = Path(workspace().create("demo").prefix)
    for file in stack.cache.glob("packages/*/note.json"):
        note = json.loads(file.read_text())
        file.write_text(
            json.dumps({k: v for k, v in note.items() if k in ("stamp", "stamped", "links")})
        )
    for archive in () if has_archives else stack.cache.rglob("*.tar.bz2"):
        archive.unlink()
    later = Path(workspace(root=stack.path / "two", offline=True).create("demo").prefix)
    assert inodes(earlier).isdisjoint(inodes(later))
    assert (later / "bin/alpha").stat().st_nlink == 2
    assert workspace().create("demo").status == "unchanged"


@pytest.fixture(scope="module")
def users():
    with public_directory() as path:
        yield Users(path)


@pytest.fixture
def box():
    with public_directory() as path:
        box = Sandbox(path)
        box.cache.mkdir()
        for folder in (box.workspace, box.cache):
            os.chown(folder, FIRST_ADMIN, FIRST_ADMIN)
        box.channel.add("alpha", files=CODE | EDITABLE | DATA)
        box.recipe(dependencies=["alpha"])
        yield box
        box.server.stop()


def as_owner(command, prefix):
    argv = ["sh", "-ec", command]
    return subprocess.run(argv, cwd=prefix, capture_output=True, **identity(FIRST_ADMIN)).returncode


def test_the_owner_cannot_edit_code_and_can_copy_templates_and_remove_it_all(box, users):
    users.run(FIRST_ADMIN, box, "create", "demo")
    prefix = box.current()
    assert all(as_owner(f"echo >> {path}", prefix) for path in CODE)
    for path in (*EDITABLE, *DATA):
        assert not as_owner(f"cp -p {path} ../copy; echo >> ../copy", prefix)
    assert not as_owner(f"rm -rf {prefix}", box.path) and not prefix.exists()


@pytest.mark.parametrize("method", ["overlay", "copies"])
def test_a_script_may_edit_code_in_its_own_environment(box, users, method):
    if method != "overlay":  # A user namespace cannot write to another group's files.
        shutil.chown(box.cache, group=0)
        box.cache.chmod(0o2755)
    users.run(FIRST_ADMIN, box, "create", "demo")
    for name in ("beta", "gamma"):
        text = "if test -w bin/alpha; then echo '# edited' >> bin/alpha || :; fi"
        box.channel.add(name, depends=["alpha"], files={f"bin/.{name}-post-link.sh": text})
        box.recipe(name, dependencies=[name])
        users.run(FIRST_ADMIN, box, "create", name)
        assert (box.current(name) / "bin/alpha").read_text().count("edited") == 1
        assert not is_writable(box.current(name) / "opt/alpha/run")
    assert "edited" not in (box.current() / "bin/alpha").read_text()
    assert (box.current("gamma") / "opt/alpha/run").samefile(box.current() / "opt/alpha/run")
