"""`mirror --prune`, and what a mirror's index keeps of its channel's."""

import errno
import json
import shutil
from pathlib import Path

import pytest

import envbuild
from tests.mirror.test_mirror import cut_off, mirror, records
from tests.support.channel import Channel
from tests.support.stacks import publish_stack


def listing(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*")}


def in_process(sandbox):
    options = {"channels": sandbox.channels_file, "cache": sandbox.cache}
    return envbuild.Workspace(sandbox.workspace, **options)


@pytest.fixture
def grown(sandbox):
    """A mirror of `old`, which has a channel and a wheel of its own, and a lock of `demo`."""
    publish_stack(sandbox)
    Channel(sandbox.served / "nvidia").add("gamma")
    sandbox.index.add("retired")
    keys = {"dependencies": ["gamma", "beta"], "pip": ["retired"], "python": "3.11"}
    sandbox.recipe("old", channels=["main", "nvidia"], **keys)
    sandbox.run("lock", "demo", "old")
    assert mirror(sandbox, "old")["removed"] == 0
    return sandbox


def test_a_pruned_mirror_is_a_new_one_with_the_admins_own_files(grown):
    (grown.path / "mirror/main/README").write_text("ours")
    result = mirror(grown, "demo", "--prune")
    assert (result["added"], result["kept"], result["removed"]) == (3, 3, 2)
    grown.run("mirror", "demo", "-o", grown.path / "fresh")
    assert listing(grown.path / "mirror") == listing(grown.path / "fresh") | {"main/README"}
    for name in ("channels.yaml", "pypi/simple/index.html", ".envbuild-mirror/ledger.json"):
        assert (grown.path / "mirror" / name).read_text() == (
            grown.path / "fresh" / name
        ).read_text()
    grown.run("create", "demo", *cut_off(grown))


def test_a_prune_that_cannot_fetch_removes_nothing(grown):
    before = listing(grown.path / "mirror")
    (grown.served / "main/linux-64/alpha-1.0-0.conda").unlink()
    shutil.rmtree(grown.cache)
    mirror(grown, "demo", "--prune", code=4)
    assert listing(grown.path / "mirror") == before


def test_the_next_run_ends_a_prune_that_was_cut_short(grown, monkeypatch):
    archive, unlink = grown.path / "mirror/nvidia/linux-64/gamma-1.0-0.tar.bz2", Path.unlink

    def refuse(path, **options):
        if path == archive:
            raise PermissionError(errno.EACCES, "Permission denied")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", refuse)
    with pytest.raises(envbuild.InstallFailed):
        in_process(grown).mirror("demo", output=grown.path / "mirror", prune=True)
    assert not archive.with_name("repodata.json").exists()
    monkeypatch.undo()
    mirror(grown)
    assert not (grown.path / "mirror/nvidia").exists()


def test_a_prune_makes_room_for_a_file_that_its_channel_replaced(sandbox):
    sandbox.recipe(dependencies=["alpha"])
    for text, options in (("first", []), ("second", ["--prune"])):
        archive = sandbox.channel.add("alpha", files={"file": text})
        sandbox.run("lock", "demo", "--update")
        assert mirror(sandbox, "demo", *options)["added"] == 1
    assert (
        sandbox.path / "mirror/main/linux-64" / archive.name
    ).read_bytes() == archive.read_bytes()


def test_a_build_that_only_the_index_demotes_stays_demoted(sandbox):
    sandbox.channel.add("alpha", build="plain")
    demoted = sandbox.channel.add("alpha", build="debug", build_number=5).name
    sandbox.channel.records["linux-64"][demoted]["track_features"] = "debug"
    sandbox.channel.publish("linux-64")
    sandbox.recipe(dependencies=["alpha"])
    sandbox.recipe("debug", dependencies=["alpha=*=debug"])
    sandbox.run("lock", "demo", "debug")
    before = sandbox.locked()["alpha"]["url"]
    mirror(sandbox, "demo", "debug")
    assert records(sandbox)[demoted]["track_features"] == "debug"
    sandbox.run("lock", "demo", "--update", *cut_off(sandbox))
    assert sandbox.locked()["alpha"]["url"] == before
    assert "plain" in before


@pytest.mark.parametrize("base_url", ["../pool/", "../../elsewhere/files/"])
def test_a_channel_that_keeps_its_files_elsewhere_is_mirrored_as_any_other(sandbox, base_url):
    archive = sandbox.channel.add("alpha")
    (pool := (archive.parent / base_url).resolve()).mkdir(parents=True)
    archive.rename(pool / archive.name)
    index = json.loads(archive.with_name("repodata.json").read_text())
    index["info"]["base_url"] = base_url
    archive.with_name("repodata.json").write_text(json.dumps(index | {"repodata_version": 2}))
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    mirror(sandbox)
    assert records(sandbox)[archive.name]["subdir"] == "linux-64"
    offline = cut_off(sandbox)
    sandbox.run("create", "demo", *offline)
    shutil.rmtree(sandbox.workspace / "locks")
    sandbox.run("lock", "demo", *offline)
    assert sandbox.versions() == {"alpha": "1.0"}
