import json
import shutil
import subprocess

import pytest
import yaml

from tests.support.channel import Channel
from tests.support.stacks import git_project, keep_secret, publish_stack
from tests.support.tools import require
from tests.support.waiting import eventually

pytestmark = pytest.mark.thorough


def mirror(sandbox, *locks, **options):
    return sandbox.json("mirror", *(locks or ["demo"]), "-o", sandbox.path / "mirror", **options)


def cut_off(sandbox):
    """Move the mirror, and lose the channels and the cache. Returns the options to use it."""
    sandbox.server.stop()
    shutil.rmtree(sandbox.served)
    shutil.rmtree(sandbox.cache)
    moved = (sandbox.path / "mirror").rename(sandbox.path / "moved here")
    return ["--channels", moved / "channels.yaml", "--offline"]


def records(sandbox, subdir="linux-64"):
    index = json.loads((sandbox.path / "mirror/main" / subdir / "repodata.json").read_text())
    return index["packages"] | index["packages.conda"]


@pytest.fixture
def locked(sandbox):
    publish_stack(sandbox)
    sandbox.run("lock", "demo")
    return sandbox


@pytest.mark.parametrize("portable", [[], ["--portable"]])
def test_a_moved_mirror_is_all_that_create_and_lock_need(sandbox, portable):
    publish_stack(sandbox, pip=["trainer", "built"], channels=["main", "osu/1.9.1"])
    Channel(sandbox.served / "osu/1.9.1")
    sandbox.index.add("tool")
    sandbox.index.add_sdist("built", "4.0", build_requires=["tool"], on_build="import tool")
    sandbox.run("lock", "demo", *portable)
    before = sandbox.locked()
    mirror(sandbox)
    offline = cut_off(sandbox)

    sandbox.run("create", "demo", *offline)
    command = "train; python -c 'import built; built.main()'"
    assert sandbox.run("run", "demo", "--", "sh", "-c", command).stdout.split() == ["3.0", "4.0"]

    shutil.rmtree(sandbox.workspace / "locks")
    sandbox.run("lock", "demo", *offline, *portable)
    after = sandbox.locked()
    assert {k: v["hash"] for k, v in after.items()} == {k: v["hash"] for k, v in before.items()}
    assert after["alpha"] == before["alpha"]


def test_a_channel_named_by_url_and_a_git_checkout_are_mirrored(sandbox):
    project = git_project(sandbox)
    Channel(sandbox.served / "extra").add("gamma")
    channels = [f"{sandbox.server.url}/extra", "main"]
    pip = [f"fromgit @ git+file://{project}"]
    publish_stack(sandbox, channels=channels, dependencies=["gamma"], pip=pip)
    sandbox.run("lock", "demo")
    mirror(sandbox)
    assert mirror(sandbox)["added"] == 0
    shutil.rmtree(project)
    sandbox.run("create", "demo", *cut_off(sandbox))
    assert (sandbox.current() / "share/gamma/version").exists()
    assert list(sandbox.current().glob("lib/*/site-packages/fromgit.py"))


def test_micromamba_solves_from_the_mirror_with_patched_dependencies(sandbox):
    publish_stack(sandbox)
    sandbox.channel.add("patched-in")
    sandbox.channel.records["linux-64"]["alpha-1.0-0.conda"]["depends"].append("patched-in")
    sandbox.channel.publish("linux-64")
    sandbox.run("lock", "demo")
    mirror(sandbox)
    assert records(sandbox, "noarch")["beta-1.0-0.tar.bz2"]["noarch"] == "generic"
    sandbox.server.stop()
    command = [require("micromamba"), "create", "-qy", "-p", sandbox.path / "made", "alpha"]
    command += ["--override-channels", "-c", (sandbox.path / "mirror/main").as_uri()]
    subprocess.run(command, env=sandbox.env, check=True)
    assert (sandbox.path / "made/share/patched-in/version").exists()


def test_an_explicit_file_is_mirrored_with_its_packages_own_dependencies(locked):
    lines = [
        f"{e['url']}#{e['hash']['md5']}" for e in locked.locked().values() if "md5" in e["hash"]
    ]
    file = locked.write("old.txt", "\n".join(["@EXPLICIT", *lines]))
    assert mirror(locked, file)["added"] == 4
    (index,) = (locked.path / "mirror").glob("*/linux-64/repodata.json")
    record = json.loads(index.read_text())["packages.conda"]["alpha-1.0-0.conda"]
    assert record["depends"] == ["beta >=1", "python >=3.8"]
    assert mirror(locked, file)["added"] == 0
    locked.run("create", file, "--prefix", "made", *cut_off(locked))


def test_a_second_run_adds_only_what_is_new_or_damaged(locked):
    assert mirror(locked)["added"] == 6
    archive = locked.path / "mirror/main/linux-64/alpha-1.0-0.conda"
    whole = archive.read_bytes()
    archive.write_bytes(bytes(len(whole)))
    (locked.path / "mirror/main/noarch/repodata.json").write_text("{")
    locked.channel.add("gamma", subdir="linux-ppc64le")
    locked.recipe("power", dependencies=["gamma"])
    locked.run("lock", "power", "--arch", "ppc64le")
    shutil.rmtree(locked.cache)
    locked.server.requests.clear()

    result = mirror(locked, locked.lock_directory(), locked.lock_directory("power"))
    assert (result["added"], result["kept"]) == (2, 5)
    fetched = {request.path.rpartition("/")[2] for request in locked.server.requests}
    assert fetched == {"alpha-1.0-0.conda", "gamma-1.0-0.tar.bz2"}
    assert archive.read_bytes() == whole
    assert "beta-1.0-0.tar.bz2" in records(locked, "noarch")


