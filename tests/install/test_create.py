import grp
import json
import os
import shutil
import stat
import sys

import pytest

from envbuild import Workspace
from envbuild.util import host
from tests.support.channel import PLACEHOLDER, File, script, site_packages
from tests.support.tools import missing


@pytest.fixture
def box(sandbox):
    sandbox.channel.add_python()
    link = {"noarch": {"type": "python", "entry_points": ["alpha = alpha:main"]}}
    sandbox.channel.add(
        "alpha",
        depends=["python"],
        subdir="noarch",
        noarch="python",
        extension=".conda",
        files={"site-packages/alpha.py": "def main(): print('alpha ran')"},
        info={"link.json": link | {"package_metadata_version": 1}},
    )
    files = {
        "share/where": PLACEHOLDER,
        "include/open": File("x", 0o666),
        "bin/tool": File("", 0o6777),
    }
    sandbox.channel.add("beta", files=files)
    sandbox.recipe(python="3.11", dependencies=["alpha", "beta"], checks={"imports": ["alpha"]})
    return sandbox


def change(box, **keys):
    box.recipe(**{"python": "3.11", "dependencies": ["alpha", "beta"]} | keys)
    box.run("lock", "demo")


def test_create_installs_checks_and_publishes(box):
    assert "current/activate.sh" in box.run("create", "demo").stdout
    prefix = box.current()
    assert (prefix / "share/where").read_text() == str(prefix)
    assert list((prefix / site_packages()).glob("__pycache__/alpha.*.pyc"))
    assert (
        box.run("run", "demo", "--", "sh", "-c", 'echo "$CONDA_PREFIX"; exit 7', code=7).stdout
        == f"{prefix}\n"
    )
    assert box.run("run", prefix, "--", "python", prefix / "bin/alpha").stdout == "alpha ran\n"
    box.server.stop()
    assert box.json("create")["status"] == "unchanged"
    assert f"{prefix.name} (current)" in box.run("list").stdout


def test_bytecode_is_reused_unless_it_was_edited(box):
    python = "{}.{}".format(*sys.version_info)  # The stand-in compiles with this one.
    box.channel.add_python(f"{python}.1")
    change(box, python=python)

    def compiled():
        box.run("create", "demo", "--root", root := box.path / f"root{len(seen)}")
        seen.append(next(root.rglob("alpha.*.pyc")))
        return seen[-1]

    seen = []
    assert compiled().samefile(compiled())
    whole = seen[0].read_bytes()
    seen[0].write_bytes(whole[:16])
    assert len(compiled().read_bytes()) == len(whole)


def test_a_lock_directory_is_all_that_create_needs(box):
    box.run("lock", "demo")
    lock = shutil.copytree(box.lock_directory(), box.path / "carried")
    shutil.rmtree(box.workspace)
    box.workspace.mkdir()
    root = {"ENVBUILD_ROOT": str(box.path / "root")}
    assert box.json("create", lock, "--no-pyc", env=root)["prefix"].startswith(
        root["ENVBUILD_ROOT"]
    )
    assert not list((box.path / "root").rglob("*.pyc"))
    box.run("run", "demo", "--", "true", env=root)


def test_with_no_lock_named_create_chooses_or_lists(box):
    box.run("create", code=2)
    box.recipe("other", dependencies=["beta"])
    box.run("lock", "demo")
    box.run("lock", "other")
    assert box.json("create")["recipe"] == "other"
    shutil.rmtree(box.workspace / ".envbuild")
    assert "locks/other/linux-64-cpu" in box.run("create", code=2).stderr
    shutil.rmtree(box.workspace / "locks/other")
    assert box.json("create")["recipe"] == "demo"


def test_a_stale_lock_is_refused(box):
    box.run("lock", "demo")
    box.recipe(python="3.11", dependencies=["alpha >=2"])
    assert "stale" in box.run("create", "demo", code=1).stderr


def test_a_failed_check_leaves_the_published_generation(box):
    box.run("create", "demo")
    good = box.current()
    change(box, checks={"commands": ["echo broken; exit 3"]})
    assert "broken" in box.run("create", code=1).stdout
    assert [
        path for path in good.parent.iterdir() if path.name[0] != "." and not path.is_symlink()
    ] == [good]
    box.run("create", "--no-verify")
    assert box.current() != good
    box.run("create", code=1)


