"""The benchmark times every command. Nothing is timed here."""

from collections import defaultdict

import pytest

from benchmarks.rows.commands import CASES
from envbuild import Workspace
from envbuild.cli.commands import COMMANDS
from envbuild.cli.parser import parse


def test_every_command_has_a_row():
    assert {case.words.split()[0] for case in CASES} == set(COMMANDS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_row_names_real_options_and_a_real_method(case):
    name, _ = parse(case.words.format_map(defaultdict(lambda: "word")).split())
    assert name == "completion" or hasattr(Workspace, case.call.partition("(")[0])
