"""Generations share their packages' files, whatever the target and wherever the cache lies."""

import base64
import csv
import hashlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import pytest

from envbuild.install import wheel_archive
from envbuild.install.installer import Installer
from envbuild.verify import binaries, python_imports
from tests.support.channel import File, site_packages, source_tree
from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough

PYTHON = "{}.{}".format(*sys.version_info)
LIBRARY = site_packages(PYTHON)
TARGETS = {
    "usual": {},
    "umask": {"umask": "027"},
    "group": {"group": str(os.getegid()), "umask": "002"},
    "read-only": {"read_only": True, "umask": "027"},
}


def inodes(root):
    return {path.lstat().st_ino for path in root.rglob("*")}


def modes(root):
    return {stat.S_IMODE(path.stat().st_mode) for path in root.rglob("*")}


@pytest.fixture
def create(sandbox, workspace):
    sandbox.channel.add_python(f"{PYTHON}.0")
    sandbox.channel.add("pip", subdir="noarch", noarch="generic")
    files = {f"{LIBRARY}/big/m{n}.py": f"x = {n}" for n in range(60)}
    files |= {f"lib/link{n}": File("../share/data", link=True) for n in range(60)}
    sandbox.channel.add("big", depends=["python"], files=files | {"share/data": "data"})
    sandbox.channel.add("small")
    sandbox.index.add("wheel", files={f"wheel/m{n}.py": f"y = {n}" for n in range(60)})
    sandbox.targets(**{k: {"arch": "x86_64", "install": v} for k, v in TARGETS.items()})

    def make(name, *more, target="usual", pip=("wheel",), **options):
        sandbox.recipe(name, python=PYTHON, dependencies=["big", *more], pip=list(pip))
        return Path(workspace(**options).create(name, target=target).prefix)

    return make


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("place", [None, "/dev/shm"], ids=["beside", "on another filesystem"])
def test_a_second_stack_costs_few_inodes(sandbox, workspace, create, place, target):
    with tempfile.TemporaryDirectory(dir=place or sandbox.path) as cache:
        first = create("first", target=target, cache=cache)
        second = create("second", "small", target=target, cache=cache)
        is_from_cache = target == "usual" and not place
        assert bool(list(Path(cache).glob("packages/*"))) is is_from_cache
        assert bool(list(sandbox.workspace.glob("envs/.store-*"))) is not is_from_cache
    assert len(inodes(second) - inodes(first)) < 0.2 * len(inodes(first))
    assert len(list(second.rglob("*.pyc"))) == 120
    for path in ("wheel/m1.py", f"wheel/__pycache__/m1.{sys.implementation.cache_tag}.pyc"):
        assert (first / LIBRARY / path).samefile(second / LIBRARY / path)
    allowed = 0o777 & ~int(TARGETS[target].get("umask", "022"), 8)
    assert {mode & 0o777 & ~allowed for mode in modes(second)} == {0}
    assert target != "read-only" or modes(second) == {0o440, 0o550}
    for name in ("first", "second"):
        assert workspace().create(name, target=target).status == "unchanged"


def test_targets_with_other_modes_share_no_file(create):
    prefixes = [create(name, target=name) for name in TARGETS]
    assert len(set().union(*map(inodes, prefixes))) == sum(len(inodes(each)) for each in prefixes)


def test_a_private_targets_store_is_private(sandbox, create):
    create("demo", target="umask")
    (store,) = sandbox.workspace.glob("envs/.store-*")
    assert stat.S_IMODE(store.stat().st_mode) & 0o777 == 0o750


def test_a_wheel_is_unpacked_and_compiled_once_and_then_needs_no_archive(
    sandbox, create, monkeypatch
):
    first = create("first")
    sandbox.recipe("second", python=PYTHON, dependencies=["big"], pip=["wheel"])
    sandbox.run("lock", "second", "--target", "usual")
    monkeypatch.setattr(wheel_archive, "unpack_wheel", None)
    for archive in sandbox.cache.glob("archives/*/*"):
        archive.unlink()
    second = create("second", offline=True)
    assert inodes(first / LIBRARY / "wheel") & inodes(second / LIBRARY / "wheel") == {
        file.stat().st_ino for file in (first / LIBRARY / "wheel").rglob("*.py*")
    }


def test_a_roots_store_is_filled_from_a_cache_that_has_lost_its_archives(sandbox, create):
    create("first")
    sandbox.recipe("second", python=PYTHON, dependencies=["big"], pip=["wheel"])
    sandbox.run("lock", "second", "--target", "umask")
    for archive in sandbox.cache.glob("archives/*/*"):
        archive.unlink()
    file = create("second", target="umask", offline=True) / LIBRARY / "wheel/m7.py"
    assert (file.read_text(), file.stat().st_nlink) == ("y = 7", 2)


