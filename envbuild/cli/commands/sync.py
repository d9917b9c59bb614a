"""`envbuild sync`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.arguments import switch
from envbuild.cli.command import Command, PartialResult, Request, is_list_of
from envbuild.cli.shared_arguments import INSTALL

if TYPE_CHECKING:
    from envbuild.operations.sync import SyncAction


def _call(request: Request) -> list[SyncAction]:
    with request.console.without_steps():
        return request.workspace.sync(**request.options)


def _show(actions: list[SyncAction]) -> None:
    for each in actions:
        print(f"{each.action:<8} {each.recipe}/{each.variant}: {each.reason}")
    counts = Counter(each.action for each in actions)
    print("Stacks:", ", ".join(f"{count} {action}" for action, count in counts.items()) or "none")


def _are_actions(result: object) -> TypeGuard[list[SyncAction]]:
    from envbuild.operations.sync import SyncAction

    return is_list_of(SyncAction, result)


def _show_unfinished(actions: list[SyncAction]) -> None:
    from envbuild.cli.views.checks import show_failures

    if not any(each.error for each in actions):
        _show(actions)
    for each in actions:
        if each.failed_checks:
            print(f"{each.recipe}/{each.variant}:")
            show_failures(each.failed_checks)


COMMAND = Command(
    summary="make the root match the workspace's locks",
    example="sync --prune --root /shared/envs",
    arguments=[
        switch("--check", "change nothing, and exit 1 if there is something to do"),
        switch(
            "--no-publish",
            "stage what has changed; `publish` then makes it current",
            action="store_false",
            dest="publish",
        ),
        switch("--prune", "retire what the workspace has no lock for"),
        *INSTALL,
    ],
    call=_call,
    view=_show,
    key="actions",
    partial_results=[PartialResult(_are_actions, _show_unfinished)],
    quiet_hides_result=True,
    rank=22,
)
