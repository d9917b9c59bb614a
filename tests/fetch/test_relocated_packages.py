"""An index whose `base_url` puts its packages in another directory (CEP 15)."""

import json
import shutil

import pytest

from tests.support.shards import write_shards


def relocate(box, base_url, is_sharded):
    for subdir in ("linux-64", "noarch"):
        index = box.channel.path / subdir / "repodata.json"
        moved = {"info": {"subdir": subdir, "base_url": base_url}, "repodata_version": 2}
        index.write_text(json.dumps(json.loads(index.read_text()) | moved))
    (box.served / "pool").mkdir(exist_ok=True)
    for archive in box.channel.path.glob("*/*.tar.bz2"):
        archive.rename(box.served / "pool" / archive.name)
    if is_sharded:
        write_shards(box.channel, base_url=base_url)


def urls(box):
    return {name: entry["url"] for name, entry in box.locked().items()}


@pytest.mark.parametrize(
    ("base_url", "is_sharded"), [("../../pool/", False), ("/pool", True), ("{}/pool/", False)]
)
def test_it_relocks_and_mirrors_as_any_channel(sandbox, workspace, base_url, is_sharded):
    base_url = base_url.format(sandbox.server.url)
    sandbox.channel.add("alpha", "1.0", ["beta"])
    sandbox.channel.add("beta", subdir="noarch", noarch="generic")
    relocate(sandbox, base_url, is_sharded)
    sandbox.recipe(dependencies=["alpha"])
    workspace().lock("demo")
    sandbox.channel.add("alpha", "2.0")
    sandbox.channel.add("gamma")
    relocate(sandbox, base_url, is_sharded)
    sandbox.recipe(dependencies=["alpha", "gamma"])
    workspace().lock("demo")
    expected = {
        n: f"{sandbox.server.url}/pool/{n}-1.0-0.tar.bz2" for n in ("alpha", "beta", "gamma")
    }
    assert urls(sandbox) == expected

    sandbox.run("mirror", "demo", "-o", sandbox.path / "mirror")
    sandbox.server.stop()
    shutil.rmtree(sandbox.workspace / "locks")
    shutil.rmtree(sandbox.cache)
    away = workspace(channels=sandbox.path / "mirror/channels.yaml", offline=True)
    away.lock("demo")
    assert urls(sandbox) == expected
    away.create("demo")
    assert (sandbox.current() / "share/beta/version").exists()