def add_built(sandbox, member, content):
    """Publish the sdist `built`, whose wheel has one more member. `content` is an expression."""
    tree = source_tree("built")
    tree["backend.py"] += (
        "build = build_wheel\n"
        "def build_wheel(directory, config_settings=None, metadata_directory=None):\n"
        "    import os, zipfile\n"
        "    name, home = build(directory), os.environ['CONDA_PREFIX']\n"
        "    with zipfile.ZipFile(os.path.join(directory, name), 'a') as wheel:\n"
        f"        wheel.writestr({member!r}, {content})\n"
        "    return name\n"
    )
    sandbox.index.add_sdist("built", tree=tree)


def test_a_built_wheel_is_shared_but_for_the_files_that_name_the_prefix(sandbox, create):
    add_built(sandbox, "built_home.py", "'HOME = %r' % home")
    first, second = (create(name, pip=["built"]) for name in ("first", "second"))
    assert (first / LIBRARY / "built.py").samefile(second / LIBRARY / "built.py")
    for prefix in (first, second):
        assert (prefix / LIBRARY / "built_home.py").read_text() == f"HOME = '{prefix}'"
        assert_record_is_true(prefix, "built")


def test_memory_does_not_grow_with_a_wheels_size(sandbox, create, monkeypatch):
    size = 40 << 20
    add_built(sandbox, "built.bin", f"home.encode() + bytes({size})")
    sandbox.index.add("large", files={"large.bin": bytes(size)})
    create("first", pip=["built", "large"])
    shutil.rmtree(sandbox.cache / "packages")
    peaks, run = [], Installer.run

    def measured(installer):
        tracemalloc.start()
        try:
            return run(installer)
        finally:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    monkeypatch.setattr(Installer, "run", measured)
    prefix = create("again", pip=["built", "large"])
    assert (prefix / LIBRARY / "built.bin").read_bytes().startswith(bytes(prefix))
    assert max(peaks) < size / 3


def test_gc_frees_a_wheel_that_was_built_again(sandbox, workspace, create):
    add_built(sandbox, "when.py", "'WHEN = %r' % os.urandom(8)")
    create("demo", pip=["built"])
    newest = Path(workspace().create("demo", target="usual", rebuild=True).prefix)
    workspace().gc(keep=1)
    (kept,) = sandbox.cache.glob("packages/*/files/**/when.py")
    assert kept.samefile(newest / LIBRARY / "when.py")


def test_a_build_finds_writable_files_and_leaves_shared_ones(sandbox, create):
    files = f"[os.environ['CONDA_PREFIX'] + end for end in ('/share/data', '/{LIBRARY}/big/m1.py')]"
    sandbox.index.add_sdist(
        "built", on_build=f"assert all(os.stat(f).st_mode & 0o200 for f in {files})"
    )
    first = create("first", target="read-only")
    second = create("second", target="read-only", pip=["wheel", "built"])
    for path in ("share/data", f"{LIBRARY}/big/m1.py", f"{LIBRARY}/wheel/m1.py"):
        assert (first / path).samefile(second / path)


def test_the_wheel_that_serves_for_a_rival_is_shared_with_its_bytecode(sandbox, create):
    for name in ("cv", "cv-headless"):
        files = {f"cv/m{n}.py": f"x = {n}" for n in range(5)} | {"cv/__init__.py": f"v = {name!r}"}
        sandbox.index.add(name, files=files)
    sandbox.index.add("user", requires=["cv-headless"])
    first, alone = create("first", pip=["cv", "user"]), create("alone", pip=["cv"])
    files = [file.relative_to(first) for file in (first / LIBRARY / "cv").rglob("*.py*")]
    assert len(files) == 12 and all((first / file).samefile(alone / file) for file in files)


def test_bytecode_that_one_install_could_not_keep_is_kept_by_the_next(sandbox, create):
    hook = f'echo "x = 0" > "$PREFIX/{LIBRARY}/big/m1.py"'
    sandbox.channel.add("editor", depends=["big"], files={"bin/.editor-post-link.sh": hook})
    edited, second, third = create("first", "editor"), create("second"), create("third", "small")
    compiled = f"{LIBRARY}/big/__pycache__/m%d.{sys.implementation.cache_tag}.pyc"
    assert (second / (compiled % 1)).samefile(third / (compiled % 1))
    assert not (edited / (compiled % 1)).samefile(third / (compiled % 1))
    assert (edited / (compiled % 2)).samefile(third / (compiled % 2))


def test_files_get_the_group_of_their_own_directory(sandbox, create):
    if os.geteuid():
        missing("root")
    (team := sandbox.workspace / "envs/team").mkdir(parents=True)
    os.chown(team, -1, 61000)
    team.chmod(0o2750)
    first = create("first", target="umask")
    subprocess.run(["chgrp", "-R", "61001", first], check=True)
    for name, gid in (("team", 61000), ("later", os.getegid())):
        prefix = create(name, target="umask")
        assert {path.lstat().st_gid for path in prefix.rglob("*")} == {gid}
        assert (prefix / LIBRARY / "wheel/m1.py").stat().st_nlink == 2


