import shutil

import pytest
import yaml


@pytest.fixture
def locked(sandbox):
    sandbox.channel.add("base", "1.0")
    sandbox.channel.add("alpha", "1.0", ["base"])
    sandbox.channel.add("other", "1.0")
    sandbox.recipe(dependencies=["alpha", "other"])
    sandbox.run("lock", "demo")
    sandbox.channel.add("base", "2.0")
    sandbox.channel.add("alpha", "1.1", ["base"])
    sandbox.channel.add("alpha", "1.2", ["base >=2"])
    sandbox.channel.add("other", "2.0")
    return sandbox


def test_a_fresh_lock_is_left_alone_without_a_request(locked):
    locked.server.stop()
    assert locked.json("lock", "demo")["locks"][0]["status"] == "unchanged"


def test_adding_a_package_moves_nothing_that_can_stay(locked):
    locked.channel.add("beta", "1.0", ["base"])
    locked.channel.add("beta", "2.0", ["base >=2"])
    locked.recipe(dependencies=["alpha", "other", "beta"])
    assert "beta added: 1.0" in locked.run("lock", "demo").stdout
    assert set(locked.versions().values()) == {"1.0"}


def test_a_forced_move_stays_small(locked):
    locked.channel.add("beta", "1.0", ["base >=2"])
    locked.recipe(dependencies=["alpha", "other", "beta"])
    changes = locked.json("lock", "demo")["locks"][0]["changes"]
    assert {change["name"] for change in changes} == {"base", "beta"}


@pytest.mark.parametrize(
    ("update", "versions"),
    [
        (["alpha"], ("1.2", "2.0", "1.0")),
        (["alpha==1.1"], ("1.1", "1.0", "1.0")),
        (["base"], ("1.0", "2.0", "1.0")),
        ([], ("1.2", "2.0", "2.0")),
    ],
)
def test_update_moves_what_it_names_and_what_that_forces(locked, update, versions):
    locked.run("lock", "demo", "--update", *update)
    assert tuple(locked.versions().values()) == versions


def test_a_bad_update_is_refused(locked):
    assert "did you mean 'alpha'" in locked.run("lock", "demo", "--update", "alpah", code=2).stderr
    locked.run("lock", "demo", "--update", "alpha==7", code=3)
    assert set(locked.versions().values()) == {"1.0"}


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"dependencies": ["other", "alpha >=1"], "description": "new words"}, None),
        ({"dependencies": ["alpha >=1.1", "other"]}, "the lock has alpha 1.0"),
        ({"dependencies": ["alpha", "other", "beta"]}, "needs beta"),
        ({"dependencies": ["alpha"]}, "nothing needs other"),
        ({"dependencies": ["alpha", "other"], "activation": {"env": {"A": "1"}}}, "activation"),
    ],
)
def test_check_is_offline_and_writes_nothing(locked, keys, reason):
    locked.server.stop()
    file = locked.recipe(**keys)
    file.write_text(f"# A comment is no change.\n{file.read_text()}")
    before = {path: path.stat().st_mtime_ns for path in locked.workspace.rglob("*")}
    done = locked.run("lock", "demo", "--check", code=1 if reason else 0)
    assert (reason or "fresh") in done.stderr + done.stdout
    assert {path: path.stat().st_mtime_ns for path in locked.workspace.rglob("*")} == before
    (listed,) = (recipe for recipe in locked.json("list")["recipes"] if recipe["name"] == "demo")
    assert listed["locks"][0]["status"] == ("stale" if reason else "fresh")


def test_a_lock_with_an_entry_deleted_is_refused_and_then_mended(locked):
    file = locked.lock_directory() / "conda-lock.yml"
    whole = file.read_text()
    document = yaml.safe_load(whole)
    document["package"] = [entry for entry in document["package"] if entry["name"] != "base"]
    file.write_text(yaml.safe_dump(document))
    assert "alpha needs base" in locked.run("lock", "demo", "--check", code=1).stderr
    assert "alpha needs base" in locked.run("create", file.parent, code=1).stderr
    locked.run("lock", "demo")
    assert "base" in locked.versions()