def test_post_link_scripts_run_in_order_and_may_edit_their_files(box):
    early = 'echo "$PKG_NAME" >> "$PREFIX/include/log"; echo hello > "$PREFIX/.messages.txt"'
    box.channel.add("zeta", files={"bin/.zeta-post-link.sh": early, "include/log": ""})
    box.channel.add("gamma", depends=["zeta"], files={"bin/.gamma-post-link.sh": early})
    change(box, dependencies=["gamma"])
    assert "hello" in box.run("create").stderr
    assert (box.current() / "include/log").read_text() == "zeta\ngamma\n"
    assert [log.read_text() for log in box.cache.rglob("log")] == [""]
    assert {r["status"] for r in box.json("verify", "demo", "--static")["results"]} == {"passed"}


def test_a_failing_post_link_script_stops_publication(box):
    box.channel.add("gamma", files={"bin/.gamma-post-link.sh": "echo no disk >&2; exit 1"})
    change(box, dependencies=["gamma"])
    said = box.run("create", code=5).stderr
    assert "post-link script of gamma" in said
    assert "no disk" in said
    assert not list(box.workspace.rglob("current"))


def test_a_newer_glibc_is_foreign_and_its_scripts_are_left_for_the_target(box):
    box.channel.add(
        "gamma",
        files={"bin/.gamma-post-link.sh": 'date | tee "$PREFIX/ran" >> "$PREFIX/log"', "log": ""},
    )
    box.targets(future={"arch": "x86_64", "glibc": "2.99"})
    box.recipe(dependencies=["gamma"])
    assert "glibc 2.99" in box.run("create", "demo", "--target", "future", code=3).stderr
    assert box.json("create", "--foreign")["skipped"] == ["run the post-link script of gamma"]
    assert not (box.current() / "ran").exists()
    box.run("run", "demo", "--", box.current() / ".envbuild/finish.sh")
    assert (box.current() / "ran").exists()
    assert [log.read_text() for log in box.cache.rglob("log")] == [""]
    assert {r["status"] for r in box.json("verify", "demo")["results"]} == {"passed"}
    assert box.json("create", "--foreign")["status"] == "unchanged"
    (box.current() / "log").write_text("edited afterwards")
    box.run("verify", "demo", code=1)
    assert box.json("create", "--foreign")["status"] == "staged"


def test_a_licence_is_accepted_only_on_the_command_line(box):
    asks = 'test "$IBM_POWERAI_LICENSE_ACCEPT" = yes'
    box.channel.add("powerai-license", files={"bin/.powerai-license-post-link.sh": asks})
    change(box, dependencies=["powerai-license"])
    assert "--accept-license wmlce" in box.run("create", code=2).stderr
    box.run("create", "--accept-license", "wmlce")


def test_a_damaged_generation_is_rebuilt_beside_itself_from_a_clean_cache(box):
    box.run("create", "demo")
    damaged = box.current()
    (damaged / "include/open").chmod(0o644)
    (damaged / "include/open").write_text("y")
    assert "include/open" in box.run("verify", "demo", code=1).stdout
    assert "damaged" in box.run("create", "--offline").stderr
    assert box.current().name == f"{damaged.name}-1"
    assert (box.current() / "include/open").read_text() == "x"
    assert (damaged / "include/open").read_text() == "y"
    assert box.json("create")["status"] == "unchanged"
    assert box.json("create", "--rebuild")["prefix"].endswith("-2")


def test_a_lost_execute_bit_is_damage(sandbox):
    sandbox.channel.add("alpha", files={"bin/alpha": script("true")})
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("create", "demo")
    (sandbox.current() / "bin/alpha").chmod(0o644)
    results = sandbox.json("verify", "demo", code=1)["results"]
    failed = [result["message"] for result in results if result["status"] == "failed"]
    assert failed == ["bin/alpha of alpha is no longer executable"]
    assert sandbox.json("create")["status"] == "created"
    sandbox.run("run", "demo", "--", "alpha")


@pytest.mark.parametrize(
    "package",
    [
        {"files": {"../../../../escaped": "x"}},
        {"files": {".envbuild/seal.json": "{}"}},
        {"files": {"out/escaped": "x"}, "depends": ["door"]},
        {
            "files": {"site-packages/x.py": ""},
            "noarch": "python",
            "info": {
                "link.json": {"noarch": {"type": "python", "entry_points": ["../../escaped = x:y"]}}
            },
        },
    ],
)
def test_an_archive_cannot_reach_outside(box, package):
    box.channel.add("door", files={"out": File(str(box.home), link=True)})
    box.channel.add("gamma", **package)
    change(box, dependencies=["gamma"])
    assert "gamma" in box.run("create", code=5).stderr
    assert not [path for path in box.path.rglob("escaped") if box.cache not in path.parents]


