import base64
import os
import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import zstandard

from tests.support.server import Server

pytestmark = pytest.mark.thorough

ARCHIVE = "alpha-1.0-0.tar.bz2"
IMPATIENT = {"ENVBUILD_TIMEOUT": "2"}


@pytest.fixture
def box(sandbox):
    sandbox.channel.add("alpha", files={"data": os.urandom(200_000)})
    sandbox.recipe(dependencies=["alpha"])
    return sandbox


def test_an_unreachable_channel_names_the_ways_on(box):
    box.server.stop()
    said = box.run("lock", "demo", code=4).stderr
    assert all(word in said for word in (box.server.url, "mirror", "PROXY", "--offline"))


def test_a_silent_server_is_given_up_on(box):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        box.set_channels(main={"url": f"http://127.0.0.1:{silent.getsockname()[1]}/main"})
        assert "silent" in box.run("lock", "demo", code=4, env={"ENVBUILD_TIMEOUT": "0.3"}).stderr


def test_a_url_with_no_channel_is_named(box):
    box.recipe(channels=["defaults"], dependencies=["alpha"])
    assert f"{box.server.url}/defaults" in box.run("lock", "demo", code=4).stderr


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("fault", [503, "cut", "stall", "truncate"])
def test_a_passing_fault_in_an_index_is_retried(box, fault, packed):
    index = box.channel.path / "linux-64/repodata.json"
    if packed:
        index.with_suffix(".json.zst").write_bytes(zstandard.compress(index.read_bytes()))
        index.unlink()
    box.server.faults["linux-64/repodata"] = [fault]
    box.run("lock", "demo", env=IMPATIENT)
    assert box.versions() == {"alpha": "1.0"}


@pytest.mark.parametrize("cut_at", [-1, -30])
def test_a_truncated_index_leaves_the_lock_and_is_not_kept(box, cut_at):
    box.run("lock", "demo")
    index = box.channel.path / "linux-64/repodata.json"
    index.write_text(index.read_text()[:cut_at])
    assert "truncated" in box.run("lock", "demo", "--update", code=4).stderr
    box.run("lock", "demo", "--check")
    box.channel.add("alpha", "2.0")
    box.run("lock", "demo", "--update")
    assert box.versions() == {"alpha": "2.0"}


def test_indexes_are_revalidated_not_fetched_again(box):
    box.run("lock", "demo")
    box.server.requests.clear()
    box.run("lock", "demo", "--update")
    assert [request.status for request in box.server.requests] == [304, 304]


@pytest.mark.parametrize("faults", [[503, 503], ["cut"] * 8, ["stall"], ["truncate"]])
def test_downloads_are_retried_and_resumed(box, faults):
    box.server.faults[ARCHIVE] = list(faults)
    box.run("create", "demo", env=IMPATIENT)
    ranges = [request.range for request in box.server.requests if request.range]
    assert len(ranges) == (len(faults) if faults[0] in ("cut", "stall") else 0)


@pytest.mark.parametrize("fault", [503, 404, "other bytes"])
def test_a_lasting_fault_leaves_the_published_environment(box, fault):
    box.run("create", "demo")
    good = box.current()
    archive = box.channel.add("alpha", "2.0")
    box.run("lock", "demo", "--update")
    whole = archive.read_bytes()
    if fault == "other bytes":
        archive.write_bytes(whole[::-1])
    else:
        box.server.faults[archive.name] = [fault] * 99
    assert archive.name in box.run("create", code=4).stderr
    assert box.current() == good
    box.run("verify", "demo")
    box.server.faults.clear()
    archive.write_bytes(whole)
    assert box.json("create")["status"] == "created"


def test_a_damaged_cache_is_refetched_and_offline_is_named(box):
    box.run("create", "demo")
    shutil.rmtree(box.workspace / "envs")
    for file in (path for path in box.cache.rglob("*") if path.is_file()):
        if file.name != "note.json":
            os.truncate(file, file.stat().st_size // 2)
    assert str(box.cache / "archives") in box.run("create", "--offline", code=4).stderr
    assert (
        str(box.cache / "indexes")
        in box.run("lock", "demo", "--update", "--offline", code=4).stderr
    )
    box.run("lock", "demo", "--update")
    box.run("create")
    assert (box.current() / "data").stat().st_size == 200_000


@pytest.mark.parametrize("secret", ["${SECRET}", "hun@ter2"])
def test_secrets_and_mirrors_are_written_nowhere(box, secret):
    mirror = Server(box.served)
    box.server.credentials = mirror.credentials = "me:hun@ter2"
    url, mirror_url = (
        server.url.replace("://", f"://me:{secret}@") for server in (box.server, mirror)
    )
    box.set_channels(main={"url": f"{url}/main", "mirrors": [f"{mirror_url}/main"]})
    env = {"SECRET": "hun@ter2"}
    said = box.run("lock", "demo", "-v", env=env).stderr
    assert not box.server.requests
    mirror.stop()
    said += box.run("create", "-v", env=env).stderr
    box.server.credentials = "me:changed"
    said += box.run("lock", "demo", "--update", "-v", env=env, code=4).stderr
    assert "ter2" not in said
    assert box.server.url.partition("://")[2] in box.locked()["alpha"]["url"]
    unwanted = (
        b"ter2",
        base64.b64encode(b"me:hun@ter2"),
        mirror.url.partition("://")[2].encode(),
    )
    for file in (
        path for root in (box.workspace, box.cache) for path in root.rglob("*") if path.is_file()
    ):
        assert not any(text in file.read_bytes() for text in unwanted), file


def test_an_unset_secret_is_named(box):
    box.set_channels(main={"url": box.server.url + "/${TOKEN}/main"})
    assert "TOKEN" in box.run("lock", "demo", code=2).stderr


def test_a_portable_lock_serves_another_site_and_stays_portable(box):
    box.run("lock", "demo", "--portable")
    box.run("lock", "demo", "--update")
    assert box.locked()["alpha"]["url"] == "${ENVBUILD_CHANNEL_MAIN}/linux-64/" + ARCHIVE
    assert not any("127.0.0.1" in path.read_text() for path in box.lock_directory().iterdir())
    box.server.stop()
    box.set_channels(main={"url": "served/main"})
    box.run("create", "demo", "--offline")
    assert (box.current() / "data").exists()


def test_a_server_with_dates_alone_is_revalidated_even_backwards(box):
    handler = partial(SimpleHTTPRequestHandler, directory=box.served)
    index = box.channel.path / "linux-64/repodata.json"
    index.with_suffix(".json.zst").write_text("<html>Not found, says the portal</html>")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        box.set_channels(main={"url": f"http://127.0.0.1:{server.server_port}/main"})
        for version, changed in (("2.0", 2_000_000), ("3.0", 1_000_000)):
            box.channel.add("alpha", version)
            os.utime(index, (changed, changed))
            box.run("lock", "demo", "--update")
            assert box.versions() == {"alpha": version}
        server.shutdown()
