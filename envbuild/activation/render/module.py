"""What the two module systems' files have in common."""

from collections.abc import Iterator
from typing import NamedTuple

from envbuild.activation.model import Condition, Step
from envbuild.activation.render.program import Need, Program

HEADER = "Written by envbuild, format 1. Do not edit it."


class Heading(NamedTuple):
    """What a modulefile says of itself. `record_name` is the variable that unloading reads."""

    name: str
    version: str
    summary: str
    manual: str
    notice: str
    family: str | None
    record_name: str
    need: Need


def module_groups(program: Program) -> Iterator[tuple[tuple[Condition, ...], list[Step]]]:
    """Both module systems hand a newline to the shell unquoted, which runs what follows it."""
    for when, steps in program.noting_in_bash().groups():
        yield when, [_on_one_line(step) for step in steps]


def _on_one_line(step: Step) -> Step:
    parts = (p.replace("\n", " ") if isinstance(p, str) else p for p in step.value)
    return step._replace(value=tuple(parts))
