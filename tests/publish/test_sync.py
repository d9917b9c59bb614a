import json
import os
import shutil
import subprocess

import pytest

from envbuild import BadInput, CheckFailed
from tests.publish.site import snapshot
from tests.support.tools import require

FAILING = {"commands": ["false"]}


def test_sync_builds_what_changed_and_keeps_the_rest(site):
    site.stack("a")
    site.stack("b")
    assert site.sync() == {"a": "create", "b": "create"}
    before = snapshot(site.root)
    assert site.sync() == site.sync(check=True) == {"a": "keep", "b": "keep"}
    assert snapshot(site.root) == before
    site.stack("b", "2")
    assert site.sync() == {"a": "keep", "b": "create"}
    site.stack("b", "1")
    assert site.sync() == {"a": "keep", "b": "publish"}
    assert site.version("b") == "1"


def test_each_damaged_stack_among_several_is_found(site):
    names = "abcde"
    for name in names:
        site.stack(name)
    site.sync()
    for name in "bc":
        (site.box.current(name) / "activate.csh").unlink()
    expected = {name: "create" if name in "bc" else "keep" for name in names}
    # The command has no other thread, so unlike the API here it shares the work among processes.
    by_command = site.box.json("sync", "--check", code=1)["actions"]
    assert {each["recipe"]: each["action"] for each in by_command} == expected
    assert site.sync() == expected


def test_a_stack_waits_for_a_host_that_sees_its_external(site):
    prefix = site.box.path / "only-on-gpu-nodes"
    site.box.targets(gpu={"arch": "x86_64", "externals": {"fabric": {"prefix": str(prefix)}}})
    site.stack("a", target="gpu", uses=["fabric"])
    site.stack("b", target="gpu")
    assert site.sync() == {"a": "skip", "b": "create"}
    prefix.mkdir()
    assert site.sync() == {"a": "create", "b": "keep"}


def test_only_code_for_a_later_cpu_waits_for_a_host_that_has_it(site, monkeypatch):
    site.box.targets(new={"arch": "x86_64", "cpu": "icelake-server"})
    site.box.channel.add("a", "1", depends=["__archspec 1 icelake"])
    for name in "ab":
        site.stack(name, target="new")
    monkeypatch.setattr("envbuild.util.host.cpu_level", lambda: "x86-64-v3")
    assert site.sync() == {"a": "skip", "b": "create"}
    monkeypatch.setattr("envbuild.util.host.cpu_level", lambda: "x86-64-v4")
    assert site.sync() == {"a": "create", "b": "keep"}


def test_sync_never_solves(site):
    site.stack("a")
    site.recipe("unlocked")
    locks, requests = snapshot(site.box.workspace / "locks"), len(site.box.server.requests)
    assert site.sync() == {"a": "create"}
    assert site.version("a") == "1"
    assert snapshot(site.box.workspace / "locks") == locks
    assert not [r for r in site.box.server.requests[requests:] if "repodata" in r.path]


def test_one_failure_leaves_the_root_as_it_was_and_every_failure_is_named(site):
    for name in ("a", "b", "gone"):
        site.stack(name)
    site.sync()
    site.stack("a", "2", description="Reworded")
    site.stack("b", "2", checks=FAILING)
    site.stack("c", checks=FAILING)
    shutil.rmtree(site.box.workspace / "locks/gone")
    before = snapshot(site.root)
    done = site.box.run("sync", "--prune", code=1)
    assert snapshot(site.root) == before
    for text in (done.stdout, done.stderr.partition("error:")[2]):
        assert [name for name in "abc" if f"{name}/linux-64-cpu" in text] == ["b", "c"]
    actions = site.box.json("sync", code=1)["actions"]
    assert [each["recipe"] for each in actions if each["failed_checks"]] == ["b", "c"]


@pytest.mark.parametrize(
    ("harm", "action"),
    [
        ("a/linux-64-cpu/current/share/a/version", "create"),
        ("a/linux-64-cpu/current", "publish"),
        ("modules/linux-64/tcl/tool/1", "modules"),
        ("modules/linux-64/lmod/tool/.modulerc.lua", "modules"),
        ("modulefiles/lmod/a/linux-64-cpu.lua", "modules"),
    ],
)
def test_check_finds_drift_and_changes_nothing(site, harm, action):
    site.stack("a", module={"name": "tool/1", "default": True})
    with pytest.raises(CheckFailed):
        site.sync(check=True)
    assert not site.root.exists()
    site.sync()
    (site.root / harm).unlink()
    before = snapshot(site.root)
    with pytest.raises(CheckFailed) as drift:
        site.sync(check=True)
    assert [each.action for each in drift.value.result] == [action]
    assert snapshot(site.root) == before
    assert site.sync() == {"a": action}
    assert site.sync(check=True) == {"a": "keep"}


def test_what_this_host_cannot_run_is_skipped_and_never_pruned(site):
    site.stack("a")
    site.box.targets(future={"arch": "x86_64", "glibc": "9.99"})
    site.stack("b", target="future")
    site.api.create("b", target="future", foreign=True)
    _, skipped = site.api.sync(prune=True)
    assert (skipped.action, "glibc 9.99" in skipped.reason) == ("skip", True)
    assert site.sync(check=True) == {"a": "keep", "b": "skip"}
    assert site.version("b") == "1"


