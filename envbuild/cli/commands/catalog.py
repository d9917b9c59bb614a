"""`envbuild catalog`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import choice, value
from envbuild.cli.command import Command, Request
from envbuild.cli.views.paths import short_path
from envbuild.errors import counted

if TYPE_CHECKING:
    from envbuild.operations.catalog import Catalog


def _call(request: Request) -> Catalog:
    return request.workspace.catalog(**request.options)


def _show(result: Catalog) -> None:
    print(f"Wrote {short_path(result.index_file)}, with {counted(result.stacks, 'stack')}")


COMMAND = Command(
    summary="write pages that tell users what is published",
    example="catalog -o public/software",
    arguments=[
        value("-o --output", "DIR", "where the pages go", required=True),
        choice("--format", "html markdown", "default: html"),
        value("--title", "TEXT", "default: Software stacks"),
    ],
    call=_call,
    view=_show,
    rank=126,
)
