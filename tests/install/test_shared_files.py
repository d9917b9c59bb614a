"""Read-only generations under one root share their identical files."""

import os
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.channel import File, site_packages

PYTHON = "{}.{}".format(*sys.version_info)


def inodes(root):
    return {path.lstat().st_ino for path in root.rglob("*")}


@pytest.fixture
def create(sandbox, workspace):
    sandbox.channel.add_python(f"{PYTHON}.0")
    sandbox.channel.add("pip", subdir="noarch", noarch="generic")
    files = {f"{site_packages(PYTHON)}/big/m{n}.py": f"x = {n}" for n in range(60)}
    files |= {f"lib/link{n}": File("../share/data", link=True) for n in range(60)}
    sandbox.channel.add("big", depends=["python"], files=files | {"share/data": "data"})
    sandbox.channel.add("small")
    sandbox.index.add("wheel", files={f"wheel/m{n}.py": f"y = {n}" for n in range(60)})
    install = {"read_only": True, "umask": "027"}
    sandbox.targets(shared={"arch": "x86_64", "install": install})

    def make(name, *more, **options):
        sandbox.recipe(name, python=PYTHON, dependencies=["big", *more], pip=["wheel"])
        return Path(workspace(**options).create(name, target="shared").prefix)

    return make


@pytest.mark.parametrize("place", [None, "/dev/shm"], ids=["beside", "on another filesystem"])
def test_a_second_stack_costs_few_inodes(sandbox, workspace, create, place):
    with tempfile.TemporaryDirectory(dir=place or sandbox.path) as cache:
        first = create("first", cache=cache)
        second = create("second", "small", cache=cache)
        assert inodes(Path(cache)).isdisjoint(inodes(second)) or place
    assert len(inodes(second) - inodes(first)) < 0.2 * len(inodes(first))
    assert len(list(second.rglob("*.pyc"))) == 120
    assert {stat.S_IMODE(path.stat().st_mode) for path in second.rglob("*")} == {0o440, 0o550}
    for name in ("first", "second"):
        assert workspace().create(name, target="shared").status == "unchanged"


def test_a_damaged_file_is_not_passed_on(create):
    data = create("first") / "share/data"
    before = data.stat()
    data.chmod(0o640)
    data.write_text("DATA")
    data.chmod(0o440)
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (create("second", "small") / "share/data").read_text() == "data"
