"""`rollback` and `retire` last, leave users' shells in order, and need no free space."""

import os
import shlex
import shutil
import subprocess
import sys
import time

import pytest

from envbuild import CheckFailed, Workspace
from tests.activation.shells import visible
from tests.publish.site import SYSTEMS, snapshot
from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough


@pytest.fixture
def updated(site):
    for version in "12":
        site.stack("a", version)
        site.sync()


@pytest.mark.parametrize("command", ["rollback", "retire"])
def test_sync_leaves_it_so_until_the_lock_changes(site, updated, command):
    getattr(site.api, command)("a")
    site.api.gc(keep=1)
    site.stack("a", "2", description="only new words")
    before = snapshot(site.root)
    (kept,) = site.api.sync()
    assert (kept.action, "its lock has not changed" in kept.reason) == ("keep", True)
    assert site.sync(publish=False) == {"a": "keep"}
    assert snapshot(site.root) == before
    with pytest.raises(CheckFailed, match="differs from the workspace"):
        site.sync(check=True)
    site.stack("a", "3")
    assert (site.sync(), site.version("a")) == ({"a": "create"}, "3")
    site.stack("a", "2")
    assert (site.sync(), site.version("a")) == ({"a": "create"}, "2")


@pytest.mark.parametrize("command", ["rollback", "retire"])
def test_create_publishes_it_again(site, updated, command):
    getattr(site.api, command)("a")
    assert site.api.create("a").status == "published"
    assert site.sync(check=True) == {"a": "keep"}


@pytest.mark.parametrize("command", ["rollback", "retire"])
def test_publishing_an_older_generation_does_not_bring_the_lock_back(site, command):
    generations = []
    for version in "123":
        site.stack("a", version)
        site.sync()
        generations.append(site.box.current("a"))
    getattr(site.api, command)("a")
    site.api.create(generations[0])
    assert (site.sync(), site.version("a")) == ({"a": "keep"}, "1")


def test_a_lock_that_follows_the_rollback_ends_the_difference(site, updated):
    site.api.rollback("a")
    site.stack("a", "1")
    assert site.sync(check=True) == {"a": "keep"}


def test_a_lock_that_was_pruned_and_comes_back_is_published(site, updated):
    lock = site.box.workspace / "locks/a"
    lock.rename(site.box.path / "away")
    assert site.sync(prune=True) == {"a": "retire"}
    (site.box.path / "away").rename(lock)
    assert site.sync() == {"a": "publish"}


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize(
    ("tree", "name", "change"),
    [
        ("modules/linux-64", "vis/1", "retire"),
        ("modules/linux-64", "vis/1", "sync"),
        ("modulefiles", "a/linux-64-cpu", "retire"),
        ("modules-staged/linux-64", "vis/1", "retire"),
    ],
)
def test_a_shell_can_unload_a_name_that_is_gone(site, system, tree, name, change):
    site.stack("a", module={"name": "vis/1", "family": "viewer"})
    site.sync(publish="staged" not in tree)
    site.recipe("a", module={"name": "vis/2"})
    command = site.box.command(
        change, *["a"] * (change == "retire"), "-q", "-C", site.box.workspace
    )
    session = site.session(system, tree).look().module(f"load {name}").look()
    session.do(f"env -i PATH=/usr/bin:/bin {shlex.join(command)} > /dev/null")
    before, during, after = session.module("purge").look().run().looks
    assert "CONDA_PREFIX" in during
    assert visible(after) == visible(before)
    assert not [variable for variable in after if "ENVBUILD" in variable or "VIEWER" in variable]
    assert name not in site.says(system, "-t avail", tree)
    assert site.load(system, name, tree)[0] is None


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_name_that_is_gone_hides_no_other_and_can_come_back(site, system):
    for recipe, name in {"a": "vis/1", "b": "vis/1.2", "c": "vis/3"}.items():
        site.stack(recipe, module={"name": name})
    site.sync()
    site.api.retire("a")
    site.api.retire("c")
    assert site.load(system, "vis")[0] == site.box.current("b")
    site.api.create("c")
    assert site.load(system, "vis")[0] == site.box.current("c")
    site.api.retire("b")
    site.api.retire("c")
    site.stack("d", module={"name": "vis"})
    site.api.create("d")
    assert site.load(system, "vis")[0] == site.box.current("d")


