"""`envbuild diff`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, Mode, Request
from envbuild.cli.shared_arguments import VARIANT

if TYPE_CHECKING:
    from envbuild.lock.diff import Change


def _call(request: Request) -> list[Change]:
    return request.workspace.diff(**request.options_except("markdown"))


def _show(changes: list[Change]) -> None:
    for title, urgent in (("Needs attention:", True), ("Other changes:", False)):
        if lines := [f"  {change}" for change in changes if bool(change.attention) == urgent]:
            print(title, *lines, sep="\n")
    if not changes:
        print("No changes.")


def _show_markdown(changes: list[Change]) -> None:
    for title, urgent in (("Needs attention", True), ("Other changes", False)):
        if chosen := [change for change in changes if bool(change.attention) == urgent]:
            print(
                f"### {title}\n\n| Name | From | Change | Old | New |\n| --- | --- | --- "
                "| --- | --- |"
            )
            for change in chosen:
                cells = (
                    f"`{text}`".replace("|", "\\|") if text else ""
                    for text in (change.name, change.old, change.new)
                )
                print(
                    "| {} | {manager} | {kind} | {} | {} |".format(
                        *cells, manager=change.manager, kind=change.kind
                    )
                )
            print()
    if not changes:
        print("No changes.")


_MARKDOWN = Mode(
    when=lambda request: "markdown" in request.options,
    call=_call,
    view=_show_markdown,
    key="changes",
)

COMMAND = Command(
    summary="show what changed between two locks",
    example="diff envs/quickstart/linux-64-py3.9-cpu/current quickstart --markdown",
    arguments=[
        value("old", "LOCK", "the earlier lock, or an environment", complete=recipe_names),
        value("new", "LOCK", "the later one", complete=recipe_names),
        *VARIANT,
        switch("--markdown", "write it for a merge request"),
    ],
    call=_call,
    view=_show,
    key="changes",
    modes=[_MARKDOWN],
    rank=70,
)
