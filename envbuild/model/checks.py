"""A recipe's `checks` and `audit` keys: what to test, and which findings to accept."""

import re
from typing import NamedTuple

from envbuild.model.keys import sentence
from envbuild.util.nodes import Node

# The names that a waiver may give. A test holds them equal to those of the checks that exist.
CHECK_NAMES = (
    "built",
    "commands",
    "cuda",
    "files",
    "gpus",
    "imports",
    "jit",
    "libaio",
    "libraries",
    "machine",
    "mpi",
    "nvcc",
    "paths",
    "rocm",
    "symbols",
    "tensorrt",
)


class Waiver(NamedTuple):
    """Accepts the findings of one check in the files that the pattern `path` matches."""

    check: str
    path: str
    reason: str


class Checks(NamedTuple):
    """The modules to import and the commands to run, and the seconds that each may take."""

    imports: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    waive: tuple[Waiver, ...] = ()
    timeout: int | None = None


def merge_checks(old: Checks, new: Checks) -> Checks:
    return Checks(
        old.imports + new.imports,
        old.commands + new.commands,
        old.waive + new.waive,
        new.timeout or old.timeout,
    )


def read_checks(node: Node) -> Checks:
    fields = node.fields(["imports", "commands", "waive", "timeout"])
    commands = fields["commands"].items() if "commands" in fields else []
    waivers = fields["waive"].items() if "waive" in fields else []
    imports = fields["imports"].words() if "imports" in fields else []
    for module in imports:
        if not all(part.isidentifier() for part in module.text().strip().split(".")):
            raise module.error(f"'{module.text()}' is not the name of a module")
    timeout = fields.get("timeout")
    if timeout and not re.fullmatch("[1-9][0-9]{0,5}", timeout.word()):
        raise timeout.error("expected a number of seconds")
    return Checks(
        tuple(module.text().strip() for module in imports),
        tuple(command.text().strip() for command in commands),
        tuple(map(_waiver, waivers)),
        int(timeout.word()) if timeout else None,
    )


def _waiver(node: Node) -> Waiver:
    fields = node.fields(["check", "path", "reason"])
    if "check" not in fields or "reason" not in fields or not sentence(fields["reason"]):
        raise node.error("a waiver needs a 'check' and a 'reason'")
    return Waiver(
        fields["check"].choice(CHECK_NAMES, "check"),
        fields["path"].text().strip() if "path" in fields else "*",
        sentence(fields["reason"]),
    )


class AdvisoryWaiver(NamedTuple):
    """Accepts one security advisory."""

    id: str
    reason: str


class AuditSettings(NamedTuple):
    waive: tuple[AdvisoryWaiver, ...] = ()


def merge_audit(old: AuditSettings, new: AuditSettings) -> AuditSettings:
    return AuditSettings(old.waive + new.waive)


def read_audit(node: Node) -> AuditSettings:
    stated = node.fields(AuditSettings._fields)
    waivers = stated["waive"].items() if "waive" in stated else []
    return AuditSettings(tuple(map(_advisory_waiver, waivers)))


def _advisory_waiver(node: Node) -> AdvisoryWaiver:
    stated = {key: sentence(value) for key, value in node.fields(AdvisoryWaiver._fields).items()}
    if not (stated.get("id") and stated.get("reason")):
        raise node.error("a waiver needs an 'id' and a 'reason'")
    return AdvisoryWaiver(**stated)
