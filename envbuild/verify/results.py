"""What a check found."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from envbuild.model.checks import Waiver
from envbuild.util.enums import StrEnum


class Status(StrEnum):
    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


class Result(NamedTuple):
    """`path` is a file, module or command, and is what a waiver matches.

    `waived` is the recipe's reason for accepting the finding. `unproven` marks a skip or a warning
    that keeps a generation from replacing a proven one.
    """

    check: str
    status: Status
    message: str
    remedy: str = ""
    path: str = ""
    owner: str = ""
    waived: str = ""
    unproven: bool = False

    def as_note(self, why: str) -> "Result":
        """The same finding, where it does no harm."""
        return self._replace(
            status=Status.PASSED, message=f"note: {self.message}; {why}", remedy=""
        )


def could_not_run(check: str, message: str, remedy: str, path: str = "") -> Result:
    """Return the result of a runtime check that another host could run. A GPU is no such need."""
    return Result(check, Status.SKIPPED, message, remedy, path, unproven=True)


def or_passed(check: str, findings: list[Result], summary: str) -> list[Result]:
    """Lead with `summary` as a pass, unless a finding says otherwise."""
    if all(finding.status == Status.PASSED for finding in findings):
        return [Result(check, Status.PASSED, summary), *findings]
    return findings


def waiver_for(check: str, path: str, waivers: Iterable[Waiver]) -> Waiver | None:
    # A command may hold brackets, so it also matches as it is typed.
    ours = (waiver for waiver in waivers if waiver.check == check)
    return next((w for w in ours if w.path == path or fnmatchcase(path, w.path)), None)
