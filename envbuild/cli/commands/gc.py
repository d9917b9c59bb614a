"""`envbuild gc`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import switch, value
from envbuild.cli.command import Command, Request
from envbuild.cli.console import size
from envbuild.cli.views.paths import short_path

if TYPE_CHECKING:
    from envbuild.operations.gc import Collected

_MOST_FILES = 20


def _call(request: Request) -> Collected:
    return request.workspace.gc(**request.options)


def _show(result: Collected) -> None:
    verb = "Would remove" if result.dry_run else "Removed"
    for path in result.generations:
        print(f"{verb} {short_path(path)}")
    for spared in result.spared:
        print(f"Spared {short_path(spared.path)}: {spared.reason}")
    for path in result.kept_files[:_MOST_FILES]:
        print(f"Kept {short_path(path)}, which envbuild did not make")
    if (more := len(result.kept_files) - _MOST_FILES) > 0:
        print(f"Kept {more} more such files, which --json lists")
    print(
        f"{verb} {len(result.generations)} generations and {len(result.cache_entries)} "
        f"cache entries: {size(result.freed_bytes)}"
    )


COMMAND = Command(
    summary="remove old generations and unused cache entries",
    example="gc --keep 2 --dry-run",
    arguments=[
        value("--keep", "N", "default: 3, and any published within 14 days", type=int),
        switch("--dry-run", "only say what would go"),
    ],
    call=_call,
    view=_show,
    rank=120,
)
