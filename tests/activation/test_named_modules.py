"""Modulefiles that name a generation, also one that the first release made."""

import subprocess
from dataclasses import replace

import pytest

from envbuild.activation.environment import activated
from envbuild.activation.modulefiles import render_named
from envbuild.activation.scripts import activation_files
from envbuild.activation.stored import STEPS_FILE, read_steps
from envbuild.errors import NewerFormat
from envbuild.model.names import ModuleSettings
from envbuild.prefix import Prefix
from envbuild.util.files import write_symlink
from tests.activation.prefixes import HOOK, make_prefix, write_files
from tests.activation.shells import SYSTEM_PATH, SYSTEMS, Session, visible
from tests.released.restore import restore

pytestmark = pytest.mark.thorough

MINE = {"CFLAGS": "-O2", "ALPHA_HOOK": "mine", "CONDA_PREFIX": "/my:own"}


@pytest.fixture
def released(sandbox):
    restore(sandbox)
    return next(
        script.parent.resolve()
        for script in sorted(sandbox.workspace.glob("envs/*/*/current/activate.sh"))
        if "ALPHA_HOOK" in script.read_text()
    )


@pytest.fixture(params=["new", "released"])
def generation(request, tmp_path):
    if request.param == "released":
        return request.getfixturevalue("released")
    return make_prefix(tmp_path / "env", {HOOK: "export ALPHA_HOOK=ran"}, end_of_life="stale")


def name(session, module, prefix, /, **words):
    stored, link = Prefix(prefix).stored_lock, session.folder / f"links/{module}"
    write_symlink(link, str(prefix))
    files = render_named(replace(stored.stack, **words), stored.variant, module, str(link))
    named = {f"lmod/{module}.lua": files["lmod"], f"tcl/{module}": files["tcl"]}
    write_files(session.modulefiles, named)
    return link


@pytest.mark.parametrize("kind", SYSTEMS)
def test_its_own_words_win_and_it_unloads_after_the_link_has_moved(kind, generation, tmp_path):
    session = Session(kind, tmp_path)
    words = {"description": 'New "words" [x] $y', "end_of_life": "use torch/3"}
    link = name(session, "torch/2.1", generation, **words)
    other = make_prefix(tmp_path / "other", name="other")
    session.look().module("load torch").look().do(f"ln -sfn {other} {link}")
    outcome = session.module("unload torch").look().run(quiet=False, **MINE)
    before, during, after = outcome.looks
    assert outcome.stderr == "envbuild: torch/2.1 is deprecated: use torch/3\n"
    assert (during["ENVBUILD_PREFIX"], during["ALPHA_HOOK"]) == (str(generation), "ran")
    assert after == before
    search = "spider torch/2.1" if kind == "lmod-bash" else "search words"
    for question in ("whatis torch", "help torch", search):
        said = Session(kind, tmp_path).module(question).run(quiet=False).stderr
        assert words["description"] in said


@pytest.mark.parametrize("kind", SYSTEMS)
def test_swapping_families_and_saved_collections(kind, generation, tmp_path):
    session = Session(kind, tmp_path)
    family = {"module": ModuleSettings(family="python"), "end_of_life": ""}
    name(session, "torch/2.1", generation, **family)
    name(session, "alias/1", generation, **family)
    name(session, "jax/1", make_prefix(tmp_path / "jax", name="jax"), **family)
    site = {
        "lmod/python/3.lua": 'family("python")\nprepend_path("PATH", "/sw/python")',
        "tcl/python/3": "#%Module\nfamily python\nprepend-path PATH /sw/python",
    }
    write_files(session.modulefiles, site)
    (tmp_path / "user").mkdir()
    session.look().module("load python").module("load torch").look().module("save work")
    session.module("swap torch jax").look().module("load alias").look().module("load torch").look()
    # Modules refuses the site's second member of a family, which is the site's file's own doing.
    session.module("load python" if kind == "lmod-bash" else "swap torch python").look()
    session.module("restore work").look().module("purge").look()
    outcome = session.run(quiet=False, **MINE)
    assert outcome.status == 0, outcome.stderr
    before, torch, jax, alias, again, python, restored, after = map(visible, outcome.looks)
    assert "/sw/python" not in torch["PATH"] and torch["ALPHA_HOOK"] == "ran"
    assert jax["PATH"] == f"{tmp_path}/jax/bin:{SYSTEM_PATH}"
    assert torch == alias == again == restored
    assert python == before | {"PATH": f"/sw/python:{SYSTEM_PATH}"}
    assert outcome.looks[-1] == before == after


@pytest.mark.parametrize("initialised", [False, True])
@pytest.mark.parametrize("old_way", ["source", "activate"])
@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_released_stack_is_replaced_too(kind, old_way, initialised, released, tmp_path):
    new = make_prefix(tmp_path / "new")
    session = Session(kind, tmp_path, initialised=initialised).look().source(new).look()
    session.source(new, "deactivate")
    getattr(session, old_way)(released).source(new).look().source(new, "deactivate")
    getattr(session, old_way)(released).activate(new).look().module("purge").look()
    before, alone, by_script, by_module, after = session.run(quiet=False, **MINE).looks
    assert visible(by_script) == visible(by_module) == visible(alone)
    assert after == before


def test_run_in_a_released_stack_replaces_a_module(released, tmp_path, monkeypatch):
    new = make_prefix(tmp_path / "new", env={"ONLY_NEW": "1"})
    (loaded,) = Session("lmod-bash", tmp_path).activate(new).look().run().looks
    monkeypatch.setenv("_ENVBUILD_MODULE", loaded["_ENVBUILD_MODULE"])
    done = subprocess.run(activated(released, ["env"]), env=loaded, capture_output=True, text=True)
    assert "ALPHA_HOOK=ran" in done.stdout
    assert "ONLY_NEW" not in done.stdout and str(new) not in done.stdout


def test_the_stored_steps_make_the_same_activation_elsewhere(generation, tmp_path):
    base, layer = Prefix(generation), tmp_path / "layer"
    write_files(layer, activation_files(read_steps(base), base.stored_lock, str(layer)))
    session = Session("bash", tmp_path).activate(generation).look().activate(layer).look()
    own, rebuilt = map(visible, session.run(quiet=False, **MINE).looks)
    assert rebuilt == own


def test_steps_from_a_newer_envbuild_are_refused(tmp_path):
    prefix = write_files(make_prefix(tmp_path / "env"), {STEPS_FILE: '{"format": 2}'})
    with pytest.raises(NewerFormat):
        read_steps(Prefix(prefix))
