"""What the second release stored still opens, and needs no new solve or install."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import envbuild
from tests.activation.shells import SYSTEMS, Session
from tests.image.builders import call, install_apptainer
from tests.released.test_formats import contents, from_mirror
from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough

LAYER = "project/env"
TARGETS = {
    "science": "nodes",
    "next": "nodes",
    "undone": "nodes",
    "retired": "nodes",
    "packed": "packed-nodes",
    "closed": "closed-nodes",
    "finished": "future-nodes",
    "unfinished": "future-nodes",
    "later-keys": "power8",
}


@pytest.fixture
def release(sandbox, monkeypatch):
    monkeypatch.chdir(sandbox.workspace)  # The target's `install.usage` starts here.
    return "second"


def generations(site):
    seals = site.workspace.glob("envs/*/*/*/.envbuild/seal.json")
    return {seal.parents[1].resolve() for seal in seals}


def core_in(generation):
    return Path(generation, "share/core/version").read_text().strip()


def printed(site, command):
    return subprocess.check_output(command, env=site.env, text=True).split()


def activated(site, folder, command):
    return printed(site, ["bash", "-ec", f'. "$0/activate.sh"; {command}', folder])


def loaded(site, system, tree, module):
    """The generation that a real module system loads."""
    session = Session(system, site.path)
    session.modulefiles = site.workspace / "envs" / tree
    session.module(f"load {module}")
    session.look()
    return Path(session.run().looks[0]["ENVBUILD_PREFIX"])


def test_each_lock_is_fresh_and_is_left_as_it_is(site, workspace):
    before = contents(site.workspace / "locks", ("conda-lock.yml",))
    later = contents(site.lock_directory("later-keys"), ("stack.json",))
    offline = envbuild.Workspace(site.workspace, offline=True)
    for recipe, target in TARGETS.items():
        (checked,) = offline.lock(recipe, target=target, check=True)
        assert checked.status == "fresh"
        (locked,) = workspace.lock(recipe, target=target)
        assert (locked.path, list(locked.changes)) == (str(site.lock_directory(recipe)), [])
    assert contents(site.workspace / "locks", ("conda-lock.yml",)) == before
    assert contents(site.lock_directory("later-keys"), ("stack.json",)) == later
    assert site.server.requests == []


def test_a_lock_with_later_keys_opens_whole(site, workspace):
    lock = site.lock_directory("later-keys")
    assert workspace.why(lock, "extra")[0][-2:] == ["bundle 1.0", "extra 1.0"]
    site.write("recipes/later-keys.yaml", 'opence: "1.2.2"\npython: "3.8"\n')
    with pytest.raises(envbuild.CheckFailed) as stale:
        workspace.lock("later-keys", target="power8", check=True)
    for key in ("exclude_newer", "uses", "build", "image"):
        assert key in str(stale.value.result)


def test_the_listings_have_every_lock_generation_and_user(site, workspace):
    recipes = [recipe for recipe in workspace.recipes() if recipe.name in TARGETS]
    assert [lock.status for each in recipes for lock in each.locks] == ["fresh"] * len(TARGETS)
    listed = [generation for each in recipes for generation in each.generations]
    assert {Path(each.path) for each in listed} == generations(site)
    assert [core_in(each.path) for each in listed if each.held] == ["4.0"]
    assert [core_in(each.path) for each in listed if each.staged] == ["8.0"]
    published = {each.recipe: each for each in workspace.published()}
    assert published.keys() == TARGETS.keys() - {"retired", "later-keys"}
    science = published["science"]
    assert (science.module, science.users) == ("science/1", 1)
    assert science.description == "Words that were changed after the install"


@pytest.mark.parametrize("recipe", ["science", "packed", "closed", "finished", "unfinished"])
def test_create_rebuilds_nothing(site, workspace, recipe):
    current = site.current(recipe)
    before = contents(current)
    target = TARGETS[recipe]
    created = workspace.create(recipe, target=target, foreign=target == "future-nodes")
    assert (created.status, created.prefix) == ("unchanged", str(current))
    assert contents(current) == before
    assert site.server.requests == []


def test_sync_rebuilds_nothing(site, workspace):
    before = generations(site)
    actions = {each.recipe: each.action for each in workspace.sync()}
    assert actions.keys() == TARGETS.keys()
    assert {actions[name] for name in ("science", "packed", "closed")} <= {"keep", "modules"}
    assert (actions["next"], actions["later-keys"]) == ("publish", "skip")
    assert generations(site) == before
    assert site.server.requests == []


def test_a_generation_passes_its_checks_and_activates(site, workspace):
    results = workspace.verify("science/1").results
    assert {"imports", "files"} <= {r.check for r in results if r.status == "passed"}
    use = "echo $GREETING; core; train"
    expected = ["hello", "6.0", "3.0"]
    assert printed(site, workspace.command("science", ["sh", "-c", use])) == expected
    assert activated(site, site.current("science"), use) == expected
    assert printed(site, workspace.command("closed/1", ["core"])) == ["6.0"]


def test_a_foreign_generation_is_finished_or_can_be(site, workspace):
    def skipped(recipe):
        results = workspace.verify(site.current(recipe), static=True).results
        return [r for r in results if r.status == "skipped" and "post-link" in r.message]

    assert not skipped("finished")
    assert skipped("unfinished")
    call(site, site.current("unfinished") / ".envbuild/finish.sh")
    assert (site.current("unfinished") / "post-link").read_text() == "ran\n"
    assert not skipped("unfinished")


def test_a_staged_generation_is_published_as_it_is(site, workspace):
    staged = (site.current("next").parent / "staged").resolve()
    (promoted,) = workspace.publish(all=True)
    assert (promoted.prefix, promoted.module) == (str(staged), "next/1")
    assert site.current("next") == staged
    assert core_in(workspace.rollback("next").prefix) == "6.0"
    assert site.server.requests == []


def test_a_squashfs_generation_runs_and_passes_its_checks(site, workspace):
    require("mksquashfs"), require("squashfuse")
    if not os.access("/dev/fuse", os.W_OK) or subprocess.run(["unshare", "-rm", "true"]).returncode:
        missing("FUSE and user namespaces")
    assert activated(site, site.current("packed"), "core") == ["6.0"]
    assert printed(site, workspace.command("packed/1", ["core"])) == ["6.0"]
    results = workspace.verify("packed/1").results
    assert "files" in {r.check for r in results if r.status == "passed"}


def test_gc_spares_what_a_hold_or_a_record_of_any_kind_names(site, workspace):
    def of_science(paths):
        return {core_in(path) for path in paths if "/science/" in path}

    collected = workspace.gc(keep=1, dry_run=True)
    assert of_science(collected.generations) == {"5.0"}
    spared = {core_in(each.path): each for each in collected.spared if "/science/" in each.path}
    for version, word in {"1.0": "load", "2.0": "job", "3.0": "layer", "4.0": "held"}.items():
        assert word in spared[version].reason
    workspace.hold(spared["4.0"].path, release=True)
    for record in site.workspace.glob("usage/*"):
        record.unlink()
    workspace.gc(keep=1)
    assert of_science(map(str, generations(site))) == {"6.0"}


def test_the_history_leads_rollback_and_the_log_goes_on(site, workspace):
    log = site.workspace / "envs/log.jsonl"
    earlier, before = log.read_text(), generations(site)
    assert core_in(site.current("undone")) == "7.0"
    assert core_in(workspace.rollback("undone").prefix) == "6.0"
    for recipe, version in (("undone", "8.0"), ("retired", "6.0")):
        created = workspace.create(recipe)
        assert (created.status, core_in(created.prefix)) == ("published", version)
    assert generations(site) == before
    assert log.read_text().startswith(earlier)
    events = map(json.loads, log.read_text().removeprefix(earlier).splitlines())
    assert [event["action"] for event in events] == ["rollback", "publish", "publish"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_module_trees_load_and_follow_a_change(site, workspace, system):
    assert loaded(site, system, "modules/nodes", "science") == site.current("science")
    assert core_in(loaded(site, system, "modules-staged/nodes", "next/1")) == "8.0"
    workspace.rollback("science")
    assert core_in(loaded(site, system, "modules/nodes", "science")) == "5.0"
    assert core_in(loaded(site, system, "modulefiles", "science")) == "5.0"


def test_a_layer_works_and_needs_no_rebuild(site, workspace):
    layer = site.workspace / LAYER
    before = contents(layer / "current")
    assert workspace.extend(layer, conda=["addon"], pip=["helper"]).status == "unchanged"
    assert contents(layer / "current") == before
    results = workspace.verify(layer, static=True).results  # Its Python is a script, and no venv.
    assert "files" in {r.check for r in results if r.status == "passed"}
    assert workspace.why(layer, "helper") == [["helper 2.0"]]
    assert activated(site, layer, "core; addon; echo $GREETING") == ["3.0", "addon", "hello"]
    assert site.server.requests == []


def test_a_layer_moves_to_the_current_generation(site):
    layer = site.workspace / LAYER
    moved = from_mirror(site).extend(layer, rebase=True, verify=False)
    assert moved.base == str(site.current("science"))
    assert activated(site, layer, "core; addon") == ["6.0", "addon"]
    assert (layer / "bin/help-me").exists()


def test_a_build_context_counts_as_unedited(site):
    imaged = from_mirror(site).image("science", format="apptainer", output="context", pyc=False)
    assert imaged.runtime_prefix == "/opt/envbuild/science"


def test_the_records_in_an_image_are_read(site):
    install_apptainer(site)
    text = (site.workspace / "context/apptainer.def").read_text()
    site.write("context/bare.def", re.sub("Bootstrap: .*\nFrom: .*", "Bootstrap: scratch", text))
    call(site, "sh", "-c", "cd context && apptainer build --notest ../science.sif bare.def")
    results = site.json("verify", "science.sif", "--static")["results"]
    assert "files" in {r["check"] for r in results if r["status"] == "passed"}
    sbom = site.run("export", "science.sif", "--format", "cyclonedx").stdout
    for recorded in ("pkg:pypi/shipped@0.5", "pkg:pypi/trainer@3.0", "almalinux"):
        assert recorded in sbom
    assert site.server.requests == []