def test_diff_puts_first_what_must_not_be_missed(locked):
    old = shutil.copytree(locked.lock_directory(), locked.path / "old")
    locked.channel.add("other", "2.0", files={"changed": "bytes"})
    locked.channel.add("pytorch", "2.0")
    locked.recipe(dependencies=["alpha", "other", "pytorch"])
    locked.run("lock", "demo", "--update")
    middle = shutil.copytree(locked.lock_directory(), locked.path / "middle")
    changes = locked.json("diff", old, "demo")["changes"]
    assert (changes[0]["name"], changes[0]["attention"]) == ("pytorch", "framework")
    assert (
        "| `alpha` | conda | changed | `1.0 0` | `1.2 0` |"
        in locked.run("diff", old, "demo", "--markdown").stdout
    )
    locked.channel.add("other", "2.0", files={"changed": "again"})
    locked.run("lock", "demo", "--update", "other")
    assert locked.run("diff", middle, "demo").stdout.startswith(
        "Needs attention:\n  other rehashed"
    )
    assert locked.run("diff", "demo", "demo").stdout == "No changes.\n"


def test_why_shows_the_chain(locked):
    assert locked.run("why", "demo", "base").stdout == "recipe -> alpha 1.0 -> base 1.0\n"
    assert "did you mean 'base'" in locked.run("why", "demo", "bsae", code=2).stderr


@pytest.mark.parametrize(
    ("edit", "words"), [({"hash": {}}, "no sha256"), ({"version": ""}, "has the file")]
)
def test_an_entry_edited_by_hand_is_noticed(locked, edit, words):
    file = locked.lock_directory() / "conda-lock.yml"
    document = yaml.safe_load(file.read_text())
    document["package"][0] |= edit
    file.write_text(yaml.safe_dump(document))
    assert words in locked.run("lock", "demo", "--check", code=1).stderr


def test_lock_mends_its_own_files(locked):
    script = locked.lock_directory() / "activate.sh"
    whole = script.read_text()
    script.write_text("")
    locked.run("lock", "demo")
    assert script.read_text() == whole
    script.with_name("stack.json").write_text("{}")
    assert "--update" in locked.run("lock", "demo", code=2).stderr
    locked.run("lock", "demo", "--update")


def test_all_takes_each_lock_of_a_recipe_that_lists_no_python(sandbox):
    for version in ("3.10.0", "3.11.0"):
        sandbox.channel.add_python(version)
    sandbox.recipe(dependencies=["python"])
    sandbox.run("lock", "demo", "--python", "3.10", "--python", "3.11")
    for options, status in ((["--check"], "fresh"), ([], "unchanged")):
        locks = sandbox.json("lock", "demo", "--all", *options)["locks"]
        assert [lock["status"] for lock in locks] == [status] * 2


def test_a_changed_setting_is_a_change(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"], activation={"env": {"KEPT": "1", "GONE": ""}})
    sandbox.run("lock", "demo")
    sandbox.recipe(
        dependencies=["alpha"], activation={"env": {"KEPT": "1"}}, checks={"commands": ["true"]}
    )
    assert sandbox.run("lock", "demo").stdout.splitlines()[1:] == [
        '  activation.env.GONE removed: ""',
        '  checks.commands added: ["true"]',
    ]


def test_another_architectures_file_of_the_same_name_is_no_alarm(sandbox):
    for subdir in ("linux-64", "linux-ppc64le"):
        sandbox.channel.add("alpha", subdir=subdir)
    sandbox.recipe(dependencies=["alpha"])
    locks = sandbox.json("lock", "demo", "--arch", "x86_64", "--arch", "ppc64le")["locks"]
    changes = sandbox.json("diff", *(lock["path"] for lock in locks))["changes"]
    assert [(change["name"], change["kind"], change["attention"]) for change in changes] == [
        ("alpha", "rebuilt", None),
        ("target.arch", "changed", None),
    ]
