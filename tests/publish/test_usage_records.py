"""On default settings, `gc` knows of the shells, jobs and layers that use a generation."""

import json
import os
import signal
import stat
import subprocess
import time
from contextlib import contextmanager

import pytest

from envbuild.model.usage import Use, write_record
from envbuild.operations import gc
from envbuild.util import path_probe
from tests.activation.shells import SHELLS, Session
from tests.publish.test_gc_users import DAY, why_spared
from tests.support.tools import missing, require


def replaced(site, name="a"):
    generations = []
    for version in "12":
        site.stack(name, version)
        site.sync()
        generations.append(site.box.current(name))
    return generations[0]


@contextmanager
def idle_shell(site, generation):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash"], env=site.box.env, cwd="/", **pipes) as shell:
        shell.stdin.write(f". {generation}/activate.sh; echo ready\n")
        shell.stdin.flush()
        assert shell.stdout.readline() == "ready\n"
        yield


def test_an_idle_shell_on_this_host_keeps_its_generation_until_it_ends(site):
    old = replaced(site)
    with idle_shell(site, old):
        site.box.run("run", old, "--", "true")
        assert "loaded it" in why_spared(site, old)
        for record in (site.root / ".usage").iterdir():
            os.utime(record, (time.time() - 30 * DAY,) * 2)
        assert "loaded it" in why_spared(site, old)
    assert why_spared(site, old) is None


@pytest.mark.parametrize("kind", [*SHELLS, "lmod-bash", "tcl-bash"])
def test_every_kind_of_activation_on_another_node_leaves_a_record(site, kind):
    old = replaced(site)
    Session(kind, site.box.path).activate(old).run()
    (record,) = (site.root / ".usage").iterdir()
    record.rename(record.with_name(record.name.rpartition("@")[0] + "@node7"))
    assert "loaded it" in why_spared(site, old)


def test_a_job_script_keeps_its_generation(site):
    old = replaced(site)
    site.box.run("job", old, "-o", "train.sbatch", "--", "true")
    assert "a job of" in why_spared(site, old)


def test_users_can_write_to_one_directory_of_the_root_and_cannot_list_it(site):
    replaced(site)
    modes = {path: path.lstat().st_mode for path in site.root.rglob("*") if not path.is_symlink()}
    writable = {path.name: stat.S_IMODE(mode) for path, mode in modes.items() if mode & 0o022}
    assert writable == {".usage": 0o1733}


def test_records_can_be_turned_off(site):
    site.box.targets(nodes={"arch": "x86_64", "install": {"usage": "none"}})
    site.box.run("run", replaced(site), "--", "true")
    site.box.run("job", "a", "--", "true")
    assert not (site.root / ".usage").exists()
    assert site.api.published()[0].users is None


@pytest.mark.parametrize(("usage", "days"), [(None, 90), ("none", 90), ("own", 14)])
def test_a_plain_gc_waits_longer_unless_the_target_has_a_directory_of_its_own(site, usage, days):
    usage = str(site.box.home) if usage == "own" else usage
    site.box.targets(nodes={"arch": "x86_64", "install": {"usage": usage} if usage else {}})
    old = replaced(site)
    site.api.retire("a")
    file = old.parent / ".history.json"
    history = json.loads(file.read_text())
    for age, count in ((days - 1, 0), (days + 1, 2)):
        published = [[name, at - age * DAY] for name, at in history["published"]]
        file.write_text(json.dumps(history | {"published": published}))
        assert len(site.api.gc().generations) == count


@pytest.mark.parametrize("sign", ["record", "process"])
def test_gc_looks_again_before_each_removal(site, monkeypatch, sign):
    first, second = replaced(site, "a"), replaced(site, "b")
    remove, started = gc.remove_generation, []

    def remove_slowly(path, kept):
        if sign == "record":
            write_record(str(site.root / ".usage"), second, Use.JOB, "train")
        else:
            started.append(subprocess.Popen(["sleep", "600"], cwd=second))
        remove(path, kept)

    monkeypatch.setattr(gc, "remove_generation", remove_slowly)
    try:
        result = site.api.gc(keep=1)
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert (result.generations, str(second) in dict(result.spared)) == ([str(first)], True)


def test_a_layer_on_a_dead_file_server_is_spared_and_hangs_nothing(site, monkeypatch):
    old, image, home = replaced(site), site.box.path / "homes.squashfs", site.box.path / "homes"
    home.mkdir()
    subprocess.run([require("mksquashfs"), home, image], check=True, capture_output=True)
    server = subprocess.Popen([require("squashfuse"), "-f", image, home])
    try:
        while not os.path.ismount(home):
            if server.poll() is not None:
                missing("FUSE")
        server.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(path_probe, "_FIRST_WAIT_SECONDS", 0.2)
        write_record(str(site.root / ".usage"), old, Use.LAYER, f"{home}/ada/env")
        assert f"{home}/ada/env" in why_spared(site, old)
    finally:
        server.send_signal(signal.SIGCONT)
        server.terminate()
        server.wait()
