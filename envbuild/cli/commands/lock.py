"""`envbuild lock`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, PartialResult, Request
from envbuild.cli.shared_arguments import SOURCE, VARIANT
from envbuild.cli.views.locks import are_locks, show_locks

if TYPE_CHECKING:
    from envbuild.operations.lock_tasks import Locked


def _call(request: Request) -> list[Locked]:
    options = request.options_except("recipes")
    if "update" in options:
        options["update"] = options["update"] or True  # With no package named, everything moves.
    return request.workspace.lock(*request.options.get("recipes", ()), **options)


COMMAND = Command(
    summary="solve recipes and write their locks",
    example="lock opence-1.2.2 --arch ppc64le",
    arguments=[
        value("recipes", "RECIPE", "the recipes to lock", nargs="*", complete=recipe_names),
        *VARIANT,
        SOURCE,
        switch("--all", "lock every variant", dest="all_variants"),
        value("--update", "PKG", "move these packages, or all", nargs="*", action="extend"),
        switch("--check", "only prove, offline, that locks are fresh (with no RECIPE, all)"),
        switch("--portable", "name no host in the lock"),
    ],
    call=_call,
    view=show_locks,
    key="locks",
    partial_results=[PartialResult(are_locks, show_locks)],
    quiet_hides_result=True,
    rank=10,
)
