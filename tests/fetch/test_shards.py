import json
import re
import shutil
import signal
import subprocess
import sys
from functools import partial

import msgpack
import pytest
import zstandard

from envbuild.errors import DownloadFailed
from envbuild.fetch.shards import ShardedIndex
from tests.support.shards import write_shards
from tests.support.waiting import eventually


@pytest.fixture
def box(sandbox):
    sandbox.channel.add("alpha", "1.0", ["beta"])
    sandbox.channel.add("alpha", "2.0", ["beta >=2"], extension=".conda", timestamp=1600000000000)
    sandbox.channel.add("beta", "2.0", subdir="noarch", noarch="generic")
    sandbox.channel.add("unrelated")
    sandbox.recipe(dependencies=["alpha"])
    return sandbox


def paths(box):
    return [request.path for request in box.server.requests]


def lock_again(box, workspace, **options):
    shutil.rmtree(box.workspace / "locks", ignore_errors=True)
    box.server.requests.clear()
    workspace(**options).lock("demo")
    return {file.name: file.read_bytes() for file in box.lock_directory().iterdir()}


def drop_whole_indexes(box):
    for index in box.channel.path.glob("*/repodata.json"):
        index.unlink()


@pytest.mark.parametrize("place", ["./shards/", "../all", ""])
def test_the_lock_is_the_same_and_only_its_shards_are_read(box, workspace, place):
    box.channel.add("beta", "3.0", subdir="noarch")
    noarch = box.channel.path / "noarch/repodata.json"
    noarch.write_text(
        json.dumps(json.loads(noarch.read_text()) | {"removed": ["beta-3.0-0.tar.bz2"]})
    )
    whole = lock_again(box, workspace)
    shards = write_shards(box.channel, shards_base_url=place)
    assert lock_again(box, workspace, cache=box.path / "other") == whole
    assert box.versions() == {"alpha": "2.0", "beta": "2.0"}
    read = {path.rpartition("/")[2] for path in paths(box)}
    assert read == {"repodata_shards.msgpack.zst", shards["alpha"].name, shards["beta"].name}


def test_a_warm_lock_revalidates_and_sees_a_change_at_once(box, workspace):
    write_shards(box.channel)
    lock_again(box, workspace)
    lock_again(box, workspace)
    assert [request.status for request in box.server.requests] == [304, 304]
    box.channel.add("alpha", "3.0", ["beta"])
    write_shards(box.channel)
    lock_again(box, workspace)
    assert box.versions()["alpha"] == "3.0"
    assert len(list(box.cache.glob("indexes/*/shards/*"))) == 2


def test_a_channel_may_gain_and_lose_its_shards(box, workspace):
    lock_again(box, workspace)
    write_shards(box.channel)
    drop_whole_indexes(box)
    lock_again(box, workspace)
    for index in box.channel.path.glob("*/repodata_shards.msgpack.zst"):
        index.unlink()
    box.channel.add("alpha", "3.0")
    lock_again(box, workspace)
    assert box.versions() == {"alpha": "3.0"}


@pytest.mark.parametrize("fault", [503, (429, "1"), "cut", "truncate"])
def test_a_passing_fault_in_a_shard_is_retried(box, workspace, pauses, fault):
    box.server.faults[write_shards(box.channel)["beta"].name] = [fault]
    drop_whole_indexes(box)
    lock_again(box, workspace)
    assert pauses
    assert box.versions() == {"alpha": "2.0", "beta": "2.0"}


@pytest.mark.parametrize("damage", ["other records", "missing", "endless"])
def test_a_bad_shard_is_never_used(box, workspace, pauses, damage):
    shard = write_shards(box.channel)["alpha"]
    box.server.faults[shard.name] = ["endless"] * 9 if damage == "endless" else []
    shard.write_bytes(zstandard.compress(msgpack.packb({"packages": {}})))
    if damage == "missing":
        shard.unlink()
    lock_again(box, workspace)
    assert box.versions() == {"alpha": "2.0", "beta": "2.0"}
    drop_whole_indexes(box)
    reason = {"other records": "hash mismatch", "missing": "404", "endless": "limit of 32 MiB"}
    with pytest.raises(DownloadFailed, match=f"shard of alpha.*{reason[damage]}"):
        lock_again(box, workspace)


@pytest.mark.parametrize(
    "content", [b"<html>", zstandard.compress(b"\x93\x01"), b"\x28\xb5\x2f\xfd"]
)
def test_a_bad_shard_index_gives_way_to_the_whole_one(box, workspace, pauses, content):
    (box.channel.path / "linux-64/repodata_shards.msgpack.zst").write_bytes(content)
    lock_again(box, workspace)
    assert box.versions()["alpha"] == "2.0"


def test_offline_uses_cached_shards_and_names_one_that_is_not(box, workspace):
    write_shards(box.channel)
    online = lock_again(box, workspace)
    assert lock_again(box, workspace, offline=True) == online
    box.recipe(dependencies=["unrelated"])
    with pytest.raises(DownloadFailed, match=r"shard of unrelated.*not cached") as caught:
        lock_again(box, workspace, offline=True)
    assert "--offline" in caught.value.hint
    assert not paths(box)


def test_a_damaged_cached_shard_is_fetched_again(box, workspace):
    write_shards(box.channel)
    first = lock_again(box, workspace)
    for file in box.cache.glob("indexes/*/shards/*"):
        file.write_bytes(file.read_bytes().replace(b"2.0", b"9.0"))
    assert lock_again(box, workspace) == first


