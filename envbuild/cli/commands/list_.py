"""`envbuild list`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from envbuild.cli.arguments import switch, value
from envbuild.cli.command import Command, Mode, Request
from envbuild.cli.views.table import print_table

if TYPE_CHECKING:
    from envbuild.operations.list_published import Published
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
                os.path.basename(generation.path)
                + " (current)" * generation.current
                + " (staged)" * generation.staged
                + " (held)" * generation.held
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


def _show_published(stacks: list[Published]) -> None:
    def notes(stack: Published) -> str:
        said = [
            *stack.packages,
            "behind its lock" * stack.behind,
            "an update is staged" * bool(stack.staged),
            stack.end_of_life and f"end of life: {stack.end_of_life}",
        ]
        return "; ".join(filter(None, said)) or stack.description

    rows = [
        [
            stack.module,
            f"{stack.recipe}/{stack.variant}",
            "-" if stack.users is None else (stack.last_used or "never")[:10],
            "-" if stack.users is None else str(stack.users),
            notes(stack),
        ]
        for stack in stacks
    ]
    print_table(["Module", "Stack", "Last used", "People", "Notes"], rows)


_PUBLISHED = Mode(
    when=lambda request: bool(request.options),
    call=lambda request: request.workspace.published(**request.options_except("published")),
    view=_show_published,
    key="published",
)

COMMAND = Command(
    summary="show recipes, locks and generations, or what is published",
    example="list --json",
    arguments=[
        switch("--published", "show what the root serves, and who uses it"),
        value("--package", "SPEC", "only the published stacks that hold a matching package"),
    ],
    modes=[_PUBLISHED],
    call=_call,
    view=_show,
    key="recipes",
    rank=40,
)
