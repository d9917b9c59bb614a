"""Whenever a change to a site dies, every module that is listed loads, and a rerun finishes."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from envbuild.publish.deployment import deployments
from envbuild.util.files import remove
from tests.publish.site import SYSTEMS, Site

pytestmark = pytest.mark.thorough

KILLER = Path(__file__).with_name("killer.py")


def modules(root, tree):
    return {
        (system, str(path.relative_to(root / tree / system)).removesuffix(".lua"))
        for system in SYSTEMS
        for path in (root / tree / system).rglob("[!.]*")
        if path.is_symlink()
    }


@pytest.mark.parametrize(
    ("command", "points"),
    [
        (["sync", "--prune"], 5),
        (["publish", "--all"], 3),
        pytest.param(["sync", "--prune"], 60, marks=pytest.mark.slow),
        pytest.param(["publish", "--all"], 40, marks=pytest.mark.slow),
    ],
)
def test_a_kill_leaves_modules_that_load(sandbox, command, points):
    site, tree = Site(sandbox), "modules/linux-64"
    site.stack("kept", module={"name": "tool/1"})
    site.stack("gone", module={"name": "tool/0", "default": True})
    site.sync()
    site.stack("kept", "2", module={"name": "tool/1", "default": True})
    site.stack("new", module={"name": "tool/2"})
    shutil.rmtree(sandbox.workspace / "locks/gone")
    if command[0] == "publish":
        site.sync(publish=False)
    else:  # Every run is then as long as the first.
        site.api.create(["kept", "new"], publish=False)
        remove(site.root / "new")
        remove(site.root / "modules-staged")
    saved = shutil.copytree(site.root, sandbox.path / "saved", symlinks=True)

    def run_until(point):
        remove(site.root)
        shutil.copytree(saved, site.root, symlinks=True)
        killer = [sys.executable, KILLER, str(point), "0", str(int(signal.SIGKILL))]
        argv = [*killer, *sandbox.command(*command)[3:]]
        return subprocess.run(argv, cwd=sandbox.workspace, env=sandbox.env, capture_output=True)

    changes = int(run_until(0).stdout.split()[-1])
    for step in range(points):
        assert run_until(1 + int((step + 0.5) * changes / points)).returncode == -signal.SIGKILL
        offered = {each.current for each in deployments(site.root)} - {None}
        assert {(system, "tool/1") for system in SYSTEMS} <= modules(site.root, tree)
        for system, name in (*modules(site.root, tree), *((s, "tool") for s in SYSTEMS)):
            assert site.load(system, name)[0] in offered, (step, system, name)
        if command[0] == "publish":
            site.api.publish(all=True)
            assert (site.version("kept"), site.version("new")) == ("2", "1")
        site.sync(prune=True)
        assert site.sync(prune=True, check=True) == {"kept": "keep", "new": "keep"}
        assert {name for _, name in modules(site.root, tree)} == {"tool/1", "tool/2"}
        assert not modules(site.root, "modules-staged/linux-64")
