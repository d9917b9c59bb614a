"""`envbuild list`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from envbuild.cli.command import Command, Request
from envbuild.cli.views.table import print_table

if TYPE_CHECKING:
    from envbuild.operations.listing import ListedRecipe


def _call(request: Request) -> list[ListedRecipe]:
    return request.workspace.recipes()


def _show(recipes: list[ListedRecipe]) -> None:
    rows: list[list[str | None]] = []
    for recipe in recipes:
        rows.append(
            [recipe.name, "unreadable" if recipe.error else "", recipe.error or recipe.description]
        )
        locks = {lock.variant: lock for lock in recipe.locks}
        for variant in sorted({*locks, *(generation.variant for generation in recipe.generations)}):
            notes = [
                os.path.basename(generation.path) + " (current)" * generation.current
                for generation in recipe.generations
                if generation.variant == variant
            ]
            lock = locks.get(variant)
            rows.append(
                [
                    f"  {variant}",
                    lock.status if lock else "",
                    "; ".join([*notes, *(lock.reasons if lock else [])]),
                ]
            )
    print_table(["Recipe", "Lock", "Description, generations"], rows)


COMMAND = Command(
    summary="show recipes, locks and generations",
    example="list --json",
    arguments=[],
    call=_call,
    view=_show,
    key="recipes",
    rank=40,
)
