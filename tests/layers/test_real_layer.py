"""A second unix user's layer of conda-forge and PyPI packages, over a read-only base."""

import os
import subprocess

import pytest

from envbuild.util import host
from tests.support.sandbox import Sandbox
from tests.support.users import RESEARCHER, Users, identity, public_directory

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(host.arch() != "x86_64", reason="these are x86 packages"),
]

PROGRAM = """\
import einops, h5py, humanize, mine, numpy, os
assert h5py.File("x", "w", driver="core", backing_store=False).create_dataset("a", data=[1, 2])[1]
print(mine.WORD, os.environ["SITE"], numpy.__file__.partition("/lib/")[0])
"""
# A client that knows nothing of envbuild.
IN_KERNEL = """\
import sys
from jupyter_client.manager import run_kernel
with run_kernel(kernel_name="mine", startup_timeout=600) as client:
    client.execute_interactive(open(sys.argv[1]).read(), timeout=600)
"""


@pytest.fixture
def sandbox():
    with public_directory() as path:
        box = Sandbox(path)
        yield box
        box.server.stop()


def publish(sandbox, word):
    sandbox.recipe(
        channels=["conda-forge"],
        python="3.11",
        dependencies=["numpy", "ipykernel"],
        activation={"env": {"SITE": word}},
    )
    sandbox.run("lock", "demo", "--target", "nodes")
    sandbox.run("create", "demo", "--target", "nodes", "--no-pyc", "--no-verify")
    return sandbox.current()


def test_from_a_first_layer_to_its_rebase(sandbox, cluster):
    sandbox.channels_file.write_text("channels: {conda-forge: {}}\n")
    endings = ("_PROXY", "_CERT", "_CERT_FILE", "_CA_BUNDLE", "ENVBUILD_CACHE_DIR")
    network = {name: v for name, v in os.environ.items() if name.upper().endswith(endings)}
    sandbox.env |= network
    usage, project = sandbox.path / "usage", sandbox.home / "my project"
    for folder in (usage, project, sandbox.path / "code"):
        folder.mkdir()
    usage.chmod(0o1777)
    sandbox.targets(nodes={"arch": "x86_64", "install": {"read_only": True, "usage": str(usage)}})
    first = publish(sandbox, "first")
    setup = 'setup(name="mine", version="1", py_modules=["mine"], install_requires=["humanize"])'
    (project / "setup.py").write_text(f"from setuptools import setup\n{setup}\n")
    (project / "mine.py").write_text("WORD = 'old'\n")
    for path in (sandbox.home, project, *project.iterdir()):
        os.chown(path, RESEARCHER, RESEARCHER)
    users, layer = Users(sandbox.path / "code"), sandbox.home / "env"
    program = sandbox.write("program.py", PROGRAM)

    def envbuild(*arguments):
        return users.run(RESEARCHER, sandbox, *arguments, env=network)

    def output(*argv):
        env = network | {"HOME": str(sandbox.home), "PATH": "/usr/bin:/bin", "USER": "researcher"}
        return subprocess.check_output(
            argv, env=env, cwd=sandbox.home, text=True, **identity(RESEARCHER)
        )

    def shell(command):
        return output("bash", "-c", f'. "$0/activate.sh" && {command}', layer)

    def kernel():
        return output(sandbox.current() / "bin/python", "-c", IN_KERNEL, program)

    wishes = ["--conda", "h5py", "--pip", "einops", "-e", project, "--kernel", "mine"]
    envbuild("extend", first.parent / "current", layer, *wishes)
    (project / "mine.py").write_text("WORD = 'edited'\n")
    expected = f"edited first {first}\n"
    assert shell(f"python {program}") == shell(f"ipython {program}") == kernel() == expected
    assert "Version" in shell("h5dump --version")
    envbuild("verify", layer)

    script = sandbox.write("job.sh", envbuild("job", layer, "--", "python", program).stdout)
    log = sandbox.path / "job.log"
    job = cluster.run("sbatch", "--parsable", f"--output={log}", script, cwd=sandbox.workspace)
    assert cluster.finish(job) == "COMPLETED" and expected in log.read_text(), log.read_text()

    assert "Requirement already satisfied: numpy" in shell("pip install numpy tabulate")
    second = publish(sandbox, "second")
    sandbox.run("gc", "--keep", "1", env={"ENVBUILD_CACHE_DIR": str(sandbox.cache)})
    assert shell(f"python {program}") == expected
    envbuild("extend", layer, "--rebase")
    assert shell(f"python {program}") == kernel() == f"edited second {second}\n"
    assert shell("echo a b | tabulate").split()[2:4] == ["a", "b"]
    assert str((layer / "current").resolve()) in (layer / "bin/tabulate").read_text()
