"""`gc` spares the generations that are in use, and the files that are not envbuild's."""

import os
import shutil
import subprocess
import time

import pytest

from envbuild.model.usage import Use, record_path, record_stem, remove_record, write_record
from tests.support.channel import File

DAY = 86400


@pytest.fixture
def usage(site):
    folder = site.box.path / "usage"
    folder.mkdir()
    site.box.targets(nodes={"arch": "x86_64", "install": {"usage": str(folder)}})
    return str(folder)


@pytest.fixture
def old(site, usage):
    """A generation that has been replaced."""
    with open(shutil.which("sleep"), "rb") as program:
        files = {"bin/sleep": File(program.read(), 0o755), "share/data": "1"}
    site.box.channel.add("a", "1", files=files)
    generations = []
    for version in "12":
        site.stack("a", version, target="nodes")
        site.sync(verify=False)
        generations.append(site.box.current("a"))
    return generations[0]


def why_spared(site, generation):
    result = site.api.gc(keep=1)
    assert generation.exists() != (str(generation) in result.generations)
    return dict(result.spared).get(str(generation))


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("way", ["program", "variable", "directory", "file"])
def test_a_process_on_this_host_keeps_its_generation(site, old, way):
    with (old / "share/data").open() as data:
        how = {
            "program": {"executable": old / "bin/sleep"},
            "variable": {"env": {"PATH": f"{old}/bin:/usr/bin:/bin"}},
            "directory": {"cwd": old / "share"},
            "file": {"stdin": data},
        }
        process = subprocess.Popen(["sleep", "600"], **how[way])
    try:
        assert f"process {process.pid} (sleep)" in why_spared(site, old)
    finally:
        process.kill()
        process.wait()
    assert why_spared(site, old) is None


def test_a_hold_lasts_until_it_is_released(site, old):
    site.api.hold(old)
    assert "held by" in site.box.run("gc", "--keep", "0").stdout
    site.api.hold("a")
    assert site.api.hold("a", release=True).still_held == [str(old)]
    assert "held by" in why_spared(site, old)
    assert site.api.hold("a", release=True).prefix == str(old)
    assert why_spared(site, old) is None


def test_a_layer_keeps_its_generation_for_as_long_as_it_exists(site, old, usage):
    layer = site.box.home / "project/env"
    layer.mkdir(parents=True)
    write_record(usage, old, Use.LAYER, str(layer))
    age(record_path(usage, old, Use.LAYER, str(layer)), 1000 * DAY)
    assert all(str(layer) in why_spared(site, old) for _ in range(2))
    shutil.rmtree(layer.parent)
    assert why_spared(site, old) is None


@pytest.mark.parametrize("end", ["removed", "expired"])
def test_a_job_keeps_its_generation(site, old, usage, end):
    write_record(usage, old, Use.JOB, "train.sbatch")
    assert "train.sbatch" in why_spared(site, old)
    if end == "removed":
        remove_record(usage, old, Use.JOB, "train.sbatch")
    else:
        age(record_path(usage, old, Use.JOB, "train.sbatch"), 31 * DAY)
    assert why_spared(site, old) is None


def test_a_recent_load_counts_only_where_its_processes_cannot_be_seen(site, old, usage):
    here, there = (
        f"{record_stem(usage, old, Use.LOAD)}user@{host}" for host in (os.uname().nodename, "node7")
    )
    ended = subprocess.run(["sh", "-c", "echo $$"], capture_output=True).stdout
    for path in (here, there):
        with open(path, "wb") as record:
            record.write(ended)
    assert "loaded it" in why_spared(site, old)
    age(there, 15 * DAY)
    assert why_spared(site, old) is None
    (listed,) = site.api.published()
    assert listed.users == 1
    assert listed.last_used == time.strftime("%FT%TZ", time.gmtime(os.stat(here).st_mtime))


