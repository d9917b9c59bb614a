"""What holds in every shell and module system."""

import re
import subprocess

import pytest

from envbuild.activation.environment import activated
from envbuild.activation.scripts import lock_scripts
from envbuild.model.activation import OneApi
from tests.activation.prefixes import HOOK, make_lock, make_lock_directory, make_prefix, write_files
from tests.activation.shells import EVERYWHERE, SHELLS, SYSTEM_PATH, Session, visible
from tests.support.tools import require

FILES = {
    "include/libaio.h": "",
    HOOK: """
        export OPAL_PREFIX=$CONDA_PREFIX OMP_NUM_THREADS=16 MKL_NUM_THREADS=16
        export LD_LIBRARY_PATH=$CONDA_PREFIX/lib/alpha:$LD_LIBRARY_PATH:
        export PATH=$PATH:$CONDA_PREFIX/libexec
        export CFLAGS="-isystem /a -isystem /b $CFLAGS"
        export ALPHA_CACHE=$HOME/alpha/$(whoami)
    """,
}
ENV = {"A": "a", "B": "b", "C": "c"}
BEFORE = {"B": "", "C": "old", "CFLAGS": "-O2", "OMP_NUM_THREADS": "4"}


@pytest.fixture
def prefix(tmp_path):
    return make_prefix(tmp_path / "env", FILES, env=ENV)


def assert_restored(kind, before, after):
    if kind.startswith("lmod"):  # Its pushenv restores an empty variable as unset.
        after = {"B": ""} | after
    assert after == before


def assert_active(during, prefix):
    assert during["PATH"] == f"{prefix}/bin:{SYSTEM_PATH}:{prefix}/libexec"
    assert during["CONDA_PREFIX"] == during["OPAL_PREFIX"] == str(prefix)
    assert during["LD_LIBRARY_PATH"] == f"{prefix}/lib/alpha"
    assert during["CFLAGS"] == f"-I{prefix}/include -isystem /a -isystem /b -O2"
    assert (during["OMP_NUM_THREADS"], during["MKL_NUM_THREADS"]) == ("4", "16")
    assert during["ALPHA_CACHE"] == f"{prefix.parent}/user/alpha/{during['USER']}"
    assert {name: during[name] for name in ENV} == ENV


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_twice_equals_once_and_deactivation_restores(kind, prefix, tmp_path):
    session = Session(kind, tmp_path).look().activate(prefix).look().activate(prefix).look()
    before, once, twice, after = session.deactivate(prefix).look().run(**BEFORE).looks
    assert_active(once, prefix)
    assert once["ENVBUILD_PREFIX"] == str(prefix)
    assert twice == once
    assert_restored(kind, before, after)


