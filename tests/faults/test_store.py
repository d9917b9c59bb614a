"""No damage to a store reaches a new generation, and no failure while filling it loses anything."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuild.install import stores, wheel_archive
from envbuild.install.sharing import overlay
from envbuild.operations import gc
from envbuild.util import host, processes
from envbuild.util.files import remove
from tests.faults.test_kills import KILLER
from tests.support.channel import site_packages
from tests.support.tools import missing, require

pytestmark = pytest.mark.thorough

PYTHON = "{}.{}".format(*sys.version_info)
LIBRARY = site_packages(PYTHON)
STORES = {"cache": {}, "root": {"umask": "027"}}
MODULES = {"from_conda": "x = 'conda'\n", "from_wheel": "x = 'wheel'\n"}


@pytest.fixture(params=STORES)
def box(request, sandbox):
    sandbox.targets(nodes={"arch": "x86_64", "install": STORES[request.param]})
    sandbox.channel.add_python(f"{PYTHON}.0")
    sandbox.channel.add("pip", subdir="noarch", noarch="generic")
    files = {f"{LIBRARY}/from_conda.py": MODULES["from_conda"]}
    sandbox.channel.add("alpha", depends=["python"], files=files)
    sandbox.index.add("beta", files={"from_wheel.py": MODULES["from_wheel"]})
    for name in ("first", "second"):
        sandbox.recipe(name, python=PYTHON, dependencies=["alpha"], pip=["beta"])
    sandbox.run("lock", "first", "second", "--target", "nodes")
    return sandbox


def create(box, name, *options):
    return Path(box.json("create", name, "--target", "nodes", *options)["prefix"])


def stored(box, name):
    """Return a module's file in the store that serves the target."""
    places = (box.cache, *box.workspace.glob("envs/.store-*"))
    (file,) = (file for place in places for file in place.glob(f"packages/*/files/**/{name}.py"))
    return file


def entry_of(file):
    return next(folder for folder in file.parents if folder.parent.name == "packages")


def assert_whole(box, prefix):
    code = "import from_conda as a, from_wheel as b; print(a.x, b.x)"
    assert subprocess.check_output([prefix / "bin/python", "-B", "-c", code]) == b"conda wheel\n"
    for name, text in MODULES.items():
        assert (prefix / LIBRARY / f"{name}.py").read_text() == text
    box.run("verify", prefix, "--static")


def overwrite(file, content, *, keeping_its_time=False):
    before = file.stat()
    file.chmod(0o644)
    file.write_bytes(content)
    file.chmod(before.st_mode)
    if keeping_its_time:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def spoil_bytecode(file, **how):
    (compiled,) = entry_of(file).glob("bytecode-*/files/*")
    overwrite(compiled, re.sub(b"\x05(conda|wheel)", b"\x05wrong", compiled.read_bytes()), **how)


