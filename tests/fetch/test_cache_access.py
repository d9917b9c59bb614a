"""A cache that cannot be written, and a user with no home. Root would be refused nothing."""

import os

import pytest

from tests.support.shards import write_shards
from tests.support.tools import require

pytestmark = pytest.mark.thorough


@pytest.fixture
def box(sandbox):
    """Its commands run as a user whom no passwd entry knows, and who obeys files' modes."""
    sandbox.channel.add("alpha")
    sandbox.channel.add("beta")
    sandbox.recipe(dependencies=["alpha"])
    plain, unshare = sandbox.command, require("unshare")
    sandbox.spawns = True
    sandbox.command = lambda *words: [
        unshare,
        "--map-user=54321",
        "--map-group=54321",
        *plain(*words),
    ]
    return sandbox


def make_read_only(root):
    for path in (root, *root.rglob("*")):
        if path.is_dir():
            os.chmod(path, 0o555)


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_read_only_cache_serves_what_it_holds(box, workspace, is_sharded):
    if is_sharded:
        write_shards(box.channel)
    workspace().create("demo", verify=False)
    make_read_only(box.cache)
    box.run("lock", "demo", "--update", "--offline")
    box.run("mirror", "demo", "--offline", "-o", box.path / "mirror")
    box.recipe(dependencies=["beta"])
    box.run("lock", "demo")
    assert "ENVBUILD_CACHE_DIR" in box.run("create", "demo", code=5).stderr


@pytest.mark.parametrize("home", ["none", "read-only"])
def test_only_what_needs_the_cache_needs_a_home(box, home):
    del box.env["ENVBUILD_CACHE_DIR"]
    if home == "none":
        del box.env["HOME"], box.env["USER"]
    make_read_only(box.home)
    box.run("probe")
    assert "ENVBUILD_CACHE_DIR" in box.run("lock", "demo", code=5).stderr
    box.set_channels(main={"url": str(box.channel.path)})
    box.run("lock", "demo")
    box.run("export", "demo", "--format", "environment")
    assert "ENVBUILD_CACHE_DIR" in box.run("create", "demo", code=5).stderr