def test_prune_retires_what_has_no_lock(site):
    site.stack("a")
    site.stack("b")
    site.sync()
    shutil.rmtree(site.box.workspace / "locks/b")
    assert site.sync() == {"a": "keep", "b": "keep"}
    with pytest.raises(CheckFailed):
        site.sync(check=True, prune=True)
    assert site.sync(prune=True) == {"a": "keep", "b": "retire"}
    assert [each.recipe for each in site.api.published()] == ["a"]
    assert not [path for path in site.root.glob("module*/**/b/*") if path.is_symlink()]


def test_prune_in_the_wrong_directory_or_past_a_damaged_lock_retires_nothing(site):
    site.stack("a")
    site.sync()
    site.box.run("sync", "--prune", "-C", site.box.home, "--root", site.root, code=2)
    (site.box.lock_directory("a") / "stack.json").write_text("{")
    with pytest.raises(BadInput):
        site.sync(prune=True)
    assert site.version("a") == "1"


def test_a_generation_without_bytecode_matches_its_lock(site):
    site.stack("a")
    site.api.create("a", pyc=False)
    assert site.sync(check=True) == {"a": "keep"}


def test_the_log_tells_who_did_what_from_which_commit(site):
    def git(*words):
        command = [require("git"), "-c", "user.name=a", "-c", "user.email=a@localhost", *words]
        return subprocess.check_output(command, cwd=site.box.workspace, text=True).strip()

    site.stack("a")
    git("init", "-q")
    git("add", "locks", "recipes")
    git("commit", "-qm", "Add a")
    site.sync()
    site.sync()
    site.stack("a", "2")
    site.sync(publish=False)
    site.api.publish("a")
    site.api.rollback("a")
    site.api.retire("a")
    log = site.log()
    assert [line["action"] for line in log] == ["publish", "stage", "publish", "rollback", "retire"]
    assert {line["commit"] for line in log} == {git("rev-parse", "HEAD")}
    assert [line["modified"] for line in log[:2]] == [False, True]
    assert log[2]["replaced"] == log[0]["generation"] == log[3]["generation"] == log[4]["replaced"]
    assert all(line["user"] and line["time"].endswith("Z") for line in log)


def test_create_takes_several_locks_and_publishes_all_or_none(site):
    site.stack("a")
    site.stack("b", checks=FAILING)
    with pytest.raises(CheckFailed, match="b/linux-64-cpu"):
        site.api.create(["a", "b"])
    assert site.api.published() == []
    site.stack("b")
    made = site.box.json("create", "a", site.box.lock_directory("b"), "--locked")["environments"]
    assert [(each["recipe"], each["status"]) for each in made] == [(n, "created") for n in "ab"]
    assert site.box.run("create", "a", "b").stdout.count("Up to date") == 2


@pytest.mark.parametrize("locks", ["b", "locks/b/linux-64-cpu", ["a", "b"]])
def test_locked_never_solves(site, locks):
    site.stack("a")
    site.box.channel.add("b", "1")
    site.recipe("b")
    with pytest.raises(CheckFailed, match="no lock"):
        site.api.create(locks, locked=True)
    assert not (site.box.workspace / "locks/b").exists()
    assert not site.root.exists()


def test_the_published_list_tells_what_is_behind_and_finds_packages(site):
    site.box.channel.add_python()
    site.box.index.add("some-tool", "2.1")
    site.stack("a", module={"name": "tool/1"})
    site.stack("b", pip=["some-tool"])
    site.sync(verify=False)
    site.stack("a", "2", module={"name": "tool/1"})
    listed = json.loads(site.box.run("list", "--published", "--json").stdout)["published"]
    assert [(e["module"], e["behind"]) for e in listed] == [
        ("tool/1", True),
        ("b/linux-64-py3.11-cpu", False),
    ]
    wanted = {"a": "a", "a<2": "a", "a>=2": "", "some.tool >=2,<3": "b", "some-tool==2.0": ""}
    for spec, recipes in wanted.items():
        assert "".join(each.recipe for each in site.api.published(package=spec)) == recipes
    assert "a 1 0" in site.box.run("list", "--package", "a").stdout
    with pytest.raises(BadInput):
        site.api.published(package=">=1")


@pytest.mark.parametrize("closed", ["locks/a", "locks/a/*"])
def test_the_published_list_passes_a_lock_that_is_closed(site, closed):
    site.stack("a")
    site.stack("b")
    site.sync(verify=False)
    (folder,) = site.box.workspace.glob(closed)
    # Without these, root too is held to the modes.
    drop = "--bounding-set=-dac_override,-dac_read_search"
    plain = [] if os.geteuid() else [require("setpriv"), drop]
    folder.chmod(0)
    done = subprocess.run(
        [*plain, *site.box.command("list", "--published", "--json")],
        cwd=site.box.workspace,
        env=site.box.env,
        capture_output=True,
    )
    folder.chmod(0o755)
    assert done.returncode == 0, done.stdout
    result = json.loads(done.stdout)
    assert [(e["recipe"], e["behind"]) for e in result["published"]] == [("a", False), ("b", False)]
    assert "cannot tell whether a/" in result["warnings"][0]
