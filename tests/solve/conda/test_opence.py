import json

import pytest

from tests.support.channel import Channel
from tests.support.opence import RELEASES, add_release, build_channels

POWER = ("--arch", "ppc64le")
NAME = "opence-1.2.2"


@pytest.fixture
def channels(sandbox):
    return build_channels(sandbox.served)


def source(sandbox, name=NAME, variant="*"):
    return json.loads((sandbox.lock_directory(name, variant) / "stack.json").read_text())["source"]


def test_the_headline_locks_and_installs_for_power(sandbox, channels):
    said = sandbox.run("lock", NAME, *POWER).stderr
    assert "comes from osu" in said
    assert "oneAPI is left out" in said
    directory = sandbox.lock_directory(NAME)
    assert directory.name == "linux-ppc64le-py3.8-cuda10.2"
    assert {"activate.sh", "deactivate.sh"} <= {path.name for path in directory.iterdir()}
    expected = RELEASES["1.2.2"] | {"python": "3.8.11", "cudatoolkit": "10.2.89"}
    assert sandbox.versions(NAME).items() >= expected.items()
    locked = sandbox.locked(NAME)
    assert "openmpi" in locked["horovod"]["dependencies"]
    assert locked["horovod"]["dependencies"]["python"] == "3.8.*,>=3.8,<3.9.0a0"
    assert "libaio" not in locked
    assert "--foreign" in sandbox.run("create", code=3).stderr
    assert "compile .pyc files" in sandbox.json("create", "--foreign")["skipped"]
    assert (sandbox.current(NAME) / "lib/python3.8/site-packages/torch.py").exists()


def test_on_x86_the_frameworks_are_imported_before_publication(sandbox, channels):
    results = sandbox.json("create", NAME)["results"]
    imported = {r["path"] for r in results if (r["check"], r["status"]) == ("imports", "passed")}
    assert imported >= {"tensorflow", "torch", "horovod"}


def test_a_cpu_variant_has_no_cuda_and_no_horovod(sandbox, channels):
    assert "horovod is left out" in sandbox.run("lock", NAME, *POWER, "--cuda", "none").stderr
    versions = sandbox.versions(NAME)
    assert {"tensorflow-cpu", "pytorch-cpu"} <= versions.keys()
    assert not {"cudatoolkit", "horovod", "pytorch"} & versions.keys()


def test_mit_supplies_what_osu_lacks_and_keeps_supplying_it(sandbox, channels):
    said = sandbox.run("lock", NAME, *POWER, "--python", "3.6").stderr
    assert "osu cannot supply" in said
    assert "comes from mit" in said
    assert sandbox.versions(NAME).items() >= RELEASES["1.2.2"].items()
    add_release(channels["osu"], "1.2.2", "linux-ppc64le", pythons=["3.6"], cudas=["10.2"])
    sandbox.run("lock", NAME, *POWER, "--python", "3.6", "--update")
    assert source(sandbox) == "mit"
    sandbox.run("lock", NAME, *POWER, "--python", "3.6", "--source", "osu")
    assert source(sandbox) == "osu"
    assert not any("/mit/" in entry["url"] for entry in sandbox.locked(NAME).values())


def test_mit_supplies_a_release_that_osu_lacks(sandbox, channels):
    assert "osu has no Open-CE 1.4.1" in sandbox.run("lock", "opence-1.4.1", *POWER).stderr
    assert source(sandbox, "opence-1.4.1") == "mit"


def test_an_outage_does_not_change_the_supplier(sandbox, channels):
    sandbox.server.faults["/osu/"] = [503] * 99
    said = sandbox.run("lock", NAME, *POWER, code=4).stderr
    assert "--source mit" in said
    assert f"{sandbox.server.url}/osu/1.2.2" in said
    assert not (sandbox.workspace / "locks").exists()
    assert sandbox.run("lock", NAME, *POWER, "--all", code=4).stderr.count("--source mit") == 1


def test_a_release_needs_a_source(sandbox):
    sandbox.write("recipes/demo.yaml", f"extends: {NAME}\nsources: []")
    assert sandbox.json("lock", "demo", *POWER, code=2)["error"]["line"] == 2