def test_a_module_load_shows_in_the_published_list(site, old):
    assert [(each.users, each.last_used) for each in site.api.published()] == [(0, None)]
    site.load("lmod", "a", "modules/nodes")
    (listed,) = site.api.published()
    assert listed.users == 1
    assert listed.last_used[:10] in site.box.run("list", "--published").stdout


def test_no_record_can_stop_gc(site, old, usage):
    stem = record_stem(usage, old, Use.LAYER)
    os.mkfifo(f"{stem}pipe")
    os.mkdir(f"{stem}folder")
    os.symlink("/dev/zero", f"{stem}link")
    for name, data in (("huge", b""), ("binary", b"/\xff\0\x1b[2J"), ("long", b"/" + b"x" * 9000)):
        with open(stem + name, "wb") as file:
            file.write(data)
    os.truncate(f"{stem}huge", 1 << 36)
    os.utime(f"{stem}binary", (1 << 33, 1 << 33))
    assert why_spared(site, old) is None
    assert site.api.published()[0].last_used <= time.strftime("%FT%TZ", time.gmtime())


def test_a_missing_usage_directory_is_a_warning(site, old, usage):
    shutil.rmtree(usage)
    assert not write_record(usage, old, Use.JOB, "train.sbatch")
    assert why_spared(site, old) is None
    assert usage in site.heard.warnings[0]


def test_a_users_files_in_a_generation_are_kept_and_reported(site, old):
    theirs = [old / "notes.txt", old / "results/model.ckpt", old / "share/more"]
    for path in (*theirs, old / "share/__pycache__/a.cpython-311.pyc"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    planned = site.api.gc(keep=1, dry_run=True)
    assert site.api.gc(keep=1) == planned._replace(dry_run=False)
    assert planned.kept_files == list(map(str, theirs))
    assert sorted(path for path in old.rglob("*") if path.is_file()) == theirs
    site.stack("a", "1", target="nodes")
    site.sync(verify=False)
    site.api.gc(keep=0)
    assert [path.read_text() for path in theirs] == ["mine"] * 3
    assert site.heard.warnings == []


def test_only_what_can_be_made_again_passes_for_bytecode(site, old):
    theirs = [old / "mine" / name for name in ("__pycache__/notes.txt", "a.py", "only_copy.pyc")]
    for path in (*theirs, old / "mine/a.pyc", old / "mine/__pycache__/a.cpython-311.opt-1.pyc"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert site.api.gc(keep=1).kept_files == list(map(str, theirs))
    assert sorted(path for path in old.rglob("*") if path.is_file()) == theirs


def test_a_strangers_files_in_the_cache_are_kept_and_reported(site, old):
    names = ["thesis.tex", "users/user.json", f"listings/{'a' * 32}.txt", "packages/notes/a.txt"]
    names += [f"{kind}/{'b' * 64}/data.csv" for kind in ("archives", "packages", "builds")]
    theirs = [site.box.cache / name for name in names]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")
    result = site.api.gc(keep=1)
    assert result.cache_entries
    assert all(path.exists() for path in theirs)
    assert len(result.kept_files) == len(theirs)
    assert "thesis.tex" in site.box.run("gc").stdout


def test_freed_space_counts_no_file_that_is_still_linked_elsewhere(site):
    site.box.channel.add("big", files={"include/big": os.urandom(1_000_000)})
    for version in "12":
        site.box.channel.add("a", version, ["big"], files={"include/own": os.urandom(300_000)})
        site.stack("a", version)
        site.sync(verify=False)
    assert 600_000 < site.api.gc(keep=1).freed_bytes < 800_000  # The file, and its archive.


def test_a_lock_that_cannot_be_read_keeps_every_cached_package(site, old):
    file = site.box.lock_directory("a") / "stack.json"
    text = file.read_text()
    file.write_text(f"<<<<<<< ours\n{text}=======\n{text}>>>>>>> theirs\n")
    assert site.api.gc(keep=1).cache_entries == []
    file.write_text(text)
    assert site.api.gc(keep=1).cache_entries
