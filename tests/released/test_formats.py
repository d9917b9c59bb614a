"""What the first release stored still opens, and needs no new solve or install."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import envbuild
from tests.released.restore import LOCKS, plain_files

TOOLS = "tools/linux-64-py3.11-cpu"
USE = "echo $GREETING $ALPHA_HOOK; alpha; train; python -c 'import built; built.main()'"


def contents(folder, names=None):
    return {f: f.read_bytes() for f in plain_files(folder) if names is None or f.name in names}


def assert_works(command, prefix, site):
    printed = subprocess.check_output(command, env=site.env, text=True)
    assert printed.split() == ["hello", "ran", str(prefix), "3.0", "4.0"]


def from_mirror(site):
    channels = site.workspace / "mirror/channels.yaml"
    return envbuild.Workspace(site.workspace, channels=channels, offline=True)


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_is_fresh_and_is_left_as_it_is(site, workspace, lock):
    recipe, variant = lock.split("/")
    directory = site.workspace / "locks" / lock
    before = contents(site.workspace / "locks", ("conda-lock.yml", "stack.json"))
    offline = envbuild.Workspace(site.workspace, offline=True)
    (checked,) = offline.lock(recipe, check=True, **LOCKS[lock])
    assert (checked.variant, checked.status) == (variant, "fresh")
    (locked,) = workspace.lock(recipe, **LOCKS[lock])
    assert (locked.path, list(locked.changes)) == (str(directory), [])
    assert contents(site.workspace / "locks", ("conda-lock.yml", "stack.json")) == before
    for name, version in site.versions(recipe, variant).items():
        assert workspace.why(directory, name)[0][-1] == f"{name} {version}"
    assert site.server.requests == []


def test_the_listing_has_every_recipe_lock_and_generation(workspace):
    recipes = {recipe.name: recipe for recipe in workspace.recipes()}
    assert [recipe.error for recipe in recipes.values() if recipe.error] == []
    locks = {f"{r.name}/{lock.variant}": lock.status for r in recipes.values() for lock in r.locks}
    assert locks == dict.fromkeys(LOCKS, "fresh")
    assert sorted(each.current for each in recipes["tools"].generations) == [False, True]


@pytest.mark.parametrize("lock", ["tools", None], ids=["by its recipe", "as the last lock"])
def test_a_generation_needs_no_rebuild(site, workspace, lock):
    current = site.current("tools")
    before = contents(current)
    created = workspace.create(lock)
    assert (created.status, created.prefix) == ("unchanged", str(current))
    assert contents(current) == before
    assert site.server.requests == []


def test_a_generation_needs_no_rebuild_after_a_plain_lock(workspace):
    workspace.lock("tools")
    assert workspace.create("tools").status == "unchanged"


def test_a_named_prefix_and_a_foreign_generation_need_no_rebuild(site, workspace):
    assert workspace.create("tools", prefix=site.workspace / "named").status == "unchanged"
    foreign = workspace.create("portable", target="cpu-nodes", foreign=True)
    assert (foreign.status, list(foreign.skipped)) == ("unchanged", ["compile .pyc files"])


def test_a_generation_passes_its_checks_until_it_is_damaged(site, workspace):
    results = workspace.verify("tools").results
    assert {"imports", "files"} <= {r.check for r in results if r.status == "passed"}
    (site.current("tools") / "share/beta/version").write_text("6.6")
    with pytest.raises(envbuild.CheckFailed):
        workspace.verify("tools", static=True)


def test_a_generation_activates_through_run_and_through_its_own_script(site, workspace):
    current = site.current("tools")
    assert_works(workspace.command("tools", ["sh", "-c", USE]), current, site)
    script = current.with_name("current") / "activate.sh"
    assert_works(["bash", "-c", f'. "$0"; {USE}', script], current, site)


def test_the_history_leads_rollback_and_gc(site, workspace):
    newer = site.current("tools")
    assert workspace.gc().generations == []
    older = Path(workspace.rollback("tools").prefix)
    assert (older / "share/beta/version").read_text() == "1.0"
    for modulefile in (f"lmod/{TOOLS}.lua", f"tcl/{TOOLS}"):
        assert str(older) in (site.workspace / "envs/modulefiles" / modulefile).read_text()
    created = workspace.create("tools")
    assert (created.status, created.prefix) == ("published", str(newer))
    assert workspace.gc(keep=1).generations == [str(older)]


def test_the_mirror_installs_a_lock_with_a_wheel_and_an_sdist(site):
    shutil.rmtree(site.workspace / "envs")
    workspace = from_mirror(site)
    created = workspace.create("tools")
    assert created.status == "created"
    assert_works(workspace.command("tools", ["sh", "-c", USE]), created.prefix, site)


def test_the_mirror_installs_a_portable_lock(site):
    shutil.rmtree(site.workspace / "envs")
    from_mirror(site).create("portable", target="cpu-nodes", foreign=True)
    assert (site.current("portable") / "bin/train").is_file()


def test_the_mirror_can_be_added_to(site, workspace):
    mirror = site.workspace / "mirror"
    site.channel.add("delta")
    site.recipe(dependencies=["delta"])
    workspace.lock("demo", arch="x86_64")
    mirrored = workspace.mirror("demo", "tools", output=mirror)
    assert (mirrored.added, mirrored.kept) == (1, 6)
    index = json.loads((mirror / "main/linux-ppc64le/repodata.json").read_text())
    assert "alpha-1.0-0.conda" in index["packages.conda"]
    shutil.rmtree(site.cache)
    site.recipe("both", dependencies=["alpha", "delta"], pip=["trainer"])
    from_mirror(site).lock("both", arch="x86_64")
    assert site.versions("both").keys() == {"alpha", "delta", "python", "trainer"}
