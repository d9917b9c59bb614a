"""Named modules under the real Lmod and Environment Modules."""

import shlex

import pytest

from envbuild import BadInput
from envbuild.publish.published import publications
from tests.publish.site import SYSTEMS, snapshot

each_system = pytest.mark.parametrize("system", SYSTEMS)


def named(name, **more):
    return {"name": name, **more}


@each_system
def test_the_default_version_follows_the_recipes(site, system):
    site.stack("old", module=named("tool/1.9", default=True))
    site.stack("mid", module=named("tool/1.10"))
    site.stack("new", module=named("tool/2.0"))
    site.sync()
    listed = site.says(system, "-t avail")
    assert all(f"tool/{version}" in listed for version in ("1.9", "1.10", "2.0"))
    assert site.load(system, "tool")[0] == site.box.current("old")
    site.recipe("old", module=named("tool/1.9"))
    site.recipe("mid", module=named("tool/1.10", default=True))
    site.sync()
    assert site.load(system, "tool")[0] == site.box.current("mid")
    site.api.retire("tool")
    assert site.load(system, "tool")[0] == site.box.current("new")


@each_system
def test_each_target_has_its_own_tree(site, system):
    site.box.targets(cpu={"arch": "x86_64"}, gpu={"arch": "x86_64"})
    site.box.channel.add_python()
    site.stack("a", target=["cpu", "gpu"], python="3.11", module=named("a/py{python}-{cuda}"))
    site.sync(verify=False)
    for target in ("cpu", "gpu"):
        loaded, _ = site.load(system, "a/py3.11-cpu", f"modules/{target}")
        assert loaded == site.box.current("a", f"{target}-*")
    with pytest.raises(BadInput, match="cpu, gpu"):
        site.api.retire("a/py3.11-cpu")
    assert site.api.retire("a/py3.11-cpu", target="gpu").variant == "gpu-py3.11-cpu"


@each_system
@pytest.mark.parametrize("relock", [False, True])
def test_new_words_reach_users_with_no_solve_and_no_install(site, system, relock):
    site.stack("a", description="First words", module=named("tool/1"))
    site.sync()
    generation = site.box.current("a")
    before, requests = snapshot(generation), len(site.box.server.requests)
    ending = 'Use "$HOME/[b]" from May'
    site.recipe("a", description="Later words", end_of_life=ending, module=named("better/1"))
    if relock:
        site.api.lock("a")
    assert site.api.published()[0].behind == relock
    assert site.sync() == {"a": "modules"}
    assert (snapshot(generation), len(site.box.server.requests)) == (before, requests)
    for name, tree in (("better/1", "modules/linux-64"), ("a/linux-64-cpu", "modulefiles")):
        loaded, said = site.load(system, name, tree)
        assert (loaded, ending in " ".join(said.split())) == (generation, True)
        about = site.says(system, f"whatis {name}", tree)
        assert ("Later words" in about, "First words" in about) == (True, False)
    assert site.load(system, "tool/1")[0] is None
    (listed,) = site.api.published()
    assert (listed.module, listed.end_of_life, listed.behind) == ("better/1", ending, False)


def test_create_and_rollback_keep_the_latest_words(site):
    for version in "12":
        site.stack("a", version, module=named("tool/1"))
        site.sync()
    site.recipe("a", "2", end_of_life="Soon", module=named("tool/one"), audit={"waive": []})
    assert site.api.create("a").status == "unchanged"
    assert str(publications(site.root, site.heard)[0].previous.path) == (
        site.api.rollback("tool/one").prefix
    )
    loaded, said = site.load("lmod", "tool/one")
    assert ((loaded / "share/a/version").read_text(), "Soon" in said) == ("1", True)


