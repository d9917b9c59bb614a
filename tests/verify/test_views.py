from envbuild.cli.views import show_failures, show_summary
from envbuild.verify.results import Result, Status


def test_a_pass_is_one_line_after_its_real_warnings(capsys):
    added = [Result("files", Status.WARNING, f"{name} was added\nmore") for name in "abc"]
    waived = Result("libraries", Status.WARNING, "known", waived="every node has it")
    show_summary([*added, waived, Result("gpus", Status.SKIPPED, "no GPU")])
    assert capsys.readouterr().out.splitlines() == [
        "warning: files: a was added (and 2 others)",
        "Checks: 4 warning, 1 skipped (not proven here: gpus)",
    ]


def test_failures_are_grouped_by_package_with_their_next_steps(capsys):
    show_failures(
        [
            Result("files", Status.PASSED, "all is well"),
            Result("libraries", Status.FAILED, "one", "add it", owner="alpha"),
            Result("imports", Status.FAILED, "two\n  why", "pin it"),
            Result("libraries", Status.FAILED, "three", "add it", owner="alpha"),
        ]
    )
    assert capsys.readouterr().out.splitlines() == [
        "Failed in alpha:",
        "  libraries: one",
        "  libraries: three",
        "    remedy: add it",
        "Failed in the environment:",
        "  imports: two",
        "    why",
        "    remedy: pin it",
        "Checks: 1 passed, 3 failed",
    ]
