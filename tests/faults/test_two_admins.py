"""Two unix users of one group share a workspace, a root and a cache."""

import json
import os
import subprocess
from itertools import product

import pytest

from envbuild.model.usage import Use, record_stem
from envbuild.publish.usage_records import usage_directory
from tests.publish.site import snapshot
from tests.support.channel import script
from tests.support.sandbox import Sandbox
from tests.support.users import (
    ADMINS,
    FIRST_ADMIN,
    RESEARCHER,
    SECOND_ADMIN,
    Users,
    identity,
    public_directory,
    shared_directory,
)

pytestmark = pytest.mark.thorough

SETTINGS = [
    {"umask": umask} | ({"group": str(ADMINS)} if group else {}) | {"read_only": read_only}
    for umask, group, read_only in product(("022", "002", "027", "007"), *[(False, True)] * 2)
]
USUAL = [
    (SETTINGS[0], 0o077),
    (SETTINGS[4], 0o022),
    (SETTINGS[7], 0o022),
    (SETTINGS[14], 0o077),
]
MIXES = [
    pytest.param(
        *mix,
        id="-".join([*map(str, mix[0].values()), f"{mix[1]:03o}"]),
        marks=() if mix in USUAL else pytest.mark.slow,
    )
    for mix in product(SETTINGS, (0o022, 0o002, 0o077))
]


@pytest.fixture(scope="module")
def users():
    with public_directory() as path:
        yield Users(path)


@pytest.fixture
def box():
    with public_directory() as path:
        box = Sandbox(path)
        for folder in (box.workspace, box.workspace / "envs", box.cache):
            shared_directory(folder)
        box.channel.add("common")
        for version in "12":
            box.channel.add("alpha", version, ["common"])
        yield box
        box.server.stop()


def release(users, uid, box, version, *, code=0, **how):
    box.recipe(dependencies=[f"alpha {version}"], module={"name": "demo/1", "default": True})
    users.run(uid, box, "lock", "demo", "--target", "nodes", **how)
    return users.run(uid, box, "create", "demo", "--target", "nodes", code=code, **how)


@pytest.mark.parametrize(("install", "umask"), MIXES)
def test_each_admin_can_follow_the_other(users, box, install, umask):
    box.targets(nodes={"arch": "x86_64", "install": install})
    release(users, FIRST_ADMIN, box, "1", umask=umask)
    first = box.current()
    before = snapshot(first)
    assert "warning" not in release(users, SECOND_ADMIN, box, "2", umask=umask).stderr
    assert box.current().stat().st_uid == SECOND_ADMIN
    result = json.loads(
        users.run(SECOND_ADMIN, box, "gc", "--keep", "1", "--json", umask=umask).stdout
    )
    if install["umask"] in ("002", "007") and not install["read_only"]:
        assert result["warnings"] == []
    else:  # No one but the owner can remove what lies in a directory that the group cannot write.
        assert snapshot(first) == before
        (warning,) = result["warnings"]
        assert f"chmod -R g+rwX {first}" in warning
        assert "warning" not in users.run(FIRST_ADMIN, box, "gc", "--keep", "1", umask=umask).stderr
    assert not first.exists()
    assert not list(box.path.rglob(".envbuild-tmp-*"))
    assert not list(box.cache.rglob("alpha-1-*"))
    users.run(FIRST_ADMIN, box, "retire", "demo/1", umask=umask)
    lines = (box.workspace / "envs/log.jsonl").read_text().splitlines()
    assert [json.loads(line)["user"] for line in lines] == [
        f"uid {u}" for u in (FIRST_ADMIN, SECOND_ADMIN, FIRST_ADMIN)
    ]


@pytest.mark.parametrize("closed", ["", "demo/nodes-cpu", "modules/nodes/tcl/demo"])
def test_modes_that_forbid_it_are_named_before_anything_is_touched(users, box, closed):
    box.targets(nodes={"arch": "x86_64"})
    release(users, FIRST_ADMIN, box, "1")
    root = box.workspace / "envs"
    (root / "modules/nodes/tcl/demo/1").unlink()
    (root / closed).chmod(0o2755)
    before = snapshot(root)
    assert f"chmod g+rwxs {root / closed}`" in release(users, SECOND_ADMIN, box, "2", code=5).stderr
    assert snapshot(root) == before


@pytest.mark.parametrize("closed", ["envs/a", "envs/a/*", "envs/a/*/current", "locks/a/*"])
def test_what_is_closed_to_a_user_does_not_hide_the_rest(users, box, closed):
    for name in "ab":
        box.recipe(name, dependencies=["alpha"])
    users.run(FIRST_ADMIN, box, "create", "a", "b")
    next(box.workspace.glob(closed)).chmod(0o700)
    listed = json.loads(users.run(RESEARCHER, box, "list", "--json").stdout)
    (recipe,) = (each for each in listed["recipes"] if each["name"] == "b")
    assert [each["current"] for each in recipe["generations"]] == [True]
    assert [each["status"] for each in recipe["locks"]] == ["fresh"]
    published = json.loads(users.run(RESEARCHER, box, "list", "--published", "--json").stdout)
    assert published["published"][-1]["recipe"] == "b"
    assert len(published["warnings"]) == 1
    assert (
        json.loads(users.run(SECOND_ADMIN, box, "gc", "--keep", "0", "--json").stdout)[
            "generations"
        ]
        == []
    )


