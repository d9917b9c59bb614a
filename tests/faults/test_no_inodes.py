import subprocess
import sys

import pytest

from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("exhaust", [': > "filler/$n"', "head -c 4096 /dev/zero >> filler/all"])
def test_gc_frees_a_root_that_has_no_inode_or_no_block_left(sandbox, exhaust):
    if subprocess.run([require("unshare"), "-rm", "true"]).returncode:
        missing("user namespaces")
    for version in "12":
        sandbox.channel.add("alpha", version)
        sandbox.recipe(dependencies=[f"alpha {version}"])
        sandbox.run("lock", "demo")
        sandbox.lock_directory().rename(sandbox.workspace / f"lock-{version}")
    (sandbox.workspace / "recipes/demo.yaml").unlink()
    (sandbox.workspace / "envs").mkdir()
    steps = f"""
        mount -t tmpfs -o size=2m,nr_inodes=400 none envs
        envbuild() {{ "$PYTHON" -m envbuild --channels "$CHANNELS" "$@"; }}
        envbuild create ./lock-1 --no-verify
        envbuild create ./lock-2 --no-verify
        mkdir envs/filler
        (cd envs; n=0; while ({exhaust}) 2> /dev/null; do n=$((n + 1)); done)
        envbuild gc --keep 1 > said.txt
        echo room > envs/filler/new
        envbuild verify envs/demo/*/current
    """
    env = sandbox.env | {"PYTHON": sys.executable, "CHANNELS": str(sandbox.channels_file)}
    command = ["unshare", "-rm", "sh", "-ec", steps]
    subprocess.run(command, cwd=sandbox.workspace, env=env, check=True)
    assert "Removed 1 generations" in (sandbox.workspace / "said.txt").read_text()
