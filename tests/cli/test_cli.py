import asyncio
import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import pytest

import envbuild
from envbuild.cli import commands
from envbuild.cli.commands.completion import candidates
from envbuild.cli.main import main
from envbuild.cli.parser import parse
from tests.support.tools import require


@pytest.fixture
def box(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    return sandbox


@pytest.mark.parametrize("name", commands.COMMANDS)
def test_each_help_has_an_example_that_parses(name, capsys):
    assert main([name, "--help"]) == 0
    words = shlex.split(capsys.readouterr().out.partition("example:")[2])
    before_redirection = takewhile(lambda word: not word.startswith(">"), words[1:])
    assert parse(list(before_redirection))[0] == name


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["lokc"], "'lock'"),
        (["lock", "quickstart", "--protable"], "'--portable'"),
        (["lock", "quikstart"], "'quickstart'"),
        (["lock", "quickstart", "--target", "x86-a10"], "'x86-a100'"),
        (["lock"], "--help"),
        (["run", "quickstart", "python"], "--"),
    ],
)
def test_mistakes_are_one_json_document_with_a_hint(words, hint, capsys, tmp_path):
    assert main(["--json", "--offline", "-C", str(tmp_path), *words]) == 2
    assert hint in json.loads(capsys.readouterr().out)["error"]["hint"]


def test_progress_is_bars_on_a_terminal_and_lines_elsewhere(box):
    assert "\x1b" not in box.run("lock", "demo").stderr
    reader, writer = pty.openpty()
    process = subprocess.Popen(
        box.command("create"),
        cwd=box.workspace,
        env=box.env | {"TERM": "xterm", "LANG": "C.UTF-8"},
        stderr=writer,
    )
    os.close(writer)
    shown = b""
    with suppress(OSError):
        while block := os.read(reader, 4096):
            shown += block
    os.close(reader)
    assert process.wait() == 0
    assert "━" in shown.decode()


@pytest.mark.parametrize(
    "words", [["lock", "demo"], ["lock", "demo", "--check"], ["create", "demo"]]
)
def test_a_command_with_nothing_to_do_loads_no_heavy_library(box, words):
    box.run("create", "demo")
    imports = box.run(*words, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "yaml" in loaded
    assert not loaded & {"rattler", "requests", "rich", "asyncio", "charset_normalizer"}


def test_the_version_is_printed_without_loading_a_command():
    done = subprocess.run(
        [sys.executable, "-v", "-m", "envbuild", "--version"], capture_output=True, text=True
    )
    assert done.stdout.startswith("envbuild ")
    assert "import 'envbuild.cli.commands'" in done.stderr
    assert "import 'envbuild.cli.commands." not in done.stderr


def test_candidates(box):
    assert candidates(["ro"]) == ["rollback"]
    assert candidates(["-C", str(box.workspace), "lock", "dem"]) == ["demo"]
    assert candidates(["lock", "--target", "x86"]) == ["x86-a100", "x86-p100", "x86-h100"]
    assert candidates(["export", "--format", "c"]) == ["conda-lock", "cyclonedx"]
    assert candidates(["create", "--no"]) == ["--no-publish", "--no-verify", "--no-pyc"]


@pytest.mark.parametrize(
    ("shell", "text"),
    [
        (
            "bash",
            'eval "$(envbuild completion bash)"; COMP_WORDS=(envbuild lock dem); '
            "COMP_CWORD=2; _envbuild; echo $COMPREPLY",
        ),
        ("fish", "envbuild completion fish | source; complete -C 'envbuild lock dem'"),
        (
            "zsh",
            'compdef() {}; compadd() { echo $2 }; eval "$(envbuild completion zsh)"; '
            "words=(envbuild lock dem); CURRENT=3; _envbuild",
        ),
    ],
)
def test_shells_complete_a_recipe(box, shell, text):
    env = box.env | {"PATH": f"{Path(sys.executable).parent}:{box.env['PATH']}"}
    assert subprocess.check_output(
        [require(shell), "-c", text], cwd=box.workspace, env=env
    ).split() == [b"demo"]


def test_the_api_works_quietly_inside_an_event_loop(box, capfd):
    workspace = envbuild.Workspace(box.workspace, channels=box.channels_file, cache=box.cache)

    async def program():
        return workspace.lock("demo"), workspace.create()

    (locked,), created = asyncio.run(program())
    assert (locked.packages, created.status) == (1, "created")
    assert workspace.run("demo", ["sh", "-c", "exit 3"]) == 3
    box.recipe(dependencies=["absent"])
    with pytest.raises(envbuild.Unsatisfiable, match="absent"):
        workspace.lock("demo")
    assert capfd.readouterr() == ("", "")


def test_the_api_means_what_the_command_line_does(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.home))
    monkeypatch.chdir(box.workspace)
    workspace = envbuild.Workspace(channels=box.channels_file, cache=box.cache)
    box.recipe(dependencies=["alpha"], checks={"commands": ["false"]})
    workspace.create("demo", verify=False)
    assert workspace.verify("demo", static=True).results
    with pytest.raises(envbuild.CheckFailed) as failure:
        workspace.verify("demo", runtime=True)
    assert [result.check for result in failure.value.result.results] == ["commands"]
    assert workspace.run("demo", ["sh", "-c", "kill -9 $$"]) == 137
    assert workspace.mirror("demo", output="~/mirror").directory == str(box.home / "mirror")
    for mistake in (
        workspace.lock,
        lambda: workspace.lock("demo", python=3.10),
        lambda: workspace.job("demo", "python train.py"),
        lambda: workspace.run("demo", "true"),
        lambda: workspace.verify("demo", static=True, runtime=True),
        lambda: envbuild.Workspace(""),
    ):
        with pytest.raises(envbuild.BadInput):
            mistake()


def test_one_failed_lock_is_listed_as_several_are(box):
    box.recipe(dependencies=["absent"])
    assert [lock["status"] for lock in box.json("lock", "demo", code=3)["locks"]] == ["failed"]


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_closed_stream_changes_no_exit_code(box, closing):
    command = ["sh", "-c", f'exec "$@" {closing}', "sh", *box.command("lock", "demo")]
    assert subprocess.run(command, cwd=box.workspace, env=box.env).returncode == 0
