"""`releases`, `search`, the grid of `matrix`, and the report of `make test-live`."""

import pytest

import envbuild
from tests.support import live
from tests.support.announced import ANNOUNCED, POWER, add_companions, add_contents, add_osu_release
from tests.support.channel import Channel

OLD = ANNOUNCED["1.2.2"]._replace(pythons=("3.7", "3.8"))
NEW = OLD._replace(arches=POWER, pythons=("3.12",), cudas=("12.4",), versions={"pytorch": "2.6.0"})


@pytest.fixture(autouse=True)
def sources(sandbox):
    add_companions(sandbox.served)
    add_osu_release(sandbox.served, "1.2.2", OLD)
    add_osu_release(sandbox.served, "1.13.0", NEW)
    mit = Channel(sandbox.served / "mit")
    add_contents(mit, OLD._replace(arches=POWER, pythons=("3.6",), cudas=("10.2",), opaque=True))
    add_contents(mit, NEW)


def names(found):
    return [(each.release, each.source, each.arch) for each in found]


@pytest.mark.parametrize("is_local", [False, True])
def test_releases_finds_those_that_no_table_has(sandbox, workspace, is_local):
    if is_local:
        sandbox.set_channels(osu={"url": f"{sandbox.served}/osu/{{release}}"})
    found = workspace.releases()
    assert names(found) == [
        ("1.2.2", "osu", "ppc64le"),
        ("1.2.2", "osu", "x86_64"),
        ("1.2.2", "mit", "ppc64le"),
        ("1.13.0", "osu", "ppc64le"),
        ("unknown", "mit", "ppc64le"),
    ]
    assert found[0].builds == [(p, c, OLD.frameworks(c)) for c in OLD.cudas for p in OLD.pythons]
    assert found[2].builds == [("3.6", "10.2", OLD.versions)]
    assert found[3].builds == found[4].builds == [("3.12", "12.4", NEW.versions)]


def test_releases_narrows_and_refuses(workspace):
    assert names(workspace.releases("1.2.2", arch="amd64")) == [("1.2.2", "osu", "x86_64")]
    with pytest.raises(envbuild.Unsatisfiable, match=r"no Open-CE 1\.3\.1"):
        workspace.releases("1.3.1")
    with pytest.raises(envbuild.BadInput):
        workspace.releases("../main")


def test_releases_tries_the_known_ones_where_there_is_no_list(sandbox, workspace, heard):
    (sandbox.served / "osu/index.html").unlink()
    assert names(workspace.releases(arch="x86_64")) == [("1.2.2", "osu", "x86_64")]
    assert "no list" in heard.notices[0]


def test_a_source_that_is_down_does_not_hide_the_others(sandbox):
    sandbox.server.faults["/mit/"] = [401] * 99
    done = sandbox.run("releases", "--arch", "ppc64le", code=4)
    row = "1.2.2 osu ppc64le 3.7, 3.8 10.2 2.4.2 1.7.1 0.21.0 -"
    assert row.split() in [line.split() for line in done.stdout.splitlines()]
    assert "channel mit" in done.stderr
    found = sandbox.json("search", "horovod", "--recipe", "opence-1.2.2", code=4)["packages"]
    assert {each["channel"] for each in found} == {"osu/1.2.2", "defaults"}
    cells = sandbox.json("matrix", "opence-1.2.2", "--arch", "ppc64le", code=4)["cells"]
    assert {(c["source"], c["status"]) for c in cells} == {
        ("osu", "solves"),
        ("mit", "unreachable"),
    }


def test_search_lists_builds_by_channel_and_architecture(sandbox, workspace):
    found = workspace.search("pytorch <2", recipe="opence-1.2.2")
    assert {(each.channel, each.arch, each.version) for each in found} == {
        ("osu/1.2.2", "ppc64le", "1.7.1"),
        ("osu/1.2.2", "x86_64", "1.7.1"),
        ("mit", "ppc64le", "1.7.1"),
    }
    found = workspace.search("osu/1.13.0::pytorch*", arch="ppc64le")
    assert [each.name for each in found] == ["pytorch", "pytorch-base"]
    sandbox.channel.add("alpha", subdir="noarch")
    found = workspace.search("alpha", channel="main", arch=["ppc64le", "x86_64"])
    assert [each.arch for each in found] == ["noarch"]
    assert "alpha" in sandbox.run("search", "alpha", "--in", "main").stdout


def test_search_says_why_it_found_nothing(workspace):
    with pytest.raises(envbuild.Unsatisfiable) as refusal:
        workspace.search("pytroch", channel="defaults")
    assert refusal.value.hint == "did you mean 'pytorch'?"
    for spec in ("", ">=1", "a >=>1"):
        with pytest.raises(envbuild.BadInput):
            workspace.search(spec)


def test_matrix_is_a_grid_with_each_reason_once(sandbox):
    lines = sandbox.run("matrix", "opence-1.2.2", "--arch", "ppc64le").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines if any(map(str.isalnum, line))] == [
        "linux-ppc64le from osu",
        "Python CUDA 10.2 CPU",
        "3.8 solves solves [1]",
        "3.7 solves solves [1]",
        "3.6 fails [2] fails [2]",
        "linux-ppc64le from mit",
        "Python CUDA 10.2 CPU",
        "3.8 fails [3] fails [3]",
        "3.7 fails [3] fails [3]",
        "3.6 solves fails [3]",
        "[1] without horovod",
        "[2] osu has no such build",
        "[3] mit has no such build",
    ]


def test_the_live_report_has_a_row_for_each_release(sandbox, capsys, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CACHE_DIR", str(sandbox.cache))
    arguments = ["--channels", str(sandbox.channels_file)]
    assert live.main(arguments) == 0
    printed = capsys.readouterr().out
    assert "| 1.13.0 | osu | ppc64le | py3.12-cuda12.4 | pytorch 2.6.0 |" in printed
    assert "| 1.2.2 | mit | ppc64le | py3.6-cuda10.2 |" in printed
    assert "6 of 6 passed" in printed
    add_osu_release(sandbox.served, "1.13.0", NEW._replace(cudas=("12.9",)))
    sandbox.server.faults["/mit/"] = [401] * 99
    assert live.main(arguments) == 1
    printed = capsys.readouterr().out
    assert "| 1.13.0 | osu | ppc64le | default | FAILED (exit 3)" in printed
    assert "FAILED (exit 4): cannot read the channel mit" in printed
    assert "4 of 6 passed" in printed