def test_what_stands_in_for_a_name_goes_in_the_end(site):
    site.stack("a")
    site.sync()
    site.api.retire("a")
    for path in site.root.glob("module*/**/a/*"):
        os.utime(path, (time.time() - 91 * 86400,) * 2)
    site.stack("b")
    site.sync()
    assert not [*site.root.glob("module*/**/a"), *site.root.glob("module*/**/lmod/.modulerc.lua")]


@pytest.mark.parametrize("exhaust", [': > "filler/$n"', "head -c 4096 /dev/zero >> filler/all"])
def test_they_work_in_a_root_that_has_no_inode_or_no_block_left(site, exhaust):
    if subprocess.run([require("unshare"), "-rm", "true"]).returncode:
        missing("user namespaces")
    box = site.box
    for version in "12":
        site.stack("a", version, module={"name": "vis/1", "default": True})
        box.lock_directory("a").rename(box.workspace / f"lock-{version}")
    (box.workspace / "recipes/a.yaml").unlink()
    site.root.mkdir()
    steps = f"""
        mount -t tmpfs -o size=3m,nr_inodes=400 none envs
        envbuild() {{ "$PYTHON" -m envbuild --channels "$CHANNELS" "$@"; }}
        n=0
        fill() {{ cd envs; while ({exhaust}) 2> /dev/null; do n=$((n + 1)); done; cd ..; }}
        envbuild create ./lock-1
        envbuild create ./lock-2
        for copy in $(seq 500); do cat envs/log.jsonl; done > log
        cat log > envs/log.jsonl
        mkdir envs/filler
        fill; envbuild rollback a
        test "$(cat envs/a/*/current/share/a/version)" = 1
        fill; envbuild retire a
        test ! -e envs/a/linux-64-cpu/current
        tail -n 2 envs/log.jsonl
    """
    env = box.env | {"PYTHON": sys.executable, "CHANNELS": str(box.channels_file)}
    command = ["unshare", "-rm", "sh", "-ec", steps]
    done = subprocess.run(command, cwd=box.workspace, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ('"rollback"' in done.stdout, '"retire"' in done.stdout) == (True, True)


def test_an_idle_sync_makes_good_the_reserve_and_the_usage_directory(site, updated):
    before = snapshot(site.root)
    for name in (".reserve", ".usage"):
        shutil.rmtree(site.root / name)
    assert site.sync(check=True) == {"a": "keep"}
    assert not (site.root / ".reserve").exists()
    assert (site.sync(), snapshot(site.root)) == ({"a": "keep"}, before)
    (site.root / ".reserve/0").write_text("")
    assert (site.sync(), snapshot(site.root)) == ({"a": "keep"}, before)


def test_a_path_is_changed_in_its_own_root(site, updated, tmp_path):
    elsewhere = Workspace(tmp_path)
    site.stack("a", "3")
    site.sync(publish=False)
    deployment = site.box.current("a").parent
    elsewhere.publish(deployment / "staged")
    elsewhere.rollback(deployment)
    elsewhere.retire(deployment)
    assert [event["action"] for event in site.log()][-3:] == ["publish", "rollback", "retire"]
    assert not [path for path in site.root.glob("module*/**/*") if path.is_symlink()]
    assert not (tmp_path / "envs").exists()


def test_a_rollback_passes_over_a_generation_that_needs_what_is_gone(site):
    for version in "123":
        tools = site.box.path / f"tools-{version}"
        tools.mkdir()
        site.stack("a", version, activation={"env": {"TOOLS": str(tools)}})
        site.sync()
    (site.box.path / "tools-2").rmdir()
    site.api.rollback("a")
    assert (site.version("a"), "names what is gone" in site.heard.warnings[0]) == ("1", True)
