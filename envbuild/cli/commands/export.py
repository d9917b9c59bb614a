"""`envbuild export`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import choice
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import LOCK, OUTPUT_FILE, VARIANT
from envbuild.cli.views.paths import short_path
from envbuild.export.formats import format_names

if TYPE_CHECKING:
    from envbuild.operations.export import Exported


def _call(request: Request) -> Exported:
    return request.workspace.export(**request.options)


def _show(result: Exported) -> None:
    print(f"Wrote {short_path(result.path)}\n" if result.path else result.text, end="")


COMMAND = Command(
    summary="write a lock in another format",
    example="export quickstart --format cyclonedx -o sbom.json",
    arguments=[
        LOCK,
        *VARIANT,
        choice("--format", " ".join(format_names()), "what to write", required=True),
        OUTPUT_FILE,
    ],
    call=_call,
    view=_show,
    rank=140,
)