def test_an_admin_without_root_spares_what_another_user_loaded_here(users, box):
    usage = box.path / "usage"
    usage.mkdir()
    usage.chmod(0o1777)
    box.targets(nodes={"arch": "x86_64", "install": {"usage": str(usage)}})
    release(users, FIRST_ADMIN, box, "1")
    first = box.current()
    script = '. "$0/activate.sh"; echo ready; exec sleep 600'
    command = {"env": {"PATH": "/usr/bin:/bin", "USER": "researcher"}, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script, first], **command, **identity(RESEARCHER)) as job:
        try:
            assert job.stdout.readline() == b"ready\n"
            assert os.path.exists(
                f"{record_stem(usage_directory(first), first, Use.LOAD)}researcher@{os.uname()[1]}"
            )
            release(users, FIRST_ADMIN, box, "2")
            assert (
                f"uid {RESEARCHER} loaded it"
                in users.run(FIRST_ADMIN, box, "gc", "--keep", "1").stdout
            )
        finally:
            job.kill()


@pytest.mark.parametrize("command", ["create", "sync"])
def test_what_one_admins_killed_create_left_does_not_stop_the_other(users, box, command):
    box.targets(nodes={"arch": "x86_64"})
    script = f"test $(id -u) != {FIRST_ADMIN} || kill -9 $(ls $PREFIX/../.claim | cut -d@ -f3)"
    box.channel.add("alpha", "3", files={"bin/.alpha-post-link.sh": script})
    release(users, FIRST_ADMIN, box, "3", code=-9)
    (left,) = (box.workspace / "envs/demo/nodes-cpu").glob("[0-9a-f]*")
    assert left.stat().st_mode & 0o777 == 0o700
    users.run(SECOND_ADMIN, box, command, *["demo"] * (command == "create"))
    assert box.current() != left
    users.run(SECOND_ADMIN, box, "sync", "--check")
    users.run(FIRST_ADMIN, box, "gc")
    assert not left.exists()


def as_user(uid, line):
    options = {"env": {"USER": "ada", "PATH": "/usr/bin:/bin"}, "cwd": "/", "capture_output": True}
    return subprocess.run(["sh", "-c", line], **options, **identity(uid))


@pytest.mark.parametrize("owner", [None, FIRST_ADMIN, 0])
def test_a_record_speaks_for_its_owner_and_only_admins_list_them(users, box, owner):
    usage = box.workspace / "envs/.usage" if owner is None else box.path / "usage"
    if owner is not None:
        usage.mkdir()
        usage.chmod(0o1777)
        os.chown(usage, owner, 0)
    box.targets(nodes={"arch": "x86_64", "install": {} if owner is None else {"usage": str(usage)}})
    release(users, FIRST_ADMIN, box, "1")
    old, stranger = box.current(), RESEARCHER + 1
    taken = f"{record_stem(usage_directory(old), old, Use.LOAD)}ada@{os.uname().nodename}"
    assert as_user(stranger, f"touch -d 2020-01-01 {taken}").returncode == 0
    assert as_user(RESEARCHER, f". {old}/activate.sh").stderr == b""
    assert b".load." not in as_user(stranger, f"ls -AR {usage}").stdout
    release(users, FIRST_ADMIN, box, "2")
    for admin in (FIRST_ADMIN, SECOND_ADMIN):
        spared = json.loads(users.run(admin, box, "gc", "--keep", "1", "--json").stdout)["spared"]
        assert f"uid {RESEARCHER} loaded it" in {s["path"]: s["reason"] for s in spared}[str(old)]


def test_each_admins_generations_share_files_and_either_frees_them(users, box):
    box.channel.add("tool", files={"bin/tool": script("true")})
    box.targets(nodes={"arch": "x86_64", "install": {"umask": "002"}}, plain={"arch": "x86_64"})
    for target in ("plain", "nodes"):
        files = []
        for number, admin in enumerate([FIRST_ADMIN, SECOND_ADMIN, SECOND_ADMIN]):
            box.recipe(name := f"{target}{number}", dependencies=["tool"])
            users.run(admin, box, "create", name, "--target", target, umask=0o077)
            files.append(box.current(name) / "bin/tool")
        assert [file.stat().st_uid for file in files] == [FIRST_ADMIN, SECOND_ADMIN, SECOND_ADMIN]
        assert files[1].samefile(files[2])
    for number in range(3):
        users.run(FIRST_ADMIN, box, "retire", f"nodes{number}", "--target", "nodes")
    users.run(FIRST_ADMIN, box, "gc", "--keep", "0")
    left = [entry.parts[-3] for entry in box.workspace.glob("envs/.store-*/packages/*")]
    assert left == [f".store-{SECOND_ADMIN}-{ADMINS}-755"]
