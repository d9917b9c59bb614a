"""A recipe's `checks` key."""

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
    "symbols",
    "tensorrt",
)


class Waiver(NamedTuple):
    check: str
    path: str
    reason: str


class Checks(NamedTuple):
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
    lists = {key: value.items() for key, value in fields.items()}
    imports = fields["imports"].words() if "imports" in fields else []
    for module in imports:
        if not all(part.isidentifier() for part in module.text().strip().split(".")):
            raise module.error(f"'{module.text()}' is not the name of a module")
    timeout = fields.get("timeout")
    if timeout and not re.fullmatch("[1-9][0-9]{0,5}", timeout.word()):
        raise timeout.error("expected a number of seconds")
    return Checks(
        tuple(module.text().strip() for module in imports),
        tuple(command.text().strip() for command in lists.get("commands", [])),
        tuple(_waiver(item) for item in lists.get("waive", [])),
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
