"""The `commands` check: each of the recipe's `checks.commands`."""

from collections.abc import Iterator

from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result


def check_commands(inspection: Inspection) -> Iterator[Result]:
    subject, runner = inspection.subject, inspection.runner
    for command in subject.checks.commands:
        outcome = runner.run(["bash", "-c", command])
        remedy = "add what the command needs to the recipe, or mend `checks.commands`"
        yield runner.judge(outcome, "commands", f"`{command}`", remedy, command)


CHECK = Check(check_commands, lambda subject: subject.checks.commands, is_runtime=True, rank=120)
