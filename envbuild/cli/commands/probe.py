"""`envbuild probe`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import value
from envbuild.cli.command import Command, Request

if TYPE_CHECKING:
    from envbuild.operations.probe import Probed


def _call(request: Request) -> Probed:
    return request.workspace.probe(**request.options)


COMMAND = Command(
    summary="print this node as a targets.yaml entry",
    example="probe --name gpu-nodes > targets.yaml",
    arguments=[value("--name", "NAME", "the target's name (default: the host's)")],
    call=_call,
    view=lambda probed: print(probed.yaml, end=""),
    rank=90,
)
