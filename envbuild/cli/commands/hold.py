"""`envbuild hold`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import switch
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import ENV, VARIANT

if TYPE_CHECKING:
    from envbuild.operations.hold import Held


def _call(request: Request) -> Held:
    return request.workspace.hold(**request.options)


def _show(result: Held) -> None:
    print(f"{'Holding' if result.held else 'Released'} {result.prefix}")
    for path in result.still_held:
        if path != result.prefix:
            print(f"Still holding {path}")


COMMAND = Command(
    summary="keep a generation from gc",
    example="hold pytorch/2.1 --target gpu-nodes",
    arguments=[ENV, *VARIANT, switch("--release", "end the hold")],
    call=_call,
    view=_show,
    rank=114,
)
