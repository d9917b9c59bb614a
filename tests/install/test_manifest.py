"""Whether an installed environment is whole, and whether it is proven."""

import os

import pytest

from envbuild.install.manifest import Doubt, Manifest
from envbuild.lock.model import Lock
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.model.target import InstallSettings, Target
from envbuild.operations.build import needs_checks
from envbuild.prefix import FINISH_SCRIPT, PROOF_MARK, InstallRecord, Prefix
from envbuild.util import host

FOR_A_NODE = Doubt("mpi did not run", "", True)
FOR_THE_RECIPE = Doubt("there is no nvcc", "add it", False)


def installed(path, *, glibc="2.17", skipped=(), verified=True, doubts=()):
    prefix = Prefix(path / "env")
    for name in ("bin/tool", "lib/a.py", "lib/a.pyc", "var/cache/fonts", FINISH_SCRIPT):
        (prefix.path / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix.path / name).write_text("one")
    (prefix.path / "bin/tool").chmod(0o755)
    stack = Stack(name="demo", target=Target(arch=host.arch(), glibc=glibc))
    prefix.stored_lock = StoredLock.of(Lock(stack=stack, packages=()))
    prefix.save(InstallRecord(runtime_prefix=str(prefix.path), skipped=list(skipped)))
    Manifest(prefix).write("digest", InstallSettings(), verified=verified, doubts=doubts)
    return prefix


@pytest.mark.parametrize(
    ("change", "is_undamaged"),
    [
        (lambda path: (path / "lib/a.pyc").unlink(), True),
        (lambda path: (path / "var/cache/fonts").write_text("longer"), True),
        (lambda path: (path / "lib/new.py").touch(), True),
        (lambda path: (path / "lib/a.py").write_text("longer"), False),
        (lambda path: os.utime(path / "lib/a.py", (1, 1)), False),
        (lambda path: (path / "lib/a.py").unlink(), False),
        (lambda path: (path / "bin/tool").chmod(0o644), False),
        (lambda path: (path / ".envbuild/seal.json").write_text("{}"), False),
    ],
)
def test_which_changes_are_damage(tmp_path, change, is_undamaged):
    prefix = installed(tmp_path)
    change(prefix.path)
    assert Manifest(prefix).is_undamaged() is is_undamaged


def test_a_moved_environment_is_not_whole(tmp_path):
    moved = installed(tmp_path).path.rename(tmp_path / "moved")
    assert not Manifest(Prefix(moved)).is_undamaged()


def test_finishing_settles_only_the_doubts_that_a_node_can(tmp_path):
    prefix = installed(tmp_path, skipped=["build alpha"], doubts=[FOR_A_NODE, FOR_THE_RECIPE])
    steps, *others = Manifest(prefix).doubts()
    assert (steps.what, others) == ("steps are left: build alpha", [FOR_A_NODE, FOR_THE_RECIPE])
    (prefix.path / PROOF_MARK).touch()
    assert Manifest(prefix).doubts() == [FOR_THE_RECIPE]


@pytest.mark.parametrize(
    ("state", "is_due"),
    [
        ({}, False),
        ({"verified": False}, True),
        ({"doubts": [FOR_THE_RECIPE]}, False),
        ({"doubts": [FOR_A_NODE]}, True),
        ({"doubts": [FOR_A_NODE], "glibc": "2.99"}, False),
        ({"doubts": [FOR_A_NODE], "skipped": ["build alpha"]}, False),
    ],
)
def test_checks_run_again_only_where_they_could_prove_more(tmp_path, state, is_due):
    assert needs_checks(installed(tmp_path, **state)) is is_due
