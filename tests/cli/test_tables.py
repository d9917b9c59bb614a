"""The layout of the tables that commands print."""

import sys

from envbuild.cli.views import print_table


def test_columns_line_up_under_wide_letters_and_cells_of_several_lines(capsys):
    print_table(
        ["Name", "State", "Notes"], [["日本語", None, "one\ntwo"], ["a", "fresh", "x" * 90]]
    )
    assert capsys.readouterr().out.splitlines() == [
        "Name     State   Notes",
        "─" * 80,
        "日本語           one",
        "                 two",
        "a        fresh   " + "x" * 90,
    ]


def test_on_a_terminal_the_last_column_wraps_and_loses_nothing(capsys, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda stream: True)
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("TERM", "dumb")
    print_table(["Name", "Notes"], [["a", "some words that are longer than " + "x" * 30]])
    assert capsys.readouterr().out.splitlines() == [
        "Name   Notes",
        "─" * 30,
        "a      some words that are",
        "       longer than " + "x" * 11,
        "       " + "x" * 19,
    ]
