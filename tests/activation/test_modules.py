"""What only modulefiles do."""

import pytest

from tests.activation.prefixes import HOOK, make_prefix
from tests.activation.shells import MODULES, SYSTEM_PATH, SYSTEMS, Session, publish


@pytest.mark.parametrize("kind", MODULES)
def test_unloading_after_a_new_generation_removes_the_old_one(kind, tmp_path):
    old = make_prefix(tmp_path / "old", {"include/libaio.h": ""}, env={"ONLY_OLD": "1", "C": "x"})
    new = make_prefix(tmp_path / "new", env={"ONLY_NEW": "1"})
    session = Session(kind, tmp_path).look().activate(old).look()
    session.do(f"cp {new}/.envbuild/module.* {old}/.envbuild").deactivate(new).look()
    before, during, after = session.run(C="a:b", ONLY_NEW="mine", CFLAGS="-O2").looks
    assert during["ONLY_OLD"] == "1"
    assert after == before


@pytest.mark.parametrize("kind", SYSTEMS)
def test_the_default_is_the_recipes_and_not_the_highest(kind, tmp_path):
    session = Session(kind, tmp_path)
    for python in ("3.7", "3.8", "3.9"):
        prefix = make_prefix(tmp_path / python, python=python, is_default=python == "3.8")
        publish(prefix, session.modulefiles)
    (during,) = session.module("load demo").look().run().looks
    assert during["ENVBUILD_PREFIX"] == f"{tmp_path}/3.8"


@pytest.mark.parametrize("second", [{"name": "other"}, {"python": "3.9"}])
@pytest.mark.parametrize("kind", SYSTEMS)
def test_two_environments_are_never_loaded_together(kind, second, tmp_path):
    one = make_prefix(tmp_path / "one", env={"ONE": "1"})
    two = make_prefix(tmp_path / "two", **second)
    session = Session(kind, tmp_path).do("set +e").look().activate(one).activate(two).look()
    outcome = session.module("purge").look().run(quiet=False, PYTHONNOUSERSITE="mine")
    before, during, after = outcome.looks
    assert during["PATH"] == f"{two}/bin:{SYSTEM_PATH}"
    assert during["ENVBUILD_PREFIX"] == str(two)
    assert "ONE" not in during
    assert after == before


@pytest.mark.parametrize("kind", SYSTEMS)
def test_whatis_help_and_show(kind, tmp_path):
    description = 'Ours: "tuned" [exec false] $x }'
    prefix = make_prefix(tmp_path / "env", {HOOK: "export SEEN=1"}, description=description)
    session = Session(kind, tmp_path)
    name = publish(prefix, session.modulefiles)
    for verb, expected in (("whatis", description), ("help", str(prefix)), ("show", "pushenv")):
        asking = Session(kind, tmp_path).module(f"{verb} {name}").look()
        outcome = asking.run(quiet=False, CONDA_PREFIX="/opt/base")
        assert outcome.status == 0
        assert expected in outcome.stderr
        assert "SEEN" not in outcome.looks[0]
    assert session.activate(prefix).look().run().looks[0]["SEEN"] == "1"


@pytest.mark.parametrize("kind", SYSTEMS)
def test_unloading_keeps_what_the_user_put_on_the_path(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env")
    session = Session(kind, tmp_path).activate(prefix).export("PATH", "/mine:$PATH")
    (after,) = session.deactivate(prefix).look().run().looks
    assert after["PATH"] == f"/mine:{SYSTEM_PATH}"


@pytest.mark.parametrize("verb", ["reload", "switch", "switch-recipe"])
@pytest.mark.parametrize("kind", SYSTEMS)
def test_unloading_and_loading_in_one_command_loses_nothing(kind, verb, tmp_path):
    files, env = {"include/libaio.h": ""}, {"PLAIN": "1", "COLON": "a:b", "NEW": "1", "NEW2": "a:b"}
    one = make_prefix(tmp_path / "one", files, env=env)
    second = {"name": "other"} if verb == "switch-recipe" else {"python": "3.9"}
    two = make_prefix(tmp_path / "two", files, env=env, **second)
    session = Session(kind, tmp_path).look()
    first, other = (publish(prefix, session.modulefiles) for prefix in (one, two))
    session.module(f"load {first}").look()
    session.module("reload" if verb == "reload" else f"switch {first} {other}").look()
    session.module("purge").look()
    outcome = session.run(quiet=False, CFLAGS="-O2", PLAIN="mine", COLON="mine")
    before, loaded, changed, after = outcome.looks
    now = one if verb == "reload" else two
    for name in ("CFLAGS", "LDFLAGS"):
        assert changed[name] == loaded[name].replace(str(one), str(now))
    assert after == before


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_value_that_changed_between_two_loads_is_the_one_restored(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", env={"A": "ours", "B": "ours"})
    session = Session(kind, tmp_path).activate(prefix).deactivate(prefix)
    session.export("A", "second").do("unset B").look().activate(prefix).deactivate(prefix).look()
    before, after = session.run(A="first", B="first").looks
    assert after == before
