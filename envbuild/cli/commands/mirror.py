"""`envbuild mirror`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import LOCK_HELP, VARIANT
from envbuild.cli.views.paths import short_path

if TYPE_CHECKING:
    from envbuild.operations.mirror import Mirrored


def _call(request: Request) -> Mirrored:
    return request.workspace.mirror(*request.options["locks"], **request.options_except("locks"))


def _show(result: Mirrored) -> None:
    removed = f", {result.removed} removed" if result.removed else ""
    print(
        f"{short_path(result.directory)}: {result.added} files added, {result.kept} kept{removed}"
    )
    print(f"To use it: envbuild create --offline --channels {shlex.quote(result.channels_file)}")


COMMAND = Command(
    summary="write locks' packages as offline channels",
    example="mirror locks/*/* -o /shared/mirror",
    arguments=[
        value("locks", "LOCK", LOCK_HELP, nargs="+", complete=recipe_names),
        *VARIANT,
        value("-o --output", "DIR", "the mirror to make or add to", required=True),
        switch("--prune", "also remove what none of these locks needs"),
    ],
    call=_call,
    view=_show,
    rank=130,
)
