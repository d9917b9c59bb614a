"""Whenever a command dies, the published environment is whole and a rerun finishes."""

import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from envbuild import Workspace
from envbuild.util.files import remove

pytestmark = pytest.mark.thorough

KILLER = Path(__file__).with_name("killer.py")
COMMANDS = {
    "lock": ["lock", "demo", "--update"],
    "create": ["create"],
    "prefix": ["create", "--prefix", "prefix"],
    "mirror": ["mirror", "demo", "-o", "mirror"],
    "gc": ["gc", "--keep", "1"],
    "rollback": ["rollback", "demo"],
}


def release(box, version):
    box.channel.add("data", version, files={f"share/{n}": f"{version} {n}" for n in range(10)})
    hook = {"bin/.alpha-post-link.sh": 'cp "$PREFIX/share/1" "$PREFIX/linked"'}
    box.channel.add("alpha", version, [f"data {version}"], files=hook)


# A command, its signal, and the number of points to try: in every run, and among the slow tests.
KILLS = [
    ("lock", signal.SIGKILL, 2, 10),
    ("create", signal.SIGKILL, 6, 30),
    ("create", signal.SIGINT, 3, 12),
    ("prefix", signal.SIGKILL, 2, 10),
    ("mirror", signal.SIGKILL, 3, 12),
    ("gc", signal.SIGKILL, 3, 12),
    ("rollback", signal.SIGKILL, 2, 6),
]


@pytest.mark.parametrize(
    ("name", "sent", "points"),
    [(name, sent, few) for name, sent, few, _ in KILLS]
    + [pytest.param(name, sent, many, marks=pytest.mark.slow) for name, sent, _, many in KILLS],
)
def test_a_kill_at_any_point_loses_nothing(sandbox, name, sent, points):
    box = sandbox
    workspace = Workspace(box.workspace, channels=box.channels_file, cache=box.cache)
    box.recipe(dependencies=["alpha"])
    for version in "12":
        release(box, version)
        workspace.lock("demo", update=True)
        workspace.create()
    release(box, "3")
    if name != "lock":
        workspace.lock("demo", update=True)
    # Copies keep their times, and so restore the very state that was sealed.
    saved = {
        path: shutil.copytree(path, box.path / f"saved-{path.name}", symlinks=True)
        for path in (box.workspace, box.cache)
    }

    def run_until(point, delay):
        for path, copy in saved.items():
            remove(path)
            shutil.copytree(copy, path, symlinks=True)
        command = [
            sys.executable,
            KILLER,
            str(point),
            str(delay),
            str(int(sent)),
            *box.command(*COMMANDS[name])[3:],
        ]
        return subprocess.run(
            command, cwd=box.workspace, env=box.env, capture_output=True, text=True
        )

    changes = int(run_until(0, 0).stdout.split()[-1])
    chance = random.Random(f"{name}{int(sent)}")
    for step in range(points):
        point = 1 + int((step + chance.random()) * changes / points)
        delay = chance.random() / 200 if step % 3 == 1 else 0
        done = run_until(point, delay)
        # Only a delayed signal may find the command finished.
        assert done.returncode in (130, -sent) or (delay and not done.returncode), done.stderr
        assert {result.status for result in workspace.verify("demo").results} == {"passed"}
        workspace.lock("demo", check=True)
        if name != "rollback":
            box.run(*COMMANDS[name])
        published = Path(
            workspace.create(prefix=box.workspace / "prefix" if name == "prefix" else None).prefix
        )
        assert (published / "linked").read_text() == "3 1"
        if name == "mirror":
            offline = Workspace(
                box.workspace,
                channels=box.workspace / "mirror/channels.yaml",
                cache=box.workspace / "cold",
                offline=True,
            )
            assert offline.create(prefix=box.workspace / "from-mirror").status == "created"
