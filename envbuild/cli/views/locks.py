"""The results of locking."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.command import is_list_of
from envbuild.cli.views.paths import short_path

if TYPE_CHECKING:
    from envbuild.operations.lock_tasks import Locked


def show_locks(results: list[Locked]) -> None:
    for result in (result for result in results if result.path):
        source = f" from {result.source}" if result.source else ""
        print(f"{short_path(result.path)}: {result.status}, {result.packages} packages{source}")
        for change in result.changes:
            print(f"  {'! ' * bool(change.attention)}{change}")


def are_locks(result: object) -> TypeGuard[list[Locked]]:
    from envbuild.operations.lock_tasks import Locked

    return is_list_of(Locked, result)