def test_the_users_own_clash_does_not_change_the_supplier(sandbox, channels):
    channels["mit"].add("extra", subdir="linux-ppc64le")
    sandbox.write("recipes/demo.yaml", f"extends: {NAME}\ndependencies: [extra]")
    assert "extra" in sandbox.run("lock", "demo", *POWER, code=3).stderr


def test_the_two_sources_are_never_mixed(sandbox, channels):
    sandbox.write("recipes/demo.yaml", f"extends: {NAME}\nchannels: [mit, defaults]")
    assert "mix" in sandbox.run("lock", "demo", *POWER, code=2).stderr


def test_all_writes_what_solves_and_names_the_rest(sandbox, channels):
    add_release(channels["osu"], "1.2.2", "linux-ppc64le", pythons=["3.5"], cudas=["11.0", None])
    document = sandbox.json("lock", NAME, *POWER, "--all", code=3)
    failed = {lock["variant"] for lock in document["locks"] if lock["status"] == "failed"}
    assert failed == {"linux-ppc64le-py3.5-cuda11.0", "linux-ppc64le-py3.5-cpu"}
    assert len(list((sandbox.workspace / "locks" / NAME).iterdir())) == 7
    said = sandbox.run("lock", NAME, *POWER, "--python", "3.6", "--cuda", "11.0", code=3).stderr
    assert "--python 3.8 --cuda 11.0" in said


def test_matrix_tells_the_sources_apart(sandbox, channels):
    cells = sandbox.json("matrix", NAME, *POWER)["cells"]
    solving = {(c["source"], c["python"], c["cuda"]) for c in cells if c["status"] == "solves"}
    from_osu = {("osu", p, c) for p in ("3.8", "3.7") for c in ("10.2", "11.0", "none")}
    assert solving == from_osu | {("mit", "3.8", "10.2"), ("mit", "3.6", "10.2")}
    assert "solves" in sandbox.run("matrix", NAME, *POWER, "--python", "3.8").stdout


def test_a_release_outside_the_table_takes_its_versions_from_osu(sandbox, channels):
    versions = {"tensorflow": "2.4.9", "pytorch": "1.7.9", "horovod": "0.21.9", "nccl": "2.7.8"}
    channel = Channel(sandbox.served / "osu/1.2.9")
    add_release(
        channel, "", "linux-ppc64le", pythons=["3.7"], cudas=["11.0", None], versions=versions
    )
    sandbox.run("lock", "opence-1.2.9", *POWER)
    assert (
        sandbox.versions("opence-1.2.9", "linux-ppc64le-py3.7-cuda11.0").items() >= versions.items()
    )
    assert len(sandbox.json("lock", "opence-1.2.9", *POWER, "--all")["locks"]) == 2
    sandbox.run("lock", "opence-1.2.9", *POWER, "--source", "mit", code=2)
    sandbox.run("lock", "opence-1.2.8", *POWER, code=3)
    sandbox.server.stop()
    assert sandbox.json("lock", "opence-1.2.9", *POWER, "--check")["locks"][0]["variant"].endswith(
        "11.0"
    )


def test_a_target_gets_the_first_variant_that_fits(sandbox, channels):
    said = sandbox.run("lock", NAME, "--target", "x86-a100", "--cuda", "10.2", code=3).stderr
    assert "A100" in said
    assert "--cuda 11.0" in said
    sandbox.run("lock", NAME, "--target", "x86-a100", "--target", "intel-max")
    names = {path.name for path in (sandbox.workspace / "locks" / NAME).iterdir()}
    assert names == {"x86-a100-py3.8-cuda11.0", "intel-max-py3.8-cpu"}


def test_a_value_that_no_channel_has_names_the_ones_that_they_have(sandbox, channels):
    said = sandbox.run("lock", NAME, *POWER, "--python", "3.9", code=3).stderr
    assert "--cuda 11.0 with --python 3.8, 3.7" in said
    assert "--cuda 10.2 with --python 3.8, 3.6" in said


def test_a_value_that_the_recipe_does_not_list_names_the_listed_ones(sandbox):
    sandbox.write("recipes/demo.yaml", f"extends: {NAME}\npython: [3.8, 3.7]")
    assert "3.8, 3.7" in sandbox.run("lock", "demo", *POWER, "--python", "3.9", code=2).stderr
