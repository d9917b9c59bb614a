"""Packages are laid out as conda lays them out."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuild.errors import InstallFailed
from envbuild.install import hard_links, relocate
from envbuild.install.conda_archive import EntryPoint, read_contents
from tests.support.channel import PLACEHOLDER, File, script
from tests.support.tools import missing, require


def create(sandbox, workspace, *names, **options):
    sandbox.recipe(dependencies=list(names))
    return Path(workspace().create("demo", **options).prefix)


@pytest.mark.parametrize("needs", [{"beta": ["alpha"]}, {"alpha": ["beta"]}])
def test_a_file_goes_through_another_packages_link(sandbox, workspace, needs):
    files = {"alpha": {"real/a": "a", "view": File("real", link=True)}, "beta": {"view/b": "b"}}
    for name in files:
        sandbox.channel.add(name, depends=needs.get(name, []), files=files[name])
    prefix = create(sandbox, workspace, "alpha", "beta")
    assert os.readlink(prefix / "view") == "real"
    assert sorted(os.listdir(prefix / "view")) == ["a", "b"]
    (prefix / "real/b").unlink()
    assert "real/b" in sandbox.run("verify", "demo", code=1).stdout.replace("view/b", "real/b")


def test_the_last_package_wins_a_clash_and_nothing_is_left_over(sandbox):
    old = {"lib/x.so.1": "old", "lib/x.so": File("x.so.1", link=True), "lib/y": "a file"}
    new = {"lib/x.so.2": "new", "lib/x.so": File("x.so.2", link=True), "lib/y/z": "z"}
    sandbox.channel.add("alpha", files=old)
    sandbox.channel.add("beta", depends=["alpha"], files=new)
    sandbox.recipe(dependencies=["beta"])
    assert "replaced files of alpha: lib/x.so" in sandbox.run("create", "demo").stderr
    assert (sandbox.current() / "lib/x.so").read_text() == "new"
    assert (sandbox.current() / "lib/y/z").read_text() == "z"
    assert not (sandbox.current() / "__clobbers__").exists()


@pytest.mark.parametrize(("old", "new"), [("alpha", "beta"), ("beta", "alpha")])
def test_of_two_unrelated_packages_the_newer_wins_a_clash(sandbox, workspace, old, new):
    sandbox.channel.add(old, files={"lib/x.so": "old"}, timestamp=1_600_000_000_000)
    sandbox.channel.add(new, files={"lib/x.so": "new"}, timestamp=1_700_000_000_000)
    create(sandbox, workspace, "alpha", "beta")
    assert (sandbox.current() / "lib/x.so").read_text() == "new"


def test_a_link_behind_a_link_cannot_lead_outside(sandbox, workspace):
    sandbox.channel.add("alpha", files={"real/a": "", "view": File("real", link=True)})
    sandbox.channel.add("beta", files={"view/door": File("../..", link=True)})
    sandbox.channel.add("gamma", files={"real/door/escaped": ""})
    with pytest.raises(InstallFailed, match=r"gamma.*leads outside"):
        create(sandbox, workspace, "alpha", "beta", "gamma")


def test_noarch_packages_and_bytecode_go_where_python_says(sandbox, workspace):
    version = "{}.{}.0".format(*sys.version_info)
    files = {"bin/python": script(f'exec {sys.executable} "$@"')}
    stated = "lib/python/site-packages"
    sandbox.channel.add("python", version, files=files, python_site_packages_path=stated)
    files = {"site-packages/alpha.py": "x = 1", "python-scripts/tool": script("true")}
    sandbox.channel.add("alpha", depends=["python"], subdir="noarch", noarch="python", files=files)
    sandbox.recipe(python=version.removesuffix(".0"), dependencies=["alpha"])
    first, second = (
        Path(workspace(root=sandbox.path / name).create("demo", verify=False).prefix)
        for name in ("first", "second")
    )
    compiled = f"{stated}/__pycache__/alpha.{sys.implementation.cache_tag}.pyc"
    assert (first / compiled).samefile(second / compiled)
    assert os.access(first / "bin/tool", os.X_OK)


@pytest.mark.parametrize("padding", [0, (1 << 20) - 10])
def test_a_binary_keeps_its_offsets(tmp_path, padding):
    (file := tmp_path / "x").write_bytes(b"\0" * padding + b"a=/old/place/x:/old/place/y\0tail")
    result = b"".join(relocate.relocated_binary(str(file), b"/old/place", b"/new"))
    assert result == b"\0" * padding + b"a=/new/x:/new/y" + b"\0" * 13 + b"tail"
    with pytest.raises(relocate.PrefixTooLong):
        list(relocate.relocated_binary(str(file), b"/old/place", b"/a/longer/place"))


@pytest.mark.parametrize("folder", ["short", "with space $x", "longer/" * 45])
def test_python_scripts_start_at_any_prefix(tmp_path, folder):
    (python := tmp_path / folder / "bin/python").parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    (source := tmp_path / "source").write_text(
        f"#!{PLACEHOLDER}/bin/python -S\nraise SystemExit(7)\n"
    )
    text = relocate.relocated_text(str(source), PLACEHOLDER.encode(), bytes(tmp_path / folder))
    point = relocate.entry_point_script(EntryPoint("b", "os", "path.os.getuid"), bytes(python))
    for name, pieces, status in (("a", text, 7), ("b", point, os.getuid() % 256)):
        relocate.write_hashed(str(tmp_path / name), pieces, 0o755)
        assert subprocess.run([tmp_path / name]).returncode == status


def test_a_package_from_before_paths_json_is_read(tmp_path):
    (info := tmp_path / "info").mkdir()
    (info / "index.json").write_text("{}")
    (info / "files").write_text("a\nb c\nd\n")
    (info / "has_prefix").write_text('a\n/opt/x binary "b c"\n')
    entries = read_contents(tmp_path).entries
    found = [(entry.get("prefix_placeholder"), entry.get("file_mode")) for entry in entries]
    assert found == [(PLACEHOLDER, "text"), ("/opt/x", "binary"), (None, None)]


def test_an_interruption_stops_the_work_that_is_not_begun():
    done, sent = [], threading.Event()

    def work(number):
        if threading.current_thread() is threading.main_thread():
            sent.set()
            signal.raise_signal(signal.SIGINT)
        sent.wait()
        threading.Event().wait(0.01)
        done.append(number)

    with pytest.raises(KeyboardInterrupt):
        hard_links.in_parallel(work, range(3000))
    assert len(done) < 1500


def test_rebuilding_takes_no_file_from_other_installs(sandbox, workspace):
    sandbox.channel.add("alpha", files={f"share/{number}": "x" for number in range(200)})
    create(sandbox, workspace, "alpha", verify=False)
    (cached,) = sandbox.cache.glob("packages/*/files/share/0")
    before = cached.stat().st_ino

    def install(number):
        path = sandbox.path / f"env{number}"
        workspace().create("demo", prefix=path, verify=False, rebuild=number % 2 == 0)
        return len(os.listdir(path / "share"))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(install, range(8))) == {200}
    assert cached.stat().st_ino != before


@pytest.mark.parametrize("holds", ["everything", "archives"])
def test_a_read_only_cache_serves_an_offline_install(sandbox, workspace, holds):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        missing("user namespaces")
    sandbox.channel.add("alpha", files={"bin/.alpha-post-link.sh": "echo b >> a", "a": "a"})
    create(sandbox, workspace, "alpha")
    sandbox.server.stop()
    if holds == "archives":
        (sandbox.cache / "packages").rename(sandbox.path / "gone")
    mount = 'mount -o bind,ro "$ENVBUILD_CACHE_DIR" "$ENVBUILD_CACHE_DIR" && exec "$@"'
    command = sandbox.command("create", "demo", "--offline", "--prefix", sandbox.path / "mine")
    command = ["unshare", "-rm", "sh", "-c", mount, "sh", *command]
    subprocess.run(command, env=sandbox.env, cwd=sandbox.workspace, check=True)
    assert (sandbox.path / "mine/a").read_text() == "ab\n"
    assert not (sandbox.path / "mine/.envbuild/.unpacked").exists()


def test_conda_refuses_to_change_a_published_generation(sandbox, workspace):
    sandbox.channel.add("alpha")
    prefix = create(sandbox, workspace, "alpha")
    (sandbox.home / ".condarc").write_text(json.dumps({"channels": [f"{sandbox.server.url}/main"]}))
    remove = [require("conda"), "remove", "-y", "--offline", "-p", prefix, "alpha"]
    done = subprocess.run(remove, env=sandbox.env, capture_output=True, text=True)
    assert done.returncode and "frozen" in done.stderr
    assert (prefix / "share/alpha/version").exists()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("padding", [1, (1 << 20) - 9])
def test_a_placeholder_is_found_in_wide_encodings(tmp_path, encoding, padding):
    def content(place, end=""):
        wide = f"{place}/x:{place}\0{end}next\0".encode(encoding)
        return b"\0" * 20 + b"x" * padding + wide + b"tail"

    (file := tmp_path / "x").write_bytes(content("/old/place"))
    arguments = (str(file), b"/old/place", b"/new")
    assert b"".join(relocate.relocated_text(*arguments)) == content("/new")
    assert b"".join(relocate.relocated_binary(*arguments)) == content("/new", "\0" * 12)
