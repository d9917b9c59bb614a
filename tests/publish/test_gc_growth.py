"""`gc`'s work grows in step with the generations, the processes and the usage records."""

import cProfile
import itertools
import json
import os
import pstats
import shutil
import subprocess
import threading

import pytest

from envbuild import Reporter
from envbuild.model.usage import Use, record_stem, write_record
from envbuild.publish import host_processes, usage_records
from envbuild.publish.host_processes import HostProcesses
from envbuild.publish.usage_records import UsageRecords
from envbuild.util import ration
from tests.support.waiting import eventually

SECOND = 1_000_000_000


@pytest.fixture
def never_due(monkeypatch):
    """No ration allows a second look at everything, so the clock decides nothing."""
    monkeypatch.setattr(ration, "_REST_FOR_EACH_SECOND", 1e12)


@pytest.fixture
def proc(tmp_path, monkeypatch):
    """A stand-in for /proc."""
    monkeypatch.setattr(host_processes, "PROC", tmp_path / "proc")
    (tmp_path / "proc/sys/kernel").mkdir(parents=True)
    return tmp_path / "proc"


def start(proc, pid, command):
    (proc / f"{pid}/fd").mkdir(parents=True, exist_ok=True)
    files = {"stat": f"{pid} (x)" + " 1" * 50, "status": f"Name:\tx\nTgid:\t{pid}\n", "comm": "x"}
    for name, text in (files | {"cmdline": command, "environ": "", "maps": ""}).items():
        (proc / str(pid) / name).write_text(text)
    (proc / "sys/kernel/ns_last_pid").write_text(str(pid))


def calls_to_collect(site, proc, current, count):
    """Count gc's calls for `count` old generations, each with a process and a finished load."""
    old = [current.with_name(f"{number:012x}") for number in range(count)]
    for number, path in enumerate(old):
        shutil.copytree(current, path, symlinks=True)
        start(proc, 1000 + number, f"{path}/bin/tool" if number % 10 == 0 else f"/bin/t{number}")
        stem = record_stem(str(site.root / ".usage"), path, Use.LOAD)
        with open(f"{stem}user@{os.uname().nodename}", "w") as record:
            record.write("999999999\n")  # No process has this id.
    history = {"published": [[path.name, 1] for path in (*old, current)]}
    (current.parent / ".history.json").write_text(json.dumps(history))
    with cProfile.Profile() as profile:
        removed = site.api.gc(keep=1).generations
    assert sorted(removed) == [str(path) for number, path in enumerate(old) if number % 10]
    for path in old[::10]:
        shutil.rmtree(path)
    return pstats.Stats(profile).total_calls


def test_each_further_generation_and_process_costs_the_same(site, proc, never_due, monkeypatch):
    monkeypatch.setattr(usage_records, "monotonic", itertools.count(step=10).__next__)
    site.stack("a")
    site.sync(verify=False)
    counts = (10, 10, 20, 110)  # The first run also pays for imports.
    _, few, more, many = (calls_to_collect(site, proc, site.box.current("a"), n) for n in counts)
    assert (many - more) / 90 < (more - few) / 10 * 1.003


def test_a_new_process_is_seen_with_no_look_at_all(tmp_path, never_due):
    processes = HostProcesses()
    with subprocess.Popen(["cat"], cwd=tmp_path, stdin=subprocess.PIPE) as child:
        processes.look_again()
        assert [each.pid for each in processes.using(tmp_path)] == [child.pid]


def test_a_thread_is_no_process(tmp_path, never_due):
    processes, ended = HostProcesses(), threading.Event()
    thread = threading.Thread(target=ended.wait)
    with open(tmp_path / "file", "w"):
        thread.start()
        processes.look_again()
        ended.set()
    assert processes.using(tmp_path) == []


def test_an_old_process_that_becomes_another_program_is_seen_when_due(tmp_path):
    script, pipe = 'read where; exec cat - "$where"', subprocess.PIPE
    (tmp_path / "file").touch()
    with subprocess.Popen(["sh", "-c", script], stdin=pipe, text=True) as child:
        processes = HostProcesses()
        assert processes.using(tmp_path) == []
        print(tmp_path / "file", file=child.stdin, flush=True)
        eventually(lambda: processes.look_again() or processes.using(tmp_path), "the new program")
    eventually(lambda: processes.look_again() or not processes.using(tmp_path), "its end")


@pytest.mark.parametrize("ids", ["wrapped", "untold"])
def test_all_processes_are_looked_at_where_ids_do_not_tell(proc, tmp_path, never_due, ids):
    start(proc, 500, "init")
    processes = HostProcesses()
    start(proc, 300, f"{tmp_path}/env/bin/python")
    if ids == "untold":
        (proc / "sys/kernel/ns_last_pid").unlink()
    processes.look_again()
    assert [each.pid for each in processes.using(tmp_path / "env")] == [300]


def test_a_path_counts_wherever_it_starts_but_only_where_it_ends(proc, tmp_path):
    env = tmp_path / "my env+1"
    commands = [f"-I{env}/include", f"A={env}:/bin", f"{env}-1/bin", f"{env}.old", "/my env+1"]
    for pid, command in enumerate(commands, 1):
        start(proc, pid, command)
    assert [each.pid for each in HostProcesses().using(env)] == [1, 2]


@pytest.mark.parametrize(
    ("times", "waited", "is_due"),
    [
        pytest.param((SECOND + 1, SECOND + 2), 10, False, id="the time moves"),
        pytest.param((SECOND + 1, SECOND + 1), 0.001, False, id="within a fine tick"),
        pytest.param((SECOND, SECOND), 0.9, False, id="within a coarse tick"),
        pytest.param((SECOND, SECOND), 10, True, id="the time comes late"),
    ],
)
def test_a_new_record_is_seen(tmp_path, monkeypatch, times, waited, is_due):
    monkeypatch.setattr(ration.Ration, "is_due", is_due)
    monkeypatch.setattr(usage_records, "_change_time", lambda folder: times[0])
    monkeypatch.setattr(usage_records, "monotonic", lambda: 0)
    records, usage, generation = UsageRecords(Reporter()), str(tmp_path), tmp_path / "a/b/c"
    assert records.of_generation(usage, generation) == []
    monkeypatch.setattr(usage_records, "monotonic", lambda: waited)
    records.look_again(usage)
    write_record(usage, generation, Use.JOB, "train")
    monkeypatch.setattr(usage_records, "_change_time", lambda folder: times[1])
    records.look_again(usage)
    assert [each.subject() for each in records.of_generation(usage, generation)] == ["train"]
