from pathlib import Path

import pytest

from envbuild import BadInput, CheckFailed
from tests.publish.site import SYSTEMS

STAGED = "modules-staged/linux-64"


@pytest.fixture
def staged(site):
    """Version 1 is published, and version 2 is staged under a new name."""
    site.stack("a", module={"name": "tool/1"})
    site.sync()
    site.stack("a", "2", module={"name": "tool/2"})
    return Path(site.api.create("a", publish=False).prefix)


@pytest.mark.parametrize("system", SYSTEMS)
def test_testers_load_what_is_staged_until_it_is_published(site, staged, system):
    assert site.load(system, "tool/2", STAGED)[0] == staged
    assert site.load(system, "tool")[0] == site.box.current("a") != staged
    sealed = (staged / ".envbuild/seal.json").stat().st_mtime_ns
    (promoted,) = site.api.publish(all=True)
    assert (promoted.prefix, promoted.module) == (str(staged), "tool/2")
    assert (staged / ".envbuild/seal.json").stat().st_mtime_ns == sealed
    assert site.load(system, "tool/2")[0] == staged
    assert site.load(system, "tool/1")[0] is site.load(system, "tool/2", STAGED)[0] is None
    assert site.sync(check=True) == {"a": "keep"}


def test_gc_spares_what_is_staged_and_sync_publishes_it(site, staged):
    assert site.api.gc(keep=0).generations == []
    assert site.api.verify(staged.with_name("staged")).prefix == str(staged)
    assert site.sync(publish=False, check=True) == {"a": "keep"}
    assert site.sync() == {"a": "publish"}
    assert not staged.with_name("staged").is_symlink()


def test_a_later_publication_drops_what_was_staged(site, staged):
    site.stack("a", "3")
    site.sync()
    with pytest.raises(BadInput, match="nothing staged"):
        site.api.publish("a")
    assert site.api.publish(all=True) == []


def test_a_staged_generation_that_was_changed_is_not_published(site, staged):
    site.stack("b")
    site.sync(publish=False)
    (staged / "share/a/version").unlink()
    with pytest.raises(CheckFailed, match="has changed"):
        site.api.publish("b", "tool/2")
    assert [each.recipe for each in site.api.published()] == ["a"]
    assert site.version("a") == "1"


def test_publish_runs_the_checks_that_staging_skipped(site):
    site.stack("a", checks={"commands": ["false"]})
    site.api.create("a", publish=False, verify=False)
    with pytest.raises(CheckFailed):
        site.api.publish("a")
    assert site.api.published() == []


def test_the_commands_tell_how_to_go_on(site):
    site.stack("a")
    said = site.box.run("create", "a", "--no-publish").stdout
    assert f"module use {site.root}/{STAGED}/lmod; module load a/linux-64-cpu" in said
    assert "a/linux-64-cpu" in site.box.run("publish", code=2).stderr
    assert "Published" in site.box.run(*said.splitlines()[-1].split("envbuild ")[1].split()).stdout
    assert "Holding" in site.box.run("hold", "a").stdout
    assert "the next `envbuild sync`" in site.box.run("retire", "a").stderr


def test_retire_leaves_running_jobs_their_files_until_gc(site, staged):
    running = site.box.current("a")
    assert site.api.retire("tool/1").prefix == str(running)
    assert (running / "share/a/version").read_text() == "1"
    assert not [path for path in site.root.glob("module*/**/*") if path.is_symlink()]
    assert site.api.published() == []
    assert site.api.gc().generations == []
    assert set(site.api.gc(keep=3).generations) == {str(running), str(staged)}
    assert not (site.root / "a").exists()
    assert site.sync() == {"a": "keep"}
    assert site.api.create("a").status == "created"


def test_staging_the_current_lock_says_that_it_drops_what_was_staged(site):
    site.stack("a", "1")
    site.api.create("a")
    current = site.box.current("a")
    site.stack("a", "2")
    staged = site.api.create("a", publish=False).prefix
    said = site.box.run("create", current, "--no-publish").stderr
    assert f"{staged} is no longer staged" in said
    assert not (current.parent / "staged").is_symlink()


def test_an_idle_sync_looks_only_at_the_generations_of_its_locks(site, monkeypatch):
    for version, publish in (("1", True), ("2", False)):
        for name in "ab":
            site.stack(name, version)
        site.sync(verify=False, publish=publish)
    site.stack("b", "1")
    looked_at = []

    def in_this_process(test, paths, copies):
        looked_at.extend(paths)
        return set(filter(test, paths))

    monkeypatch.setattr("envbuild.util.processes.filter_in_parallel", in_this_process)
    site.sync(verify=False, publish=False)
    assert [next(path.glob("share/*/version")).read_text() for path in looked_at] == ["2", "1"]
