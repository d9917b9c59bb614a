"""`envbuild retire`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import ENV, VARIANT

if TYPE_CHECKING:
    from envbuild.operations.retire import Retired


def _call(request: Request) -> Retired:
    return request.workspace.retire(**request.options)


def _show(result: Retired) -> None:
    print(f"Retired {result.recipe}/{result.variant}")
    print(f"Running jobs keep {result.prefix} until `envbuild gc` removes it")


COMMAND = Command(
    summary="withdraw an environment and its modules",
    example="retire pytorch/1.13 --target gpu-nodes",
    arguments=[ENV, *VARIANT],
    call=_call,
    view=_show,
    rank=112,
)