def test_packages_that_share_a_file_are_reported(box):
    box.channel.add("gamma", depends=["beta"], files={"include/open": "other"})
    change(box, dependencies=["gamma"])
    assert "include/open" in box.run("create").stderr


def modes_in(root):
    return {
        path: stat.S_IMODE(path.stat().st_mode) for path in root.rglob("*") if not path.is_symlink()
    }


@pytest.mark.parametrize("umask", [0o077, 0o002, 0])
def test_default_modes_hold_under_any_umask(box, umask):
    box.run("create", "demo", umask=umask)
    (box.workspace / "envs/.usage").rmdir()
    assert set(modes_in(box.workspace / "envs").values()) == {0o444, 0o555, 0o644, 0o755}


@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_the_targets_settings_hold_and_spare_the_cache(box, umask):
    mine = [group.gr_gid for group in grp.getgrall()] if os.geteuid() == 0 else os.getgroups()
    gid = next((gid for gid in mine if gid != os.getegid()), None) or missing("a second group")
    box.run("create", "demo")
    shutil.rmtree(box.workspace / "envs")
    cached = modes_in(box.cache / "packages")
    install = {"group": grp.getgrgid(gid).gr_name, "umask": "027", "read_only": True}
    box.targets(shared={"arch": "x86_64", "install": install})
    box.run("create", "demo", "--target", "shared", "--no-verify", umask=umask)
    box.run("create", umask=umask)
    assert set(modes_in(box.current()).values()) == {0o440, 0o550}
    assert stat.S_IMODE(box.current().parent.stat().st_mode) == 0o750
    common = [box.workspace / "envs", box.current().parent.parent]
    common += modes_in(box.workspace / "envs/modulefiles")
    assert {stat.S_IMODE(path.stat().st_mode) for path in common} == {0o644, 0o755}
    assert {path.stat().st_gid for path in modes_in(box.workspace / "envs")} == {gid}
    assert modes_in(box.cache / "packages") == cached
    assert {path.stat().st_gid for path in cached} == {os.getegid()}


def test_other_tools_locks_install_as_they_stand(box):
    box.run("lock", "demo")
    bare = shutil.copy(box.lock_directory() / "conda-lock.yml", box.path / "theirs.conda-lock.yml")
    entries = box.locked().values()
    explicit = box.write(
        "spec.txt", "@EXPLICIT\n" + "".join(f"{e['url']}#{e['hash']['md5']}\n" for e in entries)
    )
    for file, name in ((bare, "theirs"), (explicit, "spec")):
        box.run("create", file)
        records = [
            json.loads(path.read_text()) for path in box.current(name).glob("conda-meta/*.json")
        ]
        assert {record["url"] for record in records} == {entry["url"] for entry in entries}
    explicit.write_text(explicit.read_text().replace("linux-64", "win-64"))
    assert "win-64" in box.run("create", explicit, code=3).stderr


def test_run_reports_a_missing_environment_and_a_missing_program(box):
    assert "envbuild create demo" in box.run("run", "demo", "--", "true", code=2).stderr
    box.channel.add("gamma", files={"bin/show": script('printf "[%s]" "$@"')})
    change(box, dependencies=["gamma"])
    box.run("create")
    assert box.run("run", "demo", "--", "show", "--json", "a b", "--").stdout == "[--json][a b][--]"
    box.run("run", "demo", "--", "absent", code=127)


def test_a_script_cannot_edit_the_published_generation_through_a_hard_link(box):
    box.run("create", "demo")
    box.channel.add(
        "gamma", files={"bin/.gamma-post-link.sh": 'echo y >> "$PREFIX/include/open"; exit 1'}
    )
    change(box, dependencies=["beta", "gamma"])
    box.run("create", code=5)
    box.run("verify", "demo")


def test_a_foreign_install_does_not_replace_the_nodes_own(box, monkeypatch):
    box.run("create", "demo")
    monkeypatch.setattr(host, "glibc", lambda: "2.17")
    workspace = Workspace(box.workspace, channels=box.channels_file, cache=box.cache)
    assert workspace.create(foreign=True).status == "unchanged"


def test_verify_notices_damaged_activation_files(box):
    box.run("create", "demo")
    (box.current() / "activate.csh").write_text("")
    (box.current() / ".envbuild/module.lua").unlink()
    results = box.json("verify", "demo", "--static", code=1)["results"]
    failed = [result["path"] for result in results if result["status"] == "failed"]
    assert failed == [".envbuild/module.lua", "activate.csh"]


def test_a_space_in_the_path_gets_a_warning(box):
    assert "holds a space" in box.run("create", "demo", "--prefix", "my env").stderr
