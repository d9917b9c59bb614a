import json
import os
import time

import pytest
import zstandard

from envbuild.errors import DownloadFailed
from envbuild.fetch import name_table
from envbuild.fetch.cache import INDEX_IDLE_SECONDS, Cache
from envbuild.fetch.http import Failure
from envbuild.fetch.whole_index import cut_out


@pytest.fixture
def box(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    return sandbox


def edit_index(box, **members):
    file = box.channel.path / "linux-64/repodata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | members))


AWKWARD = {
    "signatures": {"a-1-0.tar.bz2": {"key": {"signature": "00"}}, "a-9-0.conda": {}},
    "packages": {
        "a-1-0.tar.bz2": {"license": 'x}, "a-5-0.conda": {'},
        "a-b-1-0.tar.bz2": {"license": "}"},
        "a-2-0.tar.bz2": {"extra_depends": {"io": ["b"]}, "license": "é" * 3000},
        "a-3-0.tar.bz2": {},
        "a-4-0.tar.bz2": None,
        "b-1-0.tar.bz2": {"depends": []},
    },
    "packages.conda": {f"a-{number}-0.conda": {"size": number} for number in range(450)},
    "v3": {"conda": {"a-7-0": {"flags": ["x"]}, "b-7-0": {}}, "tar.bz2": {}},
    "removed": ["a-3-0.tar.bz2", "b-0-0.conda"],
    "info": {"base_url": "x"},
}


@pytest.mark.parametrize("style", [{}, {"indent": 2, "ensure_ascii": False}, {"separators": ",:"}])
def test_a_scan_finds_what_a_parser_would(tmp_path, style):
    file = tmp_path / "repodata.json"
    file.write_text(json.dumps(AWKWARD, **style))
    table = name_table.scan_index(file)
    with file.open() as opened:
        of_name = cut_out(opened.fileno(), table.get("a"))

    def of_a(table):
        return {key: value for key, value in table.items() if key.rsplit("-", 2)[0] == "a"}

    assert table.names() == ["a", "a-b", "b"]
    assert table.info("base_url") == "x"
    assert json.loads(of_name) == {
        "packages": of_a(AWKWARD["packages"]),
        "packages.conda": AWKWARD["packages.conda"],
        "v3": {"conda": of_a(AWKWARD["v3"]["conda"])},
        "removed": ["a-3-0.tar.bz2"],
    }


def test_a_scan_notices_a_cut_anywhere(tmp_path):
    text = json.dumps(AWKWARD | {"packages.conda": {}}, ensure_ascii=False).replace("é", "")
    for end in range(1, len(text)):
        (tmp_path / "cut").write_text(text[:end])
        with pytest.raises(Failure, match="truncated"):
            name_table.scan_index(tmp_path / "cut")


@pytest.mark.parametrize("is_local", [False, True])
def test_an_index_is_scanned_once_for_each_version(box, workspace, monkeypatch, is_local):
    if is_local:
        box.set_channels(main={"url": str(box.channel.path)})
    box.channel.add("beta")
    scans, scanner = [], name_table._Scanner
    monkeypatch.setattr(name_table, "_Scanner", lambda data: scans.append(1) or scanner(data))
    workspace().lock("demo")
    box.recipe(dependencies=["beta"])
    workspace().lock("demo")
    assert len(scans) == 2
    box.channel.add("gamma")
    box.recipe(dependencies=["gamma"])
    workspace().lock("demo")
    assert len(scans) == 3
    assert len(list(box.cache.glob("indexes/*/*.names"))) == 2


@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("repodata.json", b""),
        ("repodata.json", b"\n"),
        ("repodata.json.zst", zstandard.compress(b"")),
    ],
)
def test_an_empty_index_has_no_packages(box, workspace, name, content, is_local):
    (box.channel.path / "noarch/repodata.json").unlink()
    (box.channel.path / "noarch" / name).write_bytes(content)
    if is_local:
        box.set_channels(main={"url": str(box.channel.path)})
    workspace().lock("demo")
    assert box.versions() == {"alpha": "1.0"}


def test_only_the_unreadable_record_of_a_v3_table_is_dropped(box, workspace):
    good = box.channel.records["linux-64"]["alpha-1.0-0.tar.bz2"]
    table = {
        "alpha-2.0-0": good | {"version": "2.0"},
        "alpha-3.0-0": good | {"version": "3.0", "depends": 7},
    }
    edit_index(box, v3={"tar.bz2": table})
    workspace().lock("demo")
    assert box.versions() == {"alpha": "2.0"}


@pytest.mark.parametrize("is_local", [False, True])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(box, workspace, is_local):
    index = box.channel.path / "linux-64/repodata.json"
    index.unlink()
    index.with_suffix(".json.zst").write_bytes(zstandard.compress(b" " * (16 << 20)) * 128)
    if is_local:
        box.set_channels(main={"url": str(box.channel.path)})
    with pytest.raises(DownloadFailed, match="limit of 1 GiB"):
        workspace().lock("demo")
    assert sum(file.stat().st_size for file in box.cache.rglob("*")) < 1 << 20


def test_an_index_is_idle_until_a_command_reads_it(box, workspace):
    workspace().lock("demo")
    folders = sorted(box.cache.glob("indexes/*"))
    for folder in folders:
        os.utime(folder, (0, time.time() - INDEX_IDLE_SECONDS - 60))
    assert Cache(box.cache).idle_indexes() == folders
    workspace(offline=True).lock("demo", update=True)
    assert Cache(box.cache).idle_indexes() == []