@pytest.mark.parametrize("kind", SHELLS)
def test_scripts_beside_a_lock_do_the_same(kind, tmp_path):
    prefix = write_files(tmp_path / "env", FILES)
    lock = make_lock_directory(tmp_path / "lock", env=ENV)
    session = Session(kind, tmp_path).look().activate(lock).look().activate(lock).look()
    outcome = session.deactivate(lock).look().run(**BEFORE, CONDA_PREFIX=prefix)
    before, once, twice, after = outcome.looks
    assert_active(once, prefix)
    assert twice == once
    assert after == before


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_a_foreign_prefix_runs_its_hooks_at_activation(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", FILES, env=ENV, record={"foreign": True})
    assert "OPAL_PREFIX" not in (prefix / "activate.sh").read_text()
    session = Session(kind, tmp_path).look().activate(prefix).look().deactivate(prefix).look()
    before, during, after = session.run(**BEFORE).looks
    assert_active(during, prefix)
    assert_restored(kind, before, after)


@pytest.mark.parametrize("kind", SHELLS)
def test_what_the_user_changed_meanwhile_is_kept(kind, prefix, tmp_path):
    session = Session(kind, tmp_path).look().activate(prefix)
    session.export("PATH", "/my own:$PATH").export("CFLAGS", "-isystem /mine $CFLAGS -g")
    before, after = session.export("A", "mine").deactivate(prefix).look().run(**BEFORE).looks
    kept = {"PATH": f"/my own:{SYSTEM_PATH}", "CFLAGS": "-isystem /mine -O2 -g", "A": "mine"}
    assert after == before | kept


@pytest.mark.parametrize("kind", SHELLS)
def test_an_entry_that_the_user_had_is_moved_and_not_lost(kind, prefix, tmp_path):
    session = Session(kind, tmp_path).activate(prefix).look().export("PATH", '$PATH"":/z')
    during, after = session.deactivate(prefix).look().run(PATH=f"/bin:{prefix}/bin").looks
    assert during["PATH"] == f"{prefix}/bin:/bin:{prefix}/libexec"
    assert after["PATH"] == f"{prefix}/bin:/bin:/z"


@pytest.mark.parametrize("kind", SHELLS)
def test_a_second_environment_replaces_the_first(kind, prefix, tmp_path):
    other = make_prefix(tmp_path / "other", name="other", env={"C": "other"})
    session = Session(kind, tmp_path).look().activate(other).look().deactivate(other)
    session.activate(prefix).activate(other).look().deactivate(other).look()
    before, alone, replacing, after = session.run(**BEFORE).looks
    assert replacing == alone
    assert after == before


@pytest.mark.parametrize("child", SHELLS)
@pytest.mark.parametrize("parent", ["bash", "tcsh", "fish"])
def test_a_child_shell_of_another_kind_can_deactivate(parent, child, prefix, tmp_path):
    (inherited,) = Session(parent, tmp_path).activate(prefix).look().run(**BEFORE).looks
    session = Session(child, tmp_path).export("PATH", "/mine:$PATH").deactivate(prefix).look()
    (after,) = session.run(**inherited).looks
    assert after == visible(after)
    assert after["PATH"] == f"/mine:{SYSTEM_PATH}"
    assert {name: after.get(name) for name in [*BEFORE, "A"]} == BEFORE | {"A": None}


@pytest.mark.parametrize("beside_lock", [False, True])
@pytest.mark.parametrize("kind", SHELLS)
def test_an_empty_environment(kind, beside_lock, prefix, tmp_path):
    scripts = make_lock_directory(tmp_path / "lock") if beside_lock else prefix
    session = Session(kind, tmp_path).look().deactivate(scripts).activate(scripts).look()
    outcome = session.deactivate(scripts).look().run(bare=True, ENVBUILD_PREFIX=prefix)
    before, during, after = outcome.looks
    assert during["PATH"].startswith(f"{prefix}/bin:")
    assert during["CPATH"] == f"{prefix}/include"
    if kind == "dash":  # It cannot tell that its built-in PATH was not exported.
        del after["PATH"]
    assert after == before


STATE = {
    "bash": 'echo "$@" "$-" "$IFS"; shopt; declare -F; compgen -v | grep -v -e BASH -e PIPE',
    "dash": 'echo "$@" "$-"; set | grep -v -e \'^_=\'; command -v _envbuild_change || :',
    "zsh": 'echo "$@" "$-"; setopt; functions; set + | grep -i envbuild || :',
    "tcsh": "echo $argv; alias; set | grep -v '^_\t'",
    "fish": "echo $argv; functions -an | grep -i envbuild; set -n | grep -i envbuild; true",
}


@pytest.mark.parametrize("kind", SHELLS)
def test_arguments_options_and_functions_are_untouched(kind, tmp_path):
    hook = "set -- x; set +eu -f; IFS=,; leaked() { :; }; cd /; echo $UNSET; export SEEN=1"
    prefix = write_files(tmp_path / "env", {HOOK: hook.replace("echo", ":")})
    lock = make_lock_directory(tmp_path / "lock")
    session = Session(kind, tmp_path).do(STATE[kind]).do("echo SPLIT").activate(lock).look()
    outcome = session.deactivate(lock).do(STATE[kind]).run("a", "b", CONDA_PREFIX=prefix)
    before, after = outcome.stdout.split("SPLIT\n")
    assert outcome.looks[0]["SEEN"] == "1"
    assert before.startswith("a b")
    assert after == before


HABITS = {
    "bash": "set -aCf -o pipefail -o posix; shopt -s extglob failglob; IFS=/",
    "dash": "set -aCf; IFS=/",
    "zsh": "setopt all_export sh_word_split ksh_arrays extended_glob glob_subst rc_quotes; IFS=/",
    "tcsh": "set noglob noclobber backslash_quote anyerror; alias echo false",
}


@pytest.mark.parametrize("kind", HABITS)
def test_the_users_shell_options_do_not_matter(kind, prefix, tmp_path):
    env = ENV | {"TEXT": "it's a\\'b* ''"}
    lock = make_lock_directory(tmp_path / "lock", env=env)
    session = Session(kind, tmp_path).do(HABITS[kind]).look().activate(lock).activate(lock).look()
    before, during, after = session.deactivate(lock).look().run(**BEFORE, CONDA_PREFIX=prefix).looks
    assert_active(during, prefix)
    assert during["TEXT"] == env["TEXT"]
    assert after == before


def test_tcsh_that_exits_on_any_error(prefix, tmp_path):
    lock = make_lock_directory(tmp_path / "lock")
    script = f"source {prefix}/activate.csh\nsource {lock}/activate.csh\nprintenv OPAL_PREFIX\n"
    done = subprocess.run([require("tcsh"), "-ef"], input=script, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{prefix}\n")


@pytest.mark.parametrize("kind", SHELLS)
def test_a_lock_without_a_prefix_says_so_and_changes_nothing(kind, tmp_path):
    session = Session(kind, tmp_path).activate(make_lock_directory(tmp_path / "lock"))
    outcome = session.run(quiet=False)
    assert outcome.status == 1
    assert "set ENVBUILD_PREFIX or CONDA_PREFIX" in outcome.stderr


@pytest.mark.parametrize("kind", SHELLS)
def test_envbuild_prefix_wins_and_may_be_relative(kind, prefix, tmp_path):
    session = Session(kind, tmp_path).activate(make_lock_directory(tmp_path / "lock")).look()
    (during,) = session.run(ENVBUILD_PREFIX="env", CONDA_PREFIX=tmp_path).looks
    assert during["PATH"].startswith(f"{prefix}/bin:")


@pytest.mark.parametrize("kind", ["bash", "dash", "zsh"])
def test_activation_without_hooks_starts_no_process(kind, tmp_path):
    oneapi = OneApi(("mkl",), optional=True, root=f"{tmp_path}/absent")
    prefix = make_prefix(tmp_path / "env", {"include/libaio.h": ""}, oneapi=oneapi)
    session = Session(kind, tmp_path).do("echo starting").activate(prefix).deactivate(prefix)
    trace = tmp_path / "trace"
    session.run(under=[require("strace"), "-o", trace, "-e", "trace=%process,write"])
    calls = trace.read_text().partition('"starting')[2]
    assert "exit" in calls
    assert not re.search(r"fork|execve|clone(?!.*CLONE_THREAD)", calls)


def test_a_script_that_bash_env_names_does_not_recurse(prefix, tmp_path):
    lock = make_lock_directory(tmp_path / "lock")
    outcome = (
        Session("bash", tmp_path).look().run(BASH_ENV=lock / "activate.sh", CONDA_PREFIX=prefix)
    )
    assert outcome.looks[0]["OPAL_PREFIX"] == str(prefix)


def test_activated_runs_a_command_and_passes_on_its_status(prefix):
    show = ["sh", "-c", 'echo "$A" "$1"; exit 7', "sh", "two words"]
    done = subprocess.run(activated(prefix, show), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "a two words\n")
    assert subprocess.run(activated(prefix, ["no-such-program"])).returncode == 127


def test_an_image_names_only_its_runtime_prefix_and_is_reproducible(tmp_path):
    settings = {"record": {"runtime_prefix": "/opt/env"}, "oneapi": OneApi(("mkl",))}
    built = [make_prefix(tmp_path / name, FILES, **settings) for name in ("one", "two")]
    one, two = (
        {str(f.relative_to(path)): f.read_text() for f in path.rglob("*") if f.is_file()}
        for path in built
    )
    assert one == two
    assert "/opt/env/bin" in one["activate.sh"]
    assert str(tmp_path) not in "".join(one.values())


def test_the_scripts_of_a_lock_are_short_enough_to_review():
    stored = make_lock(conda=["python=3.11.0", "libaio"], env=ENV, oneapi=OneApi(("mkl",)))
    lines = {name: text.count("\n") for name, text in lock_scripts(stored).items()}
    assert lines["activate.sh"] < 80 and sum(lines.values()) < 700


def test_a_renamed_script_finds_its_engine_in_bash(prefix, tmp_path):
    lock = make_lock_directory(tmp_path / "lock")
    (lock / "activate.sh").rename(lock / "env.sh")
    (during,) = Session("bash", tmp_path).source(lock, "env").look().run(CONDA_PREFIX=prefix).looks
    assert during["OPAL_PREFIX"] == str(prefix)
