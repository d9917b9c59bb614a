"""Text from a file is shown on the terminal, and never obeyed by it."""

import json
import os
import pty
import subprocess

import pytest

from envbuild.util.text import visible
from tests.audit.test_audit import record


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b]0;title\x07", r"\x1b]0;title\x07"),
        ("bad\rgood\b", r"bad\rgood\x08"),
        ("\x9b2J\x7f", r"\x9b2J\x7f"),
        ("a\u202eb", r"a\u202eb"),
        ("é 漢\t\\x\r\n\n", "é 漢\t\\x\r\n\n"),
    ],
)
def test_only_control_characters_are_spelled_out(text, shown):
    assert visible(text) == shown


def test_an_advisorys_escape_is_text_and_json_keeps_its_value(sandbox):
    sandbox.channel.add_python()
    sandbox.index.add("alpha")
    sandbox.recipe(pip=["alpha"])
    sandbox.run("lock", "demo")
    sandbox.write("osv/a.json", json.dumps(record("X-1", "alpha", "2", summary="\x1b[2J")))
    sandbox.write("osv/\x1b[1A.json", "broken")
    done = sandbox.run("audit", "--advisories", "osv", code=1)
    assert r"\x1b[2J" in done.stdout and r"\x1b[1A.json is damaged" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    (found,) = sandbox.json("audit", "--advisories", "osv", code=1)["findings"]
    assert found["summary"] == "\x1b[2J"


def test_an_error_quotes_an_escape_as_text(sandbox):
    sandbox.recipe(python="\x1b[2J")
    assert r"'\x1b[2J' is not a version" in sandbox.run("lock", "demo", code=2).stderr


def test_a_table_on_a_terminal_keeps_its_own_colours_only(sandbox):
    sandbox.channel.add("alpha")
    waiver = {"check": "commands", "reason": "known"}
    checks = {"commands": [r"printf '\033[2Jgone'; false"], "waive": [waiver]}
    sandbox.recipe(dependencies=["alpha"], checks=checks)
    sandbox.run("create", "demo")
    ours, theirs = pty.openpty()
    env = sandbox.env | {"TERM": "xterm", "COLUMNS": "200"}
    argv = sandbox.command("verify", "demo")
    subprocess.run(argv, cwd=sandbox.workspace, env=env, stdout=theirs, check=True)
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert "\x1b[32mpassed" in shown
    assert r"\x1b[2Jgone" in shown and "\x1b[2J" not in shown
