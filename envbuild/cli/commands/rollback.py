"""`envbuild rollback`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import ENV, VARIANT

if TYPE_CHECKING:
    from envbuild.operations.rollback import RolledBack


def _call(request: Request) -> RolledBack:
    return request.workspace.rollback(**request.options)


def _show(result: RolledBack) -> None:
    print(f"Published {result.prefix}\nin place of {result.replaced}")


COMMAND = Command(
    summary="publish the previous generation",
    example="rollback opence-1.2.2 --target power9-v100",
    arguments=[ENV, *VARIANT],
    call=_call,
    view=_show,
    rank=110,
)
