"""One stack at a time, whether it came by script, module or `run`."""

import random
import shlex

import pytest

from envbuild.activation.environment import activated, without_stack
from tests.activation.prefixes import HOOK, make_lock_directory, make_prefix, write_files
from tests.activation.shells import SHELLS, SYSTEM_PATH, SYSTEMS, Session, publish, visible

pytestmark = pytest.mark.thorough

MINE = {"CFLAGS": "-O2", "BOTH": "my:own", "PLAIN": "mine", "PYTHONHOME": "/other", "CPATH": "/inc"}


@pytest.fixture
def stacks(tmp_path):
    read = "export ONLY_A=1 LD_LIBRARY_PATH=$CONDA_PREFIX/lib:$LD_LIBRARY_PATH"
    run = 'case $PLAIN in *) export SAW="$PLAIN ${ONLY_A-none}" PATH=$PATH:$CONDA_PREFIX/x ;; esac'
    files = {"a": {HOOK: read, "include/libaio.h": ""}, "b": {HOOK: run}}
    return {
        name: make_prefix(tmp_path / name, own, name=name, env={"BOTH": name, "PLAIN": name})
        for name, own in files.items()
    }


OTHER_SHELLS = ["lmod-tcsh", "tcl-tcsh", "lmod-fish", "tcl-zsh"]


@pytest.mark.parametrize(
    ("kind", "initialised"),
    [(kind, True) for kind in (*SYSTEMS, *OTHER_SHELLS)]
    + [(kind, False) for kind in SYSTEMS]
    + [pytest.param(kind, False, marks=pytest.mark.slow) for kind in OTHER_SHELLS],
)
def test_random_sequences_leave_no_mix_and_no_leftover(kind, initialised, stacks, tmp_path):
    choose = random.Random(f"{kind}{initialised}").choice
    session = Session(kind, tmp_path, initialised=initialised).look()
    for prefix in stacks.values():
        session.source(prefix).look().source(prefix, "deactivate")
    history, expected, active = [], [], (None, None)
    for _ in range(24):
        verb = choose(["load", "load", "activate", "activate", "unload", "deactivate"])
        history.append((verb, name := choose("ab")))
        if verb in ("load", "unload"):
            session.module(f"{verb} {publish(stacks[name], session.modulefiles)}")
        else:
            session.source(stacks[name], verb)
        if verb in ("load", "activate"):
            active = (verb, name)
        elif active == ("load", name) if verb == "unload" else active[0] == "activate":
            active = (None, None)
        session.look()
        expected.append(active[1])
    session.source(stacks["a"], "deactivate").module("purge").look()
    outcome = session.run(quiet=False, **MINE)
    before, a, b, *during, after = outcome.looks
    assert (a["ONLY_A"], b["SAW"]) == ("1", "b none")
    for at, (name, seen) in enumerate(zip(expected, during, strict=True)):
        wanted = {None: before, "a": a, "b": b}[name]
        assert visible(seen) == visible(wanted), (history[: at + 1], outcome.stderr)
    assert after == before


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_script_takes_the_module_off_the_list(kind, stacks, tmp_path):
    session = Session(kind, tmp_path, initialised=True).activate(stacks["a"])
    session.do('echo "[$LOADEDMODULES]"').source(stacks["b"]).do('echo "[${LOADEDMODULES-}]"')
    assert session.run().stdout.split() == ["[a/linux-64-py3.11-cpu]", "[]"]


@pytest.mark.parametrize("kind", SYSTEMS)
def test_run_replaces_a_loaded_module(kind, stacks, tmp_path):
    command = shlex.join(activated(stacks["b"], ["printenv", "PATH", "CFLAGS", "SAW"]))
    outcome = Session(kind, tmp_path).activate(stacks["a"]).do(command).run(**MINE)
    path = f"{stacks['b']}/bin:{SYSTEM_PATH}:{stacks['b']}/x"
    assert outcome.stdout.splitlines() == [path, "-O2", "b none"]


@pytest.mark.parametrize("kind", ["bash", *SYSTEMS])
def test_checks_and_builds_get_the_environment_from_before_the_stack(kind, stacks, tmp_path):
    dump = "/usr/bin/env -0; echo SPLIT"
    outcome = Session(kind, tmp_path).look().activate(stacks["a"]).do(dump).run(**MINE)
    pairs = (entry.partition("=") for entry in outcome.stdout.split("\0")[:-1])
    left = visible(without_stack({name: value for name, _, value in pairs}))
    before = outcome.looks[0]
    assert {name: left.get(name) for name in before} == before
    assert not {"ONLY_A", "CONDA_PREFIX", "LD_LIBRARY_PATH", "LDFLAGS"} & left.keys()


def test_checks_and_builds_do_not_see_a_conda_environment(tmp_path):
    files = {
        "etc/conda/deactivate.d/x.sh": "export CC=$CONDA_BACKUP_CC",
        "etc/conda/env_vars.d/x.json": '{"DECLARED": "1"}',
    }
    top, base = write_files(tmp_path / "top", files), tmp_path / "base"
    environment = {
        "PATH": f"{top}/bin:{base}/bin:{top}-other/bin:/usr/bin",
        "CONDA_PREFIX": str(top),
        "CONDA_PREFIX_1": str(base),
        "CONDA_SHLVL": "2",
        "CC": "conda-cc",
        "CONDA_BACKUP_CC": "gcc",
        "CFLAGS": f"-O2 -isystem {top}/include -g",
        "GDAL_DATA": f"{top}/share",
        "DECLARED": "1",
    }
    expected = {"PATH": f"{top}-other/bin:/usr/bin", "CC": "gcc", "CFLAGS": "-O2 -g"}
    assert visible(without_stack(environment)) == expected


@pytest.mark.parametrize("kind", [*SHELLS, *SYSTEMS])
def test_beside_a_lock_a_leftover_prefix_gives_way_to_condas(kind, stacks, tmp_path):
    own = write_files(tmp_path / "own", {"bin/python": ""})
    session = Session(kind, tmp_path).activate(stacks["a"])
    session.export("CONDA_PREFIX", own).export("CONDA_SHLVL", "1")
    (during,) = session.source(make_lock_directory(tmp_path / "lock")).look().run().looks
    assert (during["PATH"], during["CONDA_PREFIX"]) == (f"{own}/bin:{SYSTEM_PATH}", str(own))
    assert "ONLY_A" not in during
