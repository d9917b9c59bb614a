"""`envbuild matrix`."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.arguments import recipe_names, value
from envbuild.cli.command import Command, PartialResult, Request, is_list_of
from envbuild.cli.shared_arguments import SOURCE, VARIANT
from envbuild.cli.views.table import print_table
from envbuild.knowledge.gpus import CPU

if TYPE_CHECKING:
    from envbuild.operations.matrix import Cell


def _call(request: Request) -> list[Cell]:
    return request.workspace.matrix(**request.options)


def _show(cells: list[Cell]) -> None:
    """A grid of Python against CUDA for each target and source. Each reason stands once, below."""
    grids = list(dict.fromkeys((cell.target, cell.source) for cell in cells))
    as_read = sorted(cells, key=lambda cell: grids.index((cell.target, cell.source)))
    reasons = list(dict.fromkeys(cell.reason for cell in as_read if cell.reason))
    for target, source in grids:
        texts = {
            (cell.python, cell.cuda): cell.status
            + (f" [{reasons.index(cell.reason) + 1}]" if cell.reason else "")
            for cell in cells
            if (cell.target, cell.source) == (target, source)
        }
        pythons, cudas = (dict.fromkeys(axis) for axis in zip(*texts, strict=True))
        print(f"{target} from {source}" if source else target)
        print_table(
            ["Python", *("CPU" if cuda == CPU else f"CUDA {cuda or 'any'}" for cuda in cudas)],
            ([python or "any", *(texts.get((python, c)) for c in cudas)] for python in pythons),
        )
        print()
    for number, reason in enumerate(reasons, 1):
        print(f"[{number}] {reason}")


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
