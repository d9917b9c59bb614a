import json
import shutil

import pytest


def publish(sandbox, version):
    sandbox.channel.add("alpha", version)
    sandbox.recipe(dependencies=[f"alpha {version}"])
    sandbox.run("lock", "demo")
    sandbox.run("create", "--no-verify")
    return sandbox.current()


@pytest.fixture
def generations(sandbox):
    return [publish(sandbox, version) for version in "1234"]


def test_rollback_steps_back_and_the_modulefile_follows(sandbox, generations):
    (generations[1] / "share/alpha/version").unlink()
    for expected in (generations[2], generations[0]):
        sandbox.run("rollback", "demo")
        assert sandbox.current() == expected
        assert (
            str(expected)
            in (sandbox.workspace / "envs/modulefiles/tcl/demo/linux-64-cpu").read_text()
        )
    assert "no earlier" in sandbox.run("rollback", "demo", code=3).stderr
    assert sandbox.json("create")["status"] == "published"
    sandbox.run("rollback", "demo")
    assert sandbox.current() == generations[0]


def test_gc_spares_recent_generations_and_three_old_ones(sandbox, generations):
    assert sandbox.json("gc")["generations"] == []
    file = generations[0].parent / ".history.json"
    history = json.loads(file.read_text())
    history["published"] = [[name, at - 91 * 86400] for name, at in history["published"]]
    file.write_text(json.dumps(history))
    assert sandbox.json("gc")["generations"] == [str(generations[0])]


def test_gc_takes_only_what_envbuild_made_and_nothing_uses(sandbox, generations):
    home = generations[0].parent
    sandbox.run("rollback", "demo")
    theirs = [home / "0123456789ab", sandbox.cache / "packages/notes", home / "backup"]
    for path in theirs[:2]:
        path.mkdir()
    shutil.copytree(generations[0], theirs[2])
    elsewhere = sandbox.path / "elsewhere"
    sandbox.run("create", generations[0], "--prefix", elsewhere)
    planned = sandbox.json("gc", "--keep", "0", "--dry-run")
    assert all(path.exists() for path in generations)
    assert sandbox.json("gc", "--keep", "0") == planned | {"dry_run": False}
    assert [path for path in generations if path.exists()] == [generations[2]]
    assert all(path.exists() for path in theirs)
    archives = sorted(path.name for path in sandbox.cache.rglob("*.tar.bz2"))
    assert archives == [f"alpha-{version}-0.tar.bz2" for version in "134"]
    sandbox.run("verify", "demo")


def test_gc_keeps_the_fallback_rather_than_the_rejected_generation(sandbox, generations):
    sandbox.run("rollback", "demo")
    sandbox.write("locks/broken/linux-64-cpu/stack.json", "{}")
    sandbox.run("gc", "--keep", "2")
    assert [path for path in generations if path.exists()] == generations[1:3]


def test_gc_removes_the_file_lists_that_no_lock_needs(sandbox):
    sandbox.channel.add_python()
    sandbox.channel.add("flame", depends=["python"])
    sandbox.index.add("alpha")
    sandbox.recipe(dependencies=["flame"], pip=["alpha"])
    sandbox.run("lock", "demo")
    listings = list(sandbox.cache.glob("listings/*"))
    assert listings
    assert sandbox.json("gc")["cache_entries"] == []
    shutil.rmtree(sandbox.workspace / "locks")
    sandbox.run("gc")
    assert not any(path.exists() for path in listings)


def test_a_rejected_generation_stays_rejected_after_the_next_create(sandbox, generations):
    sandbox.run("rollback", "demo")
    publish(sandbox, "5")
    doomed = sandbox.json("gc", "--keep", "4", "--dry-run")["generations"]
    assert doomed == [str(generations[3])]
    for expected in (generations[2], generations[1]):
        sandbox.run("rollback", "demo")
        assert sandbox.current() == expected


def test_rollback_warns_of_a_path_that_is_gone(sandbox):
    tools = sandbox.path / "tools"
    tools.mkdir()
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"], activation={"env": {"TOOLS": str(tools)}})
    sandbox.run("create", "demo")
    publish(sandbox, "2")
    tools.rmdir()
    assert str(tools) in sandbox.json("rollback", "demo")["warnings"][0]


def test_rollback_takes_no_path_or_pattern_but_the_published_one(sandbox, generations):
    for wrong in (generations[0], generations[0].with_name("typo"), "dem*", ""):
        sandbox.run("rollback", wrong, code=2)
    assert sandbox.current() == generations[3]
    for right in (generations[3], generations[3].with_name("current"), generations[3].parent):
        sandbox.run("rollback", right)
    assert sandbox.current() == generations[0]
    assert sandbox.json("diff", generations[0].parent, generations[0])["changes"] == []


def test_a_typo_in_the_recipe_does_not_block_what_is_published(sandbox, generations):
    sandbox.write("recipes/demo.yaml", "dependencies: [")
    sandbox.run("run", "demo", "--", "true")
    assert "demo.yaml" in sandbox.run("rollback", "demo", "--arch", "x86_64").stderr
    assert sandbox.current() == generations[2]


@pytest.fixture
def two_pythons(sandbox):
    for package, python in (("old", "3.10"), ("new", "3.11")):
        sandbox.channel.add_python(f"{python}.0")
        sandbox.channel.add(package, depends=[f"python {python}.*"])
    return sandbox


def test_the_default_follows_the_python_that_the_solver_chose(two_pythons):
    box = two_pythons
    for package, python in (("old", "3.10"), ("new", "3.11"), ("old", "3.10")):
        box.recipe(dependencies=[package])
        box.run("lock", "demo")
        box.run("create", "demo")
        box.run("run", "demo", "--", "sh", "-c", f'test -d "$CONDA_PREFIX/share/{package}"')
        for marker in ("lmod/demo/.modulerc.lua", "tcl/demo/.version"):
            assert f"py{python}" in (box.workspace / "envs/modulefiles" / marker).read_text()


def test_a_python_that_was_asked_for_earlier_is_named_as_the_cause(two_pythons):
    box = two_pythons
    box.recipe(dependencies=["python"])
    box.run("lock", "demo", "--python", "3.10")
    box.recipe(dependencies=["new"])
    assert "locked with --python 3.10" in box.json("lock", "demo", code=3)["error"]["hint"]
