"""Locks as a real git repository treats them: merges, checkouts and revisions."""

import json
import subprocess

import pytest

import envbuild
from envbuild.cli.main import main
from tests.support.tools import require

NAMES = ("alpha", "beta", "bystander")


class Repository:
    def __init__(self, box):
        self.box = box
        self.workspace = envbuild.Workspace(
            box.workspace, channels=box.channels_file, cache=box.cache
        )

    def git(self, *words, code=0):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
        command = [require("git"), "-C", self.box.workspace, *identity, *words]
        done = subprocess.run(command, env=self.box.env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "change")

    def branch(self, name, *updates, **recipe):
        self.git("checkout", "-q", "-B", name, "start")
        if recipe:
            self.box.recipe(**recipe)
        self.workspace.lock("demo", update=updates)
        self.commit()

    def cli(self, capsys, *words, code=0):
        shared = ["-C", str(self.box.workspace), "--channels", str(self.box.channels_file)]
        assert main([*words, *shared]) == code
        return capsys.readouterr()

    def reasons(self, *recipes):
        with pytest.raises(envbuild.CheckFailed) as failure:
            self.workspace.lock(*recipes, check=True)
        return "\n".join(reason for lock in failure.value.result for reason in lock.reasons)


@pytest.fixture
def repository(sandbox, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CACHE_DIR", str(sandbox.cache))
    for name in NAMES:
        sandbox.channel.add(name, "1.0")
    sandbox.recipe(dependencies=list(NAMES))
    made = Repository(sandbox)
    made.git("init", "-q", "-b", "start")
    made.workspace.lock("demo", portable=True)
    made.commit()
    for name in NAMES:
        sandbox.channel.add(name, "2.0")
    return made


@pytest.mark.parametrize("style", ["merge", "diff3"])
@pytest.mark.parametrize("verb", ["merge", "rebase", "cherry-pick"])
def test_both_branches_updates_are_kept_and_nothing_else_moves(repository, capsys, verb, style):
    repository.branch("one", "alpha")
    repository.branch("two", "beta")
    repository.git("-c", f"merge.conflictStyle={style}", verb, "one", code=1)
    assert "merge conflict" in repository.reasons("demo")
    said = repository.cli(capsys, "lock", "demo")
    assert repository.box.versions() == {"alpha": "2.0", "beta": "2.0", "bystander": "1.0"}
    assert "alpha changed: 1.0 0 -> 2.0 0\n  beta changed: 1.0 0 -> 2.0 0" in said.out
    assert "merged both sides" in said.err
    assert "127.0.0.1" not in (repository.box.lock_directory() / "conda-lock.yml").read_text()
    assert [lock.status for lock in repository.workspace.lock(check=True)] == ["fresh"]


@pytest.mark.parametrize("resolution", ["committed markers", "--ours", "--theirs"])
def test_a_merge_that_was_finished_carelessly_is_mended_too(repository, resolution):
    repository.branch("one", "alpha")
    repository.branch("two", "beta")
    repository.git("merge", "one", code=1)
    if resolution.startswith("--"):
        repository.git("checkout", resolution, "locks")
    repository.commit()
    assert repository.reasons()
    repository.workspace.lock("demo")
    assert repository.box.versions() == {"alpha": "2.0", "beta": "2.0", "bystander": "1.0"}
    stack = json.loads((repository.box.lock_directory() / "stack.json").read_text())
    assert all(details["size"] for details in stack["packages"].values())


def test_two_additions_at_one_place_are_both_kept(repository):
    for name in ("delta", "gamma"):
        repository.box.channel.add(name, "1.0")
    repository.branch("one", dependencies=["delta", *NAMES])
    repository.branch("two", dependencies=[*NAMES, "gamma"])
    for name in ("delta", "gamma"):
        repository.box.channel.add(name, "2.0")
    repository.git("merge", "one", code=1)
    repository.workspace.lock("demo")
    assert repository.box.versions() == dict.fromkeys([*NAMES, "delta", "gamma"], "1.0")


def test_updates_that_clash_give_a_closed_lock_and_a_warning(repository, capsys):
    repository.box.channel.add("alpha", "3.0", ["beta <2"])
    repository.branch("one", "alpha")
    repository.branch("two", "beta")
    repository.git("merge", "one", code=1)
    assert "could not keep" in repository.cli(capsys, "lock", "demo").err
    versions = repository.box.versions()
    assert (versions["alpha"], versions["beta"]) != ("3.0", "2.0")
    assert versions["bystander"] == "1.0"


def test_lock_with_no_recipe_merges_every_conflict(repository, capsys):
    box, targets = repository.box, ["cpu", "gpu", "big"]
    box.targets(**{name: {"arch": "x86_64"} for name in targets})
    box.recipe(dependencies=[f"{name} 1.0" for name in NAMES])
    repository.workspace.lock("demo", target=targets)
    box.recipe(dependencies=list(NAMES))
    repository.workspace.lock("demo", target=targets)
    repository.commit()
    for branch, name in (("one", "alpha"), ("two", "beta")):
        repository.git("checkout", "-q", "-B", branch, "start")
        repository.workspace.lock("demo", target=targets, update=[name])
        repository.commit()
    repository.git("merge", "one", code=1)
    said = repository.cli(capsys, "lock", "demo", "--target", "cpu").err
    assert "demo/big-cpu, demo/gpu-cpu must be merged too" in said.replace(" and", ",")
    repository.cli(capsys, "lock")
    for name in targets:
        expected = {"alpha": "2.0", "beta": "2.0", "bystander": "1.0"}
        assert box.versions(variant=f"{name}-*") == expected
    repository.cli(capsys, "lock", code=2)


def test_other_commands_name_the_conflict_and_its_remedy(repository):
    repository.branch("one", "alpha")
    repository.branch("two", "beta")
    repository.git("merge", "one", code=1)
    with pytest.raises(envbuild.BadInput, match="merge conflict") as failure:
        repository.workspace.create("demo")
    assert "`envbuild lock`" in failure.value.hint


def test_a_version_edited_without_its_hash_is_mended_from_the_index(repository):
    file = repository.box.lock_directory() / "conda-lock.yml"
    edited = file.read_text().replace("alpha-1.0", "alpha-2.0").replace("'1.0'", "'2.0'", 1)
    file.write_text(edited)
    assert "no record of alpha 2.0" in repository.reasons("demo")
    repository.workspace.lock("demo")
    record = repository.box.channel.records["linux-64"]["alpha-2.0-0.tar.bz2"]
    assert repository.box.locked()["alpha"]["hash"]["sha256"] == record["sha256"]
    assert repository.box.versions()["beta"] == "1.0"


@pytest.mark.parametrize(
    ("name", "damage", "reason"),
    [
        ("activate.sh", lambda data: data.replace(b"\n", b"\r\n"), "Windows line ends"),
        ("conda-lock.yml", lambda data: data.replace(b"\n", b"\r\n"), "Windows line ends"),
        ("activate.sh", lambda data: data + b"export A=1\n", "activate.sh was changed"),
        ("activate.csh", lambda data: data.replace(b"/bin", b"/sbin"), "activate.csh was changed"),
    ],
)
def test_damaged_files_are_stale_and_mended_with_no_channel(repository, name, damage, reason):
    file = repository.box.lock_directory() / name
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    repository.box.server.stop()
    assert reason in repository.reasons()
    assert [lock.status for lock in repository.workspace.lock("demo")] == ["written"]
    assert file.read_bytes() == whole


def test_one_script_cannot_pass_for_another(repository):
    directory = repository.box.lock_directory()
    (directory / "activate.sh").write_bytes((directory / "deactivate.sh").read_bytes())
    assert "activate.sh was changed" in repository.reasons()


def test_a_lock_without_its_stack_json_is_never_replaced_unasked(repository):
    (repository.box.lock_directory() / "stack.json").unlink()
    assert "stack.json" in repository.reasons()
    with pytest.raises(envbuild.BadInput, match=r"stack\.json") as failure:
        repository.workspace.lock("demo")
    assert "restore" in failure.value.hint
    assert repository.box.versions()["alpha"] == "1.0"
    repository.workspace.lock("demo", update=True)
    assert repository.box.versions()["alpha"] == "2.0"


def test_an_lfs_pointer_is_never_replaced(repository):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"
    file = repository.box.lock_directory() / "conda-lock.yml"
    file.write_text(pointer)
    with pytest.raises(envbuild.BadInput) as failure:
        repository.workspace.lock("demo", update=True)
    assert "git lfs pull" in failure.value.hint
    assert "git lfs pull" in repository.reasons()
    assert file.read_text() == pointer


def test_new_words_are_recorded_with_no_channel(repository):
    repository.box.recipe(dependencies=list(NAMES), description="New", module={"name": "ml/1"})
    packages = (repository.box.lock_directory() / "conda-lock.yml").read_bytes()
    repository.box.server.stop()
    repository.workspace.lock("demo")
    stack = json.loads((repository.box.lock_directory() / "stack.json").read_text())["stack"]
    assert (stack["description"], stack["module"]) == ("New", {"name": "ml/1"})
    assert (repository.box.lock_directory() / "conda-lock.yml").read_bytes() == packages


def test_a_bare_check_names_every_stale_lock(repository):
    box = repository.box
    for name in ("edited", "gone"):
        box.recipe(name, dependencies=["alpha"])
    repository.workspace.lock("edited", "gone")
    box.recipe("edited", dependencies=["alpha", "beta"])
    (box.workspace / "recipes/gone.yaml").unlink()
    with pytest.raises(envbuild.CheckFailed) as failure:
        repository.workspace.lock(check=True)
    statuses = {lock.recipe: lock.status for lock in failure.value.result}
    assert statuses == {"demo": "fresh", "edited": "stale", "gone": "stale"}


def test_diff_against_a_revision_covers_every_lock(repository, capsys):
    repository.box.recipe("extra", dependencies=["beta"], activation={"env": {"A": "`x` | y"}})
    repository.workspace.lock("extra")
    repository.workspace.lock("demo", update=["alpha"])
    locks = json.loads(repository.cli(capsys, "diff", "--git", "HEAD", "--json").out)["locks"]
    assert [(d["recipe"], d["status"], [c["name"] for c in d["changes"]]) for d in locks] == [
        ("demo", "changed", ["alpha"]),
        ("extra", "added", ["beta"]),
    ]
    repository.commit()
    assert repository.cli(capsys, "diff", "--git", "HEAD").out == "No changes.\n"
    repository.box.recipe("extra", dependencies=["beta"])
    repository.workspace.lock("extra")
    comment = repository.cli(capsys, "diff", "--git", "HEAD", "extra", "--markdown").out
    assert comment.startswith("## `extra/linux-64-cpu`: changed\n")
    assert '| `` "`x` \\| y" `` |' in comment
    assert "nosuch" in repository.cli(capsys, "diff", "--git", "nosuch", code=2).err
    assert "'demo'" in repository.cli(capsys, "diff", "--git", "HEAD", "dmeo", code=2).err


def test_diff_against_a_bare_lock_invents_no_settings(repository, capsys):
    repository.box.recipe("extra", dependencies=["beta"], checks={"commands": ["true"]})
    repository.workspace.lock("extra")
    bare = repository.box.path / "conda-lock.yml"
    bare.write_text((repository.box.lock_directory("extra") / "conda-lock.yml").read_text())
    said = repository.cli(capsys, "diff", str(bare), "extra")
    assert said.out == "No changes.\n"
    assert "one side has no settings" in said.err


def test_only_the_file_that_must_change_conflicts(repository):
    repository.branch("one", "alpha")
    repository.branch("two", "beta")
    repository.git("merge", "one", code=1)
    conflicted = repository.git("diff", "--name-only", "--diff-filter=U").split()
    assert [path.rpartition("/")[2] for path in conflicted] == ["stack.json"]
