"""The scripts that the last release wrote, beside today's in one shell, and under a new layer."""

import pytest

from envbuild.lock.stored import ENGINE_FILES
from tests.activation.prefixes import HOOK, make_lock_directory, make_prefix
from tests.activation.shells import SHELLS, SYSTEMS, Session, visible
from tests.released.restore import restore

pytestmark = pytest.mark.thorough

MINE = {"CFLAGS": "-O2", "PLAIN": "mine", "PYTHONHOME": "/other"}


@pytest.fixture
def old(sandbox, monkeypatch):
    monkeypatch.chdir(sandbox.workspace)  # The target's `install.usage` starts here.
    restore(sandbox, "second")
    generation = sandbox.current("science")
    assert not (generation / ".envbuild/engine.sh").exists()
    return generation


@pytest.fixture
def new(tmp_path):
    files = {HOOK: "export FROM_HOOK=1", "include/libaio.h": ""}
    return make_prefix(tmp_path / "new", files, env={"PLAIN": "new"})


@pytest.mark.parametrize("kind", SHELLS)
def test_each_releases_scripts_replace_and_undo_the_others(kind, old, new, tmp_path):
    session = Session(kind, tmp_path).look().activate(old).look().activate(new).look()
    session.deactivate(old).look().activate(new).look().activate(old).look().deactivate(new).look()
    before, first, second, between, new_alone, old_again, after = session.run(**MINE).looks
    assert (first["ENVBUILD_PREFIX"], second["PLAIN"]) == (str(old), "new")
    assert (second, old_again) == (new_alone, first)
    assert before == between == after


@pytest.mark.parametrize("kind", SYSTEMS)
def test_modules_and_scripts_of_both_releases_replace_each_other(kind, old, new, tmp_path):
    session = Session(kind, tmp_path, initialised=True).look()
    session.source(old).look().source(new).look()
    for way in (session.source, session.activate):
        way(old).activate(new).look()
        way(new).activate(old).look()
        session.source(new).look()
    before, *looks, after = session.source(new, "deactivate").look().run(quiet=False, **MINE).looks
    with_old, with_new, *switched = map(visible, looks)
    assert switched == [with_new, with_old, with_new] * 2
    assert after == before


@pytest.mark.parametrize("kind", SHELLS)
def test_an_old_locks_scripts_need_no_engine(kind, old, new, sandbox, tmp_path):
    old_lock, new_lock = sandbox.lock_directory("science"), make_lock_directory(tmp_path / "lock")
    assert not any((old_lock / name).exists() for name in ENGINE_FILES)
    session = Session(kind, tmp_path).look().activate(old_lock).look().activate(new_lock).look()
    outcome = session.deactivate(old_lock).look().run(quiet=False, CONDA_PREFIX=new, **MINE)
    before, by_old, by_new, after = outcome.looks
    assert by_old["PATH"] == by_new["PATH"] and by_new["FROM_HOOK"] == "1"
    assert after == before
