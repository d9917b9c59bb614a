"""`envbuild matrix`."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.arguments import recipe_names, value
from envbuild.cli.command import Command, PartialResult, Request, is_list_of
from envbuild.cli.shared_arguments import SOURCE, VARIANT
from envbuild.cli.views.table import print_table

if TYPE_CHECKING:
    from envbuild.operations.matrix import Cell


def _call(request: Request) -> list[Cell]:
    return request.workspace.matrix(**request.options)


def _show(cells: list[Cell]) -> None:
    print_table(["Target", "Python", "CUDA", "Source", "Result", "Reason"], cells)


def _are_cells(result: object) -> TypeGuard[list[Cell]]:
    from envbuild.operations.matrix import Cell

    return is_list_of(Cell, result)


COMMAND = Command(
    summary="show which variants each source can solve",
    example="matrix opence-1.2.2 --arch ppc64le",
    arguments=[
        value("recipe", "RECIPE", "the recipe to try", complete=recipe_names),
        *VARIANT,
        SOURCE,
    ],
    call=_call,
    view=_show,
    key="cells",
    partial_results=[PartialResult(_are_cells, _show)],
    rank=50,
)
