import json
import os
import subprocess
import sys
import threading
import time

import pytest

from envbuild import InstallFailed
from envbuild.util import directory_lock
from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough

# Makes flock below ROOT behave as on a parallel filesystem: it fails, or lets everyone in.
FLOCK = r"""
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int flock(int file, int how) {
    char link[64], path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", file);
    readlink(link, path, sizeof path - 1);
    errno = ENOSYS;
    return strstr(path, ROOT) ? RESULT : 0;
}
"""


@pytest.fixture
def box(sandbox):
    for number in range(5):
        sandbox.channel.add(f"p{number}", files={f"share/{number}": os.urandom(300_000)})
    sandbox.recipe(dependencies=[f"p{number}" for number in range(5)])
    sandbox.run("lock", "demo")
    return sandbox


@pytest.mark.parametrize("flock", [-1, 0])
def test_eight_creates_at_once_make_one_environment(box, flock):
    library = box.path / "flock.so"
    subprocess.run(
        [
            require("cc"),
            "-shared",
            "-fPIC",
            f'-DROOT="{box.path}"',
            f"-DRESULT={flock}",
            "-xc",
            "-",
            "-o",
            library,
        ],
        input=FLOCK,
        text=True,
        check=True,
    )
    options = {
        "cwd": box.workspace,
        "env": box.env | {"LD_PRELOAD": str(library), "TMPDIR": str(box.home)},
        "stdout": subprocess.PIPE,
    }
    running = [subprocess.Popen(box.command("create", "--json"), **options) for _ in range(8)]
    results = [json.loads(process.communicate()[0]) for process in running]
    assert sorted(result.get("status") or str(result) for result in results) == [
        "created",
        *["unchanged"] * 7,
    ]
    assert {result["prefix"] for result in results} == {str(box.current())}
    box.run("verify", "demo")


def test_separate_roots_share_one_cold_cache(box):
    commands = [box.command("create", "-q", "--root", f"root{number}") for number in range(4)]
    running = [subprocess.Popen(command, cwd=box.workspace, env=box.env) for command in commands]
    assert [process.wait() for process in running] == [0] * 4
    assert sum(request.path.endswith(".tar.bz2") for request in box.server.requests) == 5


def test_a_silent_owner_on_another_node_loses_its_claim(tmp_path, monkeypatch):
    monkeypatch.setattr(directory_lock, "SILENCE_SECONDS", 0.2)
    (tmp_path / "claim").mkdir()
    (tmp_path / "claim/node9@elsewhere@1@1@x").touch()
    waited = []
    with directory_lock.directory_lock(tmp_path / "claim", waited.append) as held:
        assert waited == ["process 1 on node9"]
        held.confirm()
        next((tmp_path / "claim").iterdir()).unlink()
        with pytest.raises(InstallFailed, match="took over"):
            held.confirm()


def test_a_claim_has_one_owner_at_a_time(tmp_path):
    inside, crowds = [], []

    def work():
        for _ in range(5):
            with directory_lock.directory_lock(tmp_path / "claim"):
                inside.append(1)
                time.sleep(0.002)
                crowds.append(len(inside))
                inside.pop()

    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert crowds == [1] * 30


@pytest.mark.parametrize(
    ("variable", "kilobytes"), [("ENVBUILD_ROOT", 2400), ("ENVBUILD_CACHE_DIR", 1800)]
)
def test_a_full_disk_is_named_and_loses_nothing(box, variable, kilobytes):
    if subprocess.run([require("unshare"), "-rm", "true"]).returncode:
        missing("user namespaces")
    box.channel.add("large", files={"share/large": os.urandom(2_000_000)})
    recipe = box.recipe(dependencies=["large", *(f"p{number}" for number in range(5))])
    recipe.rename(box.workspace / "next.yaml")
    disk = box.path / "disk"
    disk.mkdir()
    steps = f"""
        mount -t tmpfs -o size={kilobytes + 10_000}k none "${variable}"
        head -c 10000k /dev/zero > "${variable}/filler"
        envbuild() {{ "$PYTHON" -m envbuild --channels "$CHANNELS" "$@"; }}
        envbuild create locks/demo/*
        mv next.yaml recipes/demo.yaml
        envbuild lock demo
        envbuild create 2> full.txt || echo "exit $?" >> full.txt
        envbuild verify demo
        rm "${variable}/filler"
        envbuild create
        envbuild run demo -- sh -c 'test -s "$CONDA_PREFIX/share/large"'
    """
    env = box.env | {
        variable: str(disk),
        "PYTHON": sys.executable,
        "CHANNELS": str(box.channels_file),
    }
    subprocess.run(["unshare", "-rm", "sh", "-ec", steps], cwd=box.workspace, env=env, check=True)
    said = (box.workspace / "full.txt").read_text()
    assert "out of disk space" in said
    assert said.endswith("exit 5\n")


PROGRAM = "import sys, envbuild; envbuild.Workspace(channels=sys.argv[1]).lock('demo', update=True)"


@pytest.mark.slow
@pytest.mark.parametrize("through", ["cli", "api"])
def test_nothing_crashes_at_exit_under_load(box, through):
    api = [sys.executable, "-c", PROGRAM, box.channels_file]
    command = api if through == "api" else box.command("lock", "demo", "--update", "-q")
    codes = []
    for _ in range(25):  # Eight at a time are the load.
        running = [subprocess.Popen(command, cwd=box.workspace, env=box.env) for _ in range(8)]
        codes += [process.wait() for process in running]
    assert codes == [0] * 200