def test_shards_get_the_credentials_and_nothing_keeps_them(box, workspace, monkeypatch):
    write_shards(box.channel, base_url=f"{box.server.url}/main/linux-64/")
    drop_whole_indexes(box)
    box.channel.add("beta", "2.0", subdir="noarch")
    (box.channel.path / "noarch/repodata_shards.msgpack.zst").unlink()
    box.server.credentials = "me:hunter2"
    monkeypatch.setenv("SECRET", "hunter2")
    url = box.server.url.replace("://", "://me:${SECRET}@") + "/main"
    box.set_channels(main={"url": url})
    lock_again(box, workspace)
    assert box.locked()["alpha"]["url"] == f"{url}/linux-64/alpha-2.0-0.conda"
    files = (path for root in (box.workspace, box.cache) for path in root.rglob("*"))
    assert not any(b"hunter2" in file.read_bytes() for file in files if file.is_file())


def test_a_directory_with_shards_alone_is_a_channel(box, workspace):
    write_shards(box.channel)
    drop_whole_indexes(box)
    box.set_channels(main={"url": str(box.channel.path)})
    lock_again(box, workspace, offline=True)
    assert box.versions() == {"alpha": "2.0", "beta": "2.0"}


def test_the_gateway_takes_cached_shards_from_where_they_are_linked(box, workspace):
    """py-rattler does not promise its cache's layout. If that moves, warm locks fetch again."""
    write_shards(box.channel)
    drop_whole_indexes(box)
    lock_again(box, workspace)
    lock_again(box, workspace)
    assert {path.rpartition("/")[2] for path in paths(box)} == {"repodata_shards.msgpack.zst"}


def test_a_small_shard_index_cannot_fill_the_memory(box):
    count = 32_000_000
    info = msgpack.packb({"subdir": "linux-64", "base_url": "", "shards_base_url": ""})
    shards = b"\xdd" + count.to_bytes(4, "big") + b"\xe0" * count
    document = b"\x83\xa7version\x01\xa4info" + info + b"\xa6shards" + shards
    index = box.channel.path / "linux-64/repodata_shards.msgpack.zst"
    index.write_bytes(zstandard.compress(document))
    drop_whole_indexes(box)
    program = (
        "import sys; from envbuild.cli.main import main; code = main(sys.argv[1:]);"
        "print(open('/proc/self/status').read()); sys.exit(code)"
    )
    command = [sys.executable, "-c", program, *box.arguments("lock", "demo")]
    done = subprocess.run(command, cwd=box.workspace, env=box.env, capture_output=True, text=True)
    assert done.returncode == 4 and "not a shard index" in done.stderr
    assert int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) < 500 << 10


def rewrite_shard_index(box, change):
    index = box.channel.path / "linux-64/repodata_shards.msgpack.zst"
    document = msgpack.unpackb(zstandard.decompress(index.read_bytes()))
    change(document)
    index.write_bytes(zstandard.compress(msgpack.packb(document)))


@pytest.mark.parametrize("info", [None, {}, {"base_url": None, "created_at": "2026-01-01T10:00"}])
def test_a_shard_index_may_say_little_of_itself(box, workspace, info):
    write_shards(box.channel)
    drop_whole_indexes(box)
    rewrite_shard_index(box, lambda d: d.pop("info") if info is None else d.update(info=info))
    lock_again(box, workspace)
    assert box.versions() == {"alpha": "2.0", "beta": "2.0"}


def test_a_malformed_name_among_the_shards_does_not_spoil_a_suggestion(box):
    write_shards(box.channel)
    rewrite_shard_index(box, lambda document: document["shards"].update({"c++": bytes(32)}))
    box.recipe(dependencies=["alpah"])
    assert "did you mean 'alpha'" in box.run("lock", "demo", code=3).stderr


def test_a_malformed_record_in_a_shard_gives_way_to_the_whole_index(box):
    box.channel.add("alpha", "0.1", build_number="x")
    write_shards(box.channel)
    assert "the whole index is read instead" in box.run("lock", "demo").stderr
    assert box.versions() == {"alpha": "2.0", "beta": "2.0"}


def test_a_hangup_leaves_no_temporary_files(box):
    shard, scratch = write_shards(box.channel)["alpha"], box.path / "scratch"
    scratch.mkdir()
    box.server.faults[shard.name] = ["stall"]
    env = box.env | {"TMPDIR": str(scratch)}
    default = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    command = box.command("lock", "demo")
    with subprocess.Popen(command, cwd=box.workspace, env=env, preexec_fn=default) as process:
        eventually(lambda: not box.server.faults[shard.name], "the request for a shard")
        assert list(scratch.iterdir())
        process.send_signal(signal.SIGHUP)
    assert not list(scratch.iterdir())


def test_a_search_by_pattern_asks_for_its_shards_together(box, workspace, monkeypatch):
    for number in range(5):
        box.channel.add(f"alpha{number}")
    write_shards(box.channel)
    asked, read = [], ShardedIndex.read
    monkeypatch.setattr(ShardedIndex, "read", lambda *both: asked.append(both[1]) or read(*both))
    assert len(workspace().search("alpha*", recipe="demo")) == 7
    assert [len(names) for names in asked if names] == [6, 6]  # linux-64 and noarch


@pytest.mark.parametrize("form", [bytes, bytes.hex, list])
def test_a_shard_is_found_whatever_the_form_of_its_hash_and_the_length_of_its_name(box, form):
    long_name = "a-name-of-more-than-thirty-one-letters"
    box.channel.add(long_name)
    box.recipe(dependencies=["alpha", long_name])
    write_shards(box.channel)
    drop_whole_indexes(box)
    rewrite_shard_index(
        box, lambda d: d.update(shards={n: form(h) for n, h in d["shards"].items()})
    )
    box.run("lock", "demo")
    assert box.versions() == {"alpha": "2.0", "beta": "2.0", long_name: "1.0"}
