"""The results of checks, and how a recipe's waivers change them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from envbuild.errors import abridge
from envbuild.model.checks import Waiver
from envbuild.util.enums import StrEnum

# The remedies for a check that another host could run.
ON_A_NODE = "run `envbuild verify --slurm PARTITION`, or `envbuild verify` on a compute node"
WHERE_IT_IS = "check the environment on a node that has it"


class Status(StrEnum):
    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


class Result(NamedTuple):
    """One thing that a check found.

    `path` is a file, module or command, and is what a waiver matches. `waived` is the recipe's
    reason for accepting the finding. `unproven` marks a skip or a warning that keeps a generation
    from replacing a proven one.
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
        """Return this finding as a passing note, which says why it does no harm."""
        return self._replace(
            status=Status.PASSED, message=f"note: {self.message}; {why}", remedy=""
        )


def could_not_run(check: str, message: str, remedy: str, path: str = "") -> Result:
    """Return the result of a runtime check that another host could run. A GPU is no such need."""
    return Result(check, Status.SKIPPED, message, remedy, path, unproven=True)


def or_passed(check: str, findings: list[Result], summary: str) -> list[Result]:
    """Return the findings, led by a pass that says `summary` if all of them are only notes."""
    if all(finding.status == Status.PASSED for finding in findings):
        return [Result(check, Status.PASSED, summary), *findings]
    return findings


def waiver_for(check: str, path: str, waivers: Iterable[Waiver]) -> Waiver | None:
    """Return the first waiver for a check and a path, if there is one."""
    # A command may hold brackets, so it also matches as it is typed.
    ours = (waiver for waiver in waivers if waiver.check == check)
    return next((w for w in ours if w.path == path or fnmatchcase(path, w.path)), None)


def with_waiver(result: Result, waivers: Iterable[Waiver]) -> Result:
    """Return a result as the recipe's waivers leave it: never failed, and never unproven."""
    is_fault = result.status in (Status.FAILED, Status.WARNING)
    if (is_fault or result.unproven) and (waiver := waiver_for(result.check, result.path, waivers)):
        status = Status.WARNING if is_fault else result.status
        return result._replace(status=status, waived=waiver.reason, unproven=False)
    return result


def describe_failures(results: Iterable[Result]) -> str:
    """Return one line that names the failed checks and the first failure, or "" if none failed."""
    failed = [result for result in results if result.status == Status.FAILED]
    if not failed:
        return ""
    names = abridge(dict.fromkeys(result.check for result in failed))
    first_line = failed[0].message.partition("\n")[0]
    return f"checks failed ({names}): {first_line}"