def test_lmod_spiders_swaps_and_restores(site):
    site.stack("a", description="The first", module=named("one/1", family="python"))
    site.stack("b", module=named("two/1", family="python"))
    site.sync()
    assert "The first" in site.says("lmod", "spider one/1")
    session = site.session("lmod").module("load one").module("save mine").module("load two").look()
    swapped, restored = session.module("restore mine").look().run(quiet=False).looks
    assert swapped["CONDA_PREFIX"] == str(site.box.current("b"))
    assert str(site.box.current("a")) not in swapped["PATH"]
    assert restored["CONDA_PREFIX"] == str(site.box.current("a"))
    site.stack("a", "2", description="The first", module=named("one/1", family="python"))
    site.sync()
    (later,) = site.session("lmod").module("restore mine").look().run(quiet=False).looks
    assert later["CONDA_PREFIX"] == str(site.box.current("a"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (named("tool/1"), named("tool/1")),
        (named("tool"), named("tool/1")),
        (named("tool/1", default=True), named("tool/2", default=True)),
        (named("b/linux-64-cpu"), {}),
    ],
)
def test_a_clash_is_refused_before_anything_is_built(site, first, second):
    site.stack("a", module=first)
    site.stack("b", module=second)
    for attempt in (site.sync, lambda: site.api.create(["a", "b"], publish=False)):
        with pytest.raises(BadInput, match="a/linux-64-cpu and b/linux-64-cpu"):
            attempt()
    assert not site.root.exists()


def test_a_name_that_is_taken_stays_with_its_owner(site):
    site.stack("a", module=named("tool/1"))
    site.sync()
    (site.root / "modules/linux-64/lmod/tool/2.lua").write_text("-- The site's own")
    before = snapshot(site.root)
    for name, owner in (("tool/1", "published a/"), ("tool/2", "a file in")):
        site.stack("b", module=named(name))
        for publish in (True, False):
            with pytest.raises(BadInput, match=owner):
                site.api.create("b", publish=publish)
    assert snapshot(site.root) == before


@each_system
def test_names_may_change_hands_or_become_directories_in_one_sync(site, system):
    for names in (("x/1", "y"), ("y", "x/1"), ("y/1", "x")):
        for recipe, name in zip("ab", names, strict=True):
            site.stack(recipe, module=named(name, default=True))
        site.sync()
        assert [site.load(system, name)[0] for name in names] == list(map(site.box.current, "ab"))
        assert set(site.sync(check=True).values()) == {"keep"}


def test_the_name_follows_the_python_that_the_solver_chose(site):
    for version, python in (("1", "3.10"), ("2", "3.11")):
        site.box.channel.add_python(f"{python}.0")
        site.box.channel.add("a", version, depends=[f"python {python}.*"])
        site.stack("a", version, module=named("tool/1"))
        site.sync(verify=False)
        assert site.load("lmod", "tool/1")[0] == site.box.current("a", f"*py{python}*")
    site.sync(prune=True, verify=False)
    assert site.load("lmod", "tool/1")[0] == site.box.current("a")


@pytest.mark.parametrize(
    "module",
    [
        *map(named, ["../up", "/a", "a//1", "a/.1", "a b", "", "a/{arch}", "a/default", "a/1.lua"]),
        {"family": "a-b"},
    ],
)
def test_a_name_that_no_module_system_could_load_is_refused_at_its_line(site, module):
    site.recipe("a", module=module)
    with pytest.raises(BadInput) as refusal:
        site.api.lock("a")
    assert refusal.value.place.line == 6


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_stack_replaces_one_whose_module_is_gone(site, system):
    for name in "ab":
        site.stack(name, module=named(f"{name}/1"), activation={"env": {f"ONLY_{name}": "1"}})
    site.sync()
    retire = shlex.join(site.box.command("retire", "a", "-C", site.box.workspace, "-q"))
    session = site.session(system).look().module("load a").do(retire)
    outcome = session.module("load b").look().module("unload b").look().run(quiet=False)
    before, during, after = outcome.looks
    assert {name for name in during if name.startswith("ONLY_")} == {"ONLY_b"}
    assert during["PATH"] == f"{site.box.current('b')}/bin:{before['PATH']}"
    assert after == before


@pytest.mark.parametrize("system", SYSTEMS)
def test_of_several_stacks_in_one_command_the_last_stays(site, system):
    for name in "abc":
        site.stack(name, module=named(f"{name}/1"))
    site.sync()
    assert site.load(system, "a b c")[0] == site.box.current("c")
