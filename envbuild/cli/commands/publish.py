"""`envbuild publish`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import VARIANT
from envbuild.cli.views.checks import FAILED_CHECKS

if TYPE_CHECKING:
    from envbuild.operations.publish import Promoted


def _call(request: Request) -> list[Promoted]:
    envs = request.options.get("env", ())
    return request.workspace.publish(*envs, **request.options_except("env"))


def _show(results: list[Promoted]) -> None:
    for result in results:
        print(f"Published {result.prefix} as {result.module}")
    if not results:
        print("Nothing is staged")


COMMAND = Command(
    summary="make staged generations current",
    example="publish --all",
    arguments=[
        value("env", "ENV", "a recipe, a module or a prefix", nargs="*", complete=recipe_names),
        *VARIANT,
        switch("--all", "publish everything that is staged"),
        switch(
            "--no-verify",
            "do not check what was staged with --no-verify",
            action="store_false",
            dest="verify",
        ),
    ],
    call=_call,
    view=_show,
    key="published",
    partial_results=[FAILED_CHECKS],
    rank=24,
)