def test_concurrent_runs_both_end_up_in_the_mirror(sandbox):
    names = ["one", "two", "three"]
    for name in names:
        sandbox.channel.add(name)
        sandbox.recipe(name, dependencies=[name])
    sandbox.run("lock", *names)
    commands = [sandbox.command("mirror", name, "-o", sandbox.path / "mirror") for name in names]
    runs = [subprocess.Popen(c, cwd=sandbox.workspace, env=sandbox.env) for c in commands]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert {record["name"] for record in records(sandbox).values()} == set(names)


def test_a_killed_run_leaves_the_mirror_usable(locked):
    mirror(locked)
    locked.channel.add("gamma")
    locked.recipe("more", dependencies=["gamma"])
    locked.run("lock", "more")
    before = records(locked)
    locked.server.faults["gamma-1.0"] = ["stall"]
    command = locked.command("mirror", "more", "-o", locked.path / "mirror")
    run = subprocess.Popen(command, cwd=locked.workspace, env=locked.env)
    eventually(lambda: not locked.server.faults["gamma-1.0"], "the download")
    run.kill()
    run.wait()
    assert records(locked) == before
    assert mirror(locked, "more")["added"] == 1
    assert set(records(locked)) == {*before, "gamma-1.0-0.tar.bz2"}


def test_a_file_with_the_wrong_hash_is_not_mirrored(locked):
    locked.channel.add("alpha", files={"other": "bytes"}, extension=".conda")
    shutil.rmtree(locked.cache)
    assert "alpha" in str(mirror(locked, code=4))
    assert not list((locked.path / "mirror").rglob("alpha*"))


def test_other_bytes_under_a_mirrored_name_are_refused(locked):
    mirror(locked)
    before = records(locked)
    locked.channel.add("alpha", files={"other": "bytes"}, extension=".conda")
    locked.recipe("later", dependencies=["alpha"])
    shutil.rmtree(locked.cache)
    locked.run("lock", "later")
    assert "main/linux-64/alpha-1.0-0.conda" in str(mirror(locked, "later", code=2))
    assert records(locked) == before


def test_a_directory_with_other_files_is_refused(locked):
    theirs = locked.write("theirs/channels.yaml", "channels: {}\n")
    assert "channels.yaml" in locked.run("mirror", "demo", "-o", "theirs", code=2).stderr
    assert list(theirs.parent.iterdir()) == [theirs]
    assert theirs.read_text() == "channels: {}\n"


def test_the_mirror_holds_no_secret_and_needs_none(sandbox):
    publish_stack(sandbox)
    secret = keep_secret(sandbox)
    sandbox.run("lock", "demo")
    mirror(sandbox)
    files = [file for file in (sandbox.path / "mirror").rglob("*") if file.is_file()]
    assert not [file for file in files if secret in file.read_bytes()]
    entries = yaml.safe_load((sandbox.path / "mirror/channels.yaml").read_text())["channels"]
    assert entries["main"]["mirrors"] == ["./main"]
    del sandbox.env["TOKEN"]
    sandbox.run("create", "demo", *cut_off(sandbox))


def test_locking_again_from_a_mirror_keeps_the_addresses_of_wheels(sandbox):
    sandbox.index.add("spare")
    publish_stack(sandbox, pip=["trainer", "spare"])
    sandbox.run("lock", "demo")
    before = sandbox.locked()
    mirror(sandbox)
    publish_stack(sandbox, pip=["trainer"])
    sandbox.run("lock", "demo", *cut_off(sandbox))
    assert sandbox.locked() == {name: entry for name, entry in before.items() if name != "spare"}


def test_one_channel_may_be_mirrored_by_its_name_and_by_its_url(sandbox):
    for name, channel in (("one", "main"), ("two", f"{sandbox.server.url}/main")):
        sandbox.channel.add(name)
        sandbox.recipe(name, channels=[channel], dependencies=[name])
    sandbox.run("lock", "one", "two")
    mirror(sandbox, "one", "two")
    offline = cut_off(sandbox)
    for name in ("one", "two"):
        sandbox.run("create", name, *offline)
        sandbox.run("lock", name, "--update", *offline)


def test_an_sdist_that_condas_setuptools_builds_is_locked_from_the_mirror(sandbox):
    setup = "from setuptools import setup; setup(name='old', version='1', install_requires=['a'])"
    sandbox.index.add_sdist("old", "1", tree={"setup.py": setup})
    sandbox.index.add("a")
    for name in ("setuptools", "wheel"):
        sandbox.channel.add(name, "80.0", ["python"])
    publish_stack(sandbox, dependencies=["setuptools", "wheel"], pip=["old"])
    local = yaml.safe_load(sandbox.channels_file.read_text())
    local["pypi"]["index"] = str(sandbox.served / "pypi/simple")  # It has no setuptools either.
    sandbox.channels_file.write_text(yaml.safe_dump(local))
    sandbox.run("lock", "demo")
    mirror(sandbox)
    shutil.rmtree(sandbox.workspace / "locks")
    sandbox.run("lock", "demo", *cut_off(sandbox))
    assert sandbox.locked()["old"]["dependencies"] == {"a": "*"}


def test_a_url_requirement_is_not_told_to_add_a_mirror(sandbox):
    wheel = sandbox.index.add("direct")
    publish_stack(sandbox, pip=[f"direct @ {sandbox.server.url}/pypi/files/{wheel.name}"])
    sandbox.run("lock", "demo")
    mirror(sandbox)
    said = sandbox.run("lock", "demo", "--update", *cut_off(sandbox), code=4).stderr
    assert "hint: a pip line that names a URL" in said
