"""`envbuild import`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import architectures, switch, value
from envbuild.cli.command import Command, Request
from envbuild.cli.views.paths import short_path
from envbuild.cli.views.table import print_table

if TYPE_CHECKING:
    from envbuild.operations.import_file import Imported


def _call(request: Request) -> Imported:
    return request.workspace.import_file(**request.options)


def _show(result: Imported) -> None:
    if result.notes:
        print_table(
            ["Outcome", "What"],
            (
                [n.outcome, f"{n.subject}: {n.detail}" if n.detail else n.subject]
                for n in result.notes
            ),
        )
    print(f"Wrote {short_path(result.path)} from this {result.format} file.")


COMMAND = Command(
    summary="make a recipe from another tool's file",
    example="import environment.yml --name ours --port-to ppc64le",
    arguments=[
        value("file", "FILE", "an environment.yml, a conda list, requirements or a lock"),
        value("--name", "NAME", "the recipe's name"),
        value("--port-to", "ARCH", "rewrite it for another architecture", complete=architectures),
        switch("--force", "replace a recipe of that name"),
    ],
    call=_call,
    view=_show,
    rank=80,
)
