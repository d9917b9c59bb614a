"""Each command's typical failure, as a person reads it."""

import json

import pytest

from envbuild import CheckFailed, Workspace
from envbuild.cli import commands
from envbuild.cli.main import main
from envbuild.errors import BadInput, NewerFormat, Place, joined
from envbuild.operations.verify import NodeResult


@pytest.fixture
def cli(sandbox, monkeypatch, capsys):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"], checks={"commands": ["false"]})
    sandbox.recipe("unsolvable", dependencies=["absent"])
    monkeypatch.chdir(sandbox.workspace)
    monkeypatch.delenv("ENVBUILD_ROOT", raising=False)
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)

    def run(line):
        code = main(["--channels", str(sandbox.channels_file), *line.split()])
        return code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("lock unsolvable", 3, "absent"),
        ("lock demo --check", 1, "it has no lock"),
        ("create unsolvable", 3, "absent"),
        ("run demo -- true", 2, "demo"),
        ("list -C nowhere", 2, "nowhere"),
        ("matrix nosuch", 2, "nosuch"),
        ("why nosuch alpha", 2, "nosuch"),
        ("diff nosuch demo --markdown", 2, "nosuch"),
        ("import nosuch.yml", 2, "nosuch.yml"),
        ("probe -C nowhere", 2, "nowhere"),
        ("verify demo", 2, "demo"),
        ("verify demo --static --runtime", 2, "at most one"),
        ("rollback demo", 2, "demo"),
        ("gc --keep many", 2, "many"),
        ("mirror nosuch -o out", 2, "nosuch"),
        ("export nosuch --format explicit -o -", 2, "nosuch"),
        ("image nosuch --format tar -o out.tar", 2, "nosuch"),
        ("job demo -- true", 2, "demo"),
        ("completion ksh", 2, "ksh"),
    ],
)
def test_a_failure_names_its_cause(cli, line, code, cause):
    exit_code, out, err = cli(line)
    assert (exit_code, out) == (code, "")
    assert cause in err.partition("error: ")[2]


@pytest.mark.parametrize("name", commands.COMMANDS)
def test_every_command_refuses_an_unknown_option(cli, name):
    code, out, err = cli(f"{name} --no-such-option")
    assert (code, out) == (2, "")
    assert err.startswith("error: ")


def test_create_fails_as_lock_does_when_it_cannot_lock(cli):
    def failure(line):
        code, out, err = cli(line)
        return code, out, err[err.index("error: ") :]

    assert failure("create unsolvable") == failure("lock unsolvable")
    created, locked = (json.loads(cli(f"{c} unsolvable --json")[1]) for c in ("create", "lock"))
    assert created["locks"] == created["results"] == locked["locks"]


def test_the_locks_that_were_written_are_shown_beside_a_failure(cli):
    code, out, _ = cli("lock demo unsolvable")
    assert code == 3
    assert "written, 1 packages" in out


def test_failed_checks_are_shown_with_their_next_step(cli):
    assert cli("create demo --no-verify -q")[:2] == (0, "")
    for line in ("verify demo", "create demo"):
        code, out, err = cli(line)
        assert code == 1, line
        assert "commands: `false` exited with status 1" in out
        assert "remedy: add what the command needs" in out
        assert "error: checks failed (commands)" in err


def test_matrix_shows_its_cells_when_a_channel_is_unreachable(cli):
    code, out, _ = cli("matrix demo --offline")
    assert code == 4
    assert "unreachable" in out


def test_the_nodes_are_shown_when_one_of_them_fails(cli, monkeypatch):
    result, last_row = [NodeResult("n1", "failed", "cuda", [])], ["n1", "failed", "cuda"]

    def fail(self, env, partition):
        raise CheckFailed("checks failed on n1", result=result)

    monkeypatch.setattr(Workspace, "verify_slurm", fail)
    code, out, err = cli("verify demo --slurm gpu")
    assert (code, out.split()[-3:], err) == (1, last_row, "error: checks failed on n1\n")
    assert "nodes" in json.loads(cli("verify demo --slurm gpu --json")[1])


def test_a_prefix_for_two_locks_is_refused_before_anything_is_solved(sandbox):
    for name in ("one", "two"):
        sandbox.channel.add(name)
        sandbox.recipe(name, dependencies=[name])
    assert "one lock" in sandbox.run("create", "one", "two", "--prefix", "env", code=2).stderr
    assert not (sandbox.workspace / "locks").exists()


def test_errors_are_joined_under_the_public_class_of_the_worst():
    errors = [CheckFailed("stale"), NewerFormat("format 9", Place("stack.json"))]
    error = joined(errors, "both", [])
    assert (type(error), error.message, error.hint) == (BadInput, "both", "upgrade envbuild")
