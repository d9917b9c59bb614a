"""What activation says when the prefix is gone, or the shell brings another Python."""

import subprocess

import pytest

from envbuild.activation.environment import activated
from envbuild.activation.modulefiles import render_named
from envbuild.prefix import Prefix
from tests.activation.prefixes import make_lock, make_lock_directory, make_prefix, write_files
from tests.activation.shells import EVERYWHERE, RENDERINGS, SHELLS, SYSTEMS, Session

SITE = "lib/python3.11/site-packages"


@pytest.mark.parametrize("kind", RENDERINGS)
def test_a_moved_prefix_fails_and_is_named(kind, tmp_path):
    old = make_prefix(tmp_path / "old")
    moved = old.rename(tmp_path / "moved")
    old.mkdir()  # As a mount point with nothing mounted.
    outcome = Session(kind, tmp_path).activate(moved).run(quiet=False)
    assert outcome.status == 1
    assert f"{old} is not there" in " ".join(outcome.stderr.split())


def test_run_does_not_start_the_hosts_program_instead(tmp_path):
    moved = make_prefix(tmp_path / "old").rename(tmp_path / "moved")
    done = subprocess.run(activated(moved, ["echo", "ran"]), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{tmp_path}/old" in done.stderr


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_named_module_of_a_missing_environment_leaves_the_active_stack(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env")
    session = Session(kind, tmp_path).do("set +e").activate(prefix).look()
    files = render_named(Prefix(prefix).stored_lock.stack, "v", "x/1", f"{tmp_path}/gone")
    write_files(session.modulefiles, {"lmod/x/1.lua": files["lmod"], "tcl/x/1": files["tcl"]})
    outcome = session.module("load x/1").do("echo $?").look().run(quiet=False)
    assert outcome.stdout == "1\n"
    assert f"{tmp_path}/gone" in outcome.stderr
    assert outcome.looks[0] == outcome.looks[1]


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_pythonhome_is_set_aside(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env")
    session = Session(kind, tmp_path).look().activate(prefix).look().deactivate(prefix).look()
    before, during, after = session.run(PYTHONHOME="/sw/python").looks
    assert "PYTHONHOME" not in during
    assert after == before


@pytest.mark.parametrize("kind", RENDERINGS)
def test_a_pythonpath_that_hides_a_package_earns_a_warning(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", {f"{SITE}/numpy/__init__.py": "", f"{SITE}/six.py": ""})
    other = write_files(
        tmp_path / "other", {"numpy/__init__.py": "", "own.py": "", "six/a.txt": ""}
    )
    harmless = write_files(tmp_path / "harmless", {"own.py": ""})
    path = f"{harmless}:{other}:{prefix}/{SITE}"
    outcome = Session(kind, tmp_path).activate(prefix).look().run(quiet=False, PYTHONPATH=path)
    assert outcome.stderr == f"envbuild: {other} on PYTHONPATH hides this environment's numpy\n"
    assert (outcome.status, outcome.looks[0]["PYTHONPATH"]) == (0, path)


@pytest.mark.parametrize("kind", SHELLS)
def test_a_prefix_that_does_not_hold_the_lock_earns_a_warning(kind, tmp_path):
    conda = ["python=3.11.0", "alpha=2"]
    lock = write_files(make_lock_directory(tmp_path / "lock"), make_lock(conda=conda).files)
    records = {"conda-meta/python-3.11.0-0.json": "", "conda-meta/alpha-1-0.json": ""}
    prefix = write_files(tmp_path / "env", records)
    outcome = Session(kind, tmp_path).activate(lock).run(quiet=False, CONDA_PREFIX=prefix)
    assert outcome.status == 0
    assert f"{prefix} does not hold this lock" in outcome.stderr and "alpha-2-0" in outcome.stderr
    write_files(prefix, {"conda-meta/alpha-2-0.json": ""})
    Session(kind, tmp_path).activate(lock).run(CONDA_PREFIX=prefix)