def assert_record_is_true(prefix, name):
    (record,) = (prefix / LIBRARY).glob(f"{name}-*.dist-info/RECORD")
    rows = list(csv.reader(record.read_text().splitlines()))
    assert len({path for path, _, _ in rows}) == len(rows)
    for path, stated, size in rows:
        content = (prefix / LIBRARY / path).read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        expected = ("", "") if path.endswith("/RECORD") else (f"sha256={digest}", str(len(content)))
        assert (stated, size) == expected, path
    return {path for path, _, _ in rows}


def test_scripts_and_record_belong_to_each_prefix(sandbox, create):
    files = {
        "tool.py": "def main():\n    print(__file__)\n",
        "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
        "tool-1.0.data/scripts/old": "#!python\nimport tool\n",
        "tool-1.0.data/data/share/tool/a,b.txt": "text",
    }
    sandbox.index.add("tool", files=files)
    for prefix in (create(name, pip=["tool"]) for name in ("first", "second")):
        for name in ("tool", "old"):
            assert f"{prefix}/bin/python" in (prefix / "bin" / name).read_text()
        said = subprocess.check_output(["sh", "-c", "bin/python bin/tool"], cwd=prefix, text=True)
        assert said == f"{prefix}/{LIBRARY}/tool.py\n"
        listed = assert_record_is_true(prefix, "tool")
        assert listed >= {"tool.py", "../../../bin/tool", "../../../share/tool/a,b.txt"}


def test_the_checks_read_a_file_once_and_again_when_it_changes(
    sandbox, workspace, create, monkeypatch
):
    read = []
    for module, name in ((python_imports, "_statements"), (binaries, "read_elf")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda it, real=real: read.append(it) or real(it))
    compiler = [require("gcc"), "-shared", "-nostdlib", "-xc", "-", "-o", sandbox.path / "one.so"]
    subprocess.run(compiler, input=b"int one;", check=True)
    library = (sandbox.path / "one.so").read_bytes()
    sandbox.index.add("one", files={"one.py": "import os  # of one\n", "one_lib.so": library})

    def readings():
        found = sum("# of one" in each or "one_lib.so" in each for each in read)
        read.clear()
        return found

    create("first", pip=["one"])
    assert readings() == 2
    second = create("second", "small", pip=["one"])
    workspace().verify(second, static=True)
    assert readings() == 0
    for kept in sandbox.cache.glob("packages/*/facts-*"):
        kept.write_bytes(kept.read_bytes().replace(b'"os"', b'"io"'))
    workspace().verify(second, static=True)
    assert readings() == 2
    (second / LIBRARY / "one.py").unlink()
    (second / LIBRARY / "one.py").write_text("import io  # of one\n")
    sandbox.run("verify", second, "--static", code=1)
    assert readings() == 1


@pytest.mark.parametrize("target", ["usual", "read-only"])
def test_gc_frees_an_entry_with_its_last_user(sandbox, workspace, create, target):
    def entries():
        places = (sandbox.cache, *sandbox.workspace.glob("envs/.store-*"))
        return {entry for place in places for entry in place.glob("packages/*")}

    def withdraw(name):
        workspace().retire(name, target=target)
        (sandbox.workspace / f"recipes/{name}.yaml").unlink()
        subprocess.run(["rm", "-r", sandbox.workspace / "locks" / name], check=True)
        return workspace().gc(keep=0)

    first = create("first", target=target)
    common = entries()
    create("second", "small", target=target)
    (own,) = entries() - common
    assert not workspace().gc(keep=0).cache_entries
    assert str(own) in withdraw("second").cache_entries
    assert entries() == common
    assert {result.status for result in workspace().verify(first).results} == {"passed"}
    size = sum(file.stat().st_size for file in (first / LIBRARY / "wheel").rglob("*.py*"))
    assert withdraw("first").freed_bytes > size
    assert not entries()


def test_the_work_of_a_create_does_not_grow_with_the_root(sandbox, workspace):
    sandbox.targets(shared={"arch": "x86_64", "install": {"read_only": True}})
    names, touched = [f"p{number}" for number in range(6)], []

    def create(name, *packages):
        sandbox.recipe(name, dependencies=list(packages))
        return Path(workspace().create(name, target="shared", verify=False).prefix)

    for name in names:
        sandbox.channel.add(name, files={f"share/{name}": name, f"etc/{name}": name})
    singles = {name: create(name, name) for name in names}
    with pytest.MonkeyPatch.context() as patch:
        real = os.lstat
        patch.setattr(os, "lstat", lambda path, **k: touched.append(path) or real(path, **k))
        whole = create("whole", *names)
    for name, single in singles.items():
        assert not [path for path in touched if f"{single}/share" in str(path)]
        assert (whole / "share" / name).samefile(single / "share" / name)
        assert (whole / "etc" / name).stat().st_nlink == 1