DAMAGE = {
    "edited": lambda file: overwrite(file, b"x = 'wrong'\n"),
    "cut": lambda file: overwrite(file, b"", keeping_its_time=True),
    "lost": Path.unlink,
    "writable": lambda file: file.chmod(0o666),
    "no note": lambda file: (entry_of(file) / "note.json").unlink(),
    "half a note": lambda file: os.truncate(entry_of(file) / "note.json", 40),
    "no files": lambda file: remove(entry_of(file) / "files"),
    "bytecode": spoil_bytecode,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_noticed_even_with_no_checks(box, damage):
    create(box, "first", "--no-verify")
    for name in MODULES:
        DAMAGE[damage](stored(box, name))
    second = create(box, "second", "--no-verify", "--offline")
    assert_whole(box, second)
    for name in MODULES:
        assert (second / LIBRARY / f"{name}.py").samefile(stored(box, name))
        assert not stored(box, name).stat().st_mode & 0o222


@pytest.mark.parametrize("options", [(), ("--prefix", "mine")])
def test_an_edit_that_keeps_size_and_time_is_noticed(box, options):
    first = create(box, "first")
    for name, text in MODULES.items():
        overwrite(first / LIBRARY / f"{name}.py", text.upper().encode(), keeping_its_time=True)
    assert_whole(box, create(box, "second", *options))
    box.run("verify", first, "--static", code=1)


def test_such_an_edit_of_bytecode_is_noticed_too(box):
    create(box, "first")
    for name in MODULES:
        spoil_bytecode(stored(box, name), keeping_its_time=True)
    assert_whole(box, create(box, "second"))


def test_such_an_edit_reaches_no_layer_and_no_image(box):
    box.recipe("bare", python=PYTHON)
    box.run("create", "bare", "--target", "nodes")
    for command in (
        ["extend", "bare", "layer", "--pip", "beta"],
        ["image", "first", "--target", "nodes", "--format", "tar", "-o", "env.tar"],
    ):
        box.run("create", "first", "--target", "nodes", "--prefix", f"for-{command[0]}")
        (file,) = box.cache.glob("packages/*/files/**/from_wheel.py")
        overwrite(file, file.read_bytes().upper(), keeping_its_time=True)
        box.run(*command)
        assert file.read_text() == MODULES["from_wheel"]


WRITERS = {
    "a checked import": lambda box, code: box.index.add("writer", files={"writer.py": code}),
    "a build": lambda box, code: box.index.add_sdist("writer", on_build=code),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_what_runs_during_a_create_changes_no_other_generation(box, writer):
    first = create(box, "first")
    files = f"[os.environ['CONDA_PREFIX'] + '/{LIBRARY}/%s.py' % name for name in {list(MODULES)}]"
    edit = "(os.chmod(file, 0o644), open(file, 'a').write('#'))"
    WRITERS[writer](box, f"import os; [{edit} for file in {files}]")
    waivers = [{"check": "files", "reason": "it edits them"}]
    keys = {"dependencies": ["alpha"], "pip": ["beta", "writer"], "checks": {"waive": waivers}}
    box.recipe("third", python=PYTHON, **keys)
    third = create(box, "third")
    assert all((third / LIBRARY / f"{name}.py").read_text().endswith("#") for name in MODULES)
    assert_whole(box, first)
    assert not any(stored(box, name).stat().st_mode & 0o222 for name in MODULES)


@pytest.mark.parametrize("has_overlay", [True, False])
def test_a_checked_command_changes_no_other_generation(box, monkeypatch, has_overlay):
    if not has_overlay:
        monkeypatch.setattr(overlay, "can_copy_up", lambda directories: False)
    first = create(box, "first")
    command = f'echo "x = 0" >> "$CONDA_PREFIX/{LIBRARY}/from_wheel.py" || true'
    keys = {"dependencies": ["alpha"], "pip": ["beta"], "checks": {"commands": [command]}}
    box.recipe("third", python=PYTHON, **keys)
    third = create(box, "third")
    assert_whole(box, first)
    assert (third / LIBRARY / "from_conda.py").samefile(first / LIBRARY / "from_conda.py")


def test_a_foreign_generation_whose_wheel_has_a_hook_shares_nothing(box):
    box.index.add("hook", files={"hook-1.0.data/data/etc/conda/activate.d/a.sh": "true"})
    box.targets(future={"arch": "x86_64", "glibc": "2.99"})
    box.recipe("third", python=PYTHON, pip=["beta", "hook"])
    box.run("create", "third", "--target", "future", "--foreign")
    assert (box.current("third") / LIBRARY / "from_wheel.py").stat().st_nlink == 1


@pytest.mark.parametrize("name", ["first", "second"])
def test_gc_leaves_the_entries_that_an_install_has_just_taken(box, monkeypatch, name):
    file = create(box, "first") / LIBRARY / "from_wheel.py"
    inode = file.stat().st_ino
    box.run("retire", "first", "--target", "nodes")
    shutil.rmtree(box.workspace / "locks")
    survey = gc._survey_cache

    def survey_and_install(*arguments):
        found = survey(*arguments)
        if any(entry.parent.name == "packages" for entry in found.unused):
            box.run("create", name, "--target", "nodes", spawn=True)
        return found

    monkeypatch.setattr(gc, "_survey_cache", survey_and_install)
    box.run("gc", "--keep", "0")
    assert file.exists() is (name == "first")
    assert stored(box, "from_wheel").stat().st_ino == inode
    assert_whole(box, box.current(name))


@pytest.fixture
def with_workers(monkeypatch):
    monkeypatch.setattr(stores, "_BYTES_FOR_WORKERS", 0)
    monkeypatch.setattr(stores, "_BATCHES_FOR_WORKERS", 0)
    monkeypatch.setattr(host, "cores", lambda: 2)


def test_other_processes_unpack_and_hash_as_this_one_does(box, with_workers, monkeypatch):
    monkeypatch.setattr(wheel_archive, "_unpack", None)  # Only another process can do it now.
    first = create(box, "first")
    overwrite(first / LIBRARY / "from_wheel.py", b"x = 'wrong'\n", keeping_its_time=True)
    assert_whole(box, create(box, "second"))
    box.index.add("bad", files={"bad-1.0.data/elsewhere/x": ""})
    box.recipe("third", python=PYTHON, pip=["bad"])
    said = box.run("create", "third", "--target", "nodes", code=5).stderr
    assert "cannot install bad-1.0-py3-none-any.whl" in said


def test_a_worker_that_dies_fails_the_install_and_loses_nothing(box, with_workers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(processes, "_WORKER", "import os; os.kill(os.getpid(), 9)")
        assert "status -9" in box.run("create", "first", "--target", "nodes", code=5).stderr
    assert_whole(box, create(box, "first"))


def test_installs_that_fill_one_store_at_once_share_it(box):
    def install(name):
        box.run("create", name, "--target", "nodes", spawn=True)
        return box.current(name)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(install, ["first", "second"])
    for prefix in (first, second):
        assert_whole(box, prefix)
    assert (first / LIBRARY / "from_wheel.py").samefile(second / LIBRARY / "from_wheel.py")


@pytest.mark.parametrize("points", [5, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("options", [(), ("--rebuild",)], ids=["filling", "refilling"])
def test_a_kill_at_any_point_leaves_no_half_entry_in_use(box, monkeypatch, options, points):
    monkeypatch.setattr(gc, "_SCRATCH_SECONDS", 0)
    command = ["create", "second", "--target", "nodes", "--no-verify", *options]

    def run_until(point):
        for path in (box.cache / "packages", box.workspace / "envs"):
            remove(path)
        first = create(box, "first", "--no-verify") if options else None
        argv = [sys.executable, KILLER, str(point), "0", "9", *box.command(*command)[3:]]
        return first, subprocess.run(argv, cwd=box.workspace, env=box.env, capture_output=True)

    run_until(0)  # It downloads, which later runs do not.
    changes, chance = int(run_until(0)[1].stdout.split()[-1]), random.Random(points)
    for step in range(points):
        # The store is filled in the first half.
        first, done = run_until(1 + int((step + chance.random()) * changes / points / 2))
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert_whole(box, create(box, "second", "--no-verify"))
        if first:
            assert_whole(box, first)
        box.run("gc")
        assert not [
            *box.cache.rglob(".envbuild-tmp-*/*"),
            *box.workspace.rglob(".envbuild-tmp-*/*"),
        ]


@pytest.mark.parametrize("room", [1000, 2600], ids=["for no archive", "for the archive alone"])
def test_a_disk_that_fills_while_a_wheel_is_unpacked_loses_nothing(box, room):
    if subprocess.run([require("unshare"), "-rm", "true"]).returncode:
        missing("user namespaces")
    box.index.add("large", files={"large.py": f"# {os.urandom(1_000_000).hex()}"})
    box.recipe("second", python=PYTHON, dependencies=["alpha"], pip=["beta", "large"])
    box.run("lock", "second", "--target", "nodes")
    (disk := box.path / "disk").mkdir()
    steps = f"""
        mount -t tmpfs -o size={room + 10_000}k none {disk}
        head -c 10000k /dev/zero > {disk}/filler
        envbuild() {{ "$PYTHON" -m envbuild --channels "$CHANNELS" "$@" --target nodes; }}
        envbuild create first
        envbuild create second 2> full.txt || echo "exit $?" >> full.txt
        envbuild verify first
        rm {disk}/filler
        envbuild create second
        envbuild verify second
    """
    env = box.env | {"ENVBUILD_ROOT": f"{disk}/envs", "ENVBUILD_CACHE_DIR": f"{disk}/cache"}
    env |= {"PYTHON": sys.executable, "CHANNELS": str(box.channels_file)}
    subprocess.run(["unshare", "-rm", "sh", "-ec", steps], cwd=box.workspace, env=env, check=True)
    said = (box.workspace / "full.txt").read_text()
    assert "out of disk space" in said and str(disk) in said and said.endswith("exit 5\n")


def test_a_filesystem_with_no_hard_links_gets_copies_and_no_second_store(box, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    assert_whole(box, create(box, "first"))
    assert not list(box.workspace.glob("envs/.store-*"))
