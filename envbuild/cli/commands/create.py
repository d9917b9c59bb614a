"""`envbuild create`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, PartialResult, Request
from envbuild.cli.shared_arguments import INSTALL, LOCK_HELP, VARIANT
from envbuild.cli.views.checks import FAILED_CHECKS, show_checks
from envbuild.cli.views.locks import are_locks, show_locks

if TYPE_CHECKING:
    from envbuild.operations.create import Created


def _call(request: Request) -> Created:
    return request.workspace.create(**request.options)


def _show(result: Created) -> None:
    if result.results:
        show_checks(result.results)
    if result.skipped:
        print("Skipped, since this host cannot run the environment:", *result.skipped, sep="\n  ")
        from envbuild.prefix import FINISH_SCRIPT

        print(f"To take these steps on the target: sh {shlex.quote(result.prefix)}/{FINISH_SCRIPT}")
    verb = {"created": "Created", "published": "Published again", "unchanged": "Up to date"}[
        result.status
    ]
    print(f"{verb}: {result.prefix}\nTo use it:\n  source {shlex.quote(result.activate)}")
    if result.modulefiles:
        print(
            "or, with Lmod (for Environment Modules, tcl in place of lmod):\n  module "
            f"use {shlex.quote(result.modulefiles)}/lmod"
        )
        print(f"  module load {result.recipe}/{result.variant}")


# A recipe with no lock is locked first. Released programs read that failure under "results".
_FAILED_LOCKS = PartialResult(are_locks, show_locks, keys=["locks", "results"])

COMMAND = Command(
    summary="install a lock, check it and publish it",
    example="create opence-1.2.2 --target power9-v100",
    arguments=[
        value(
            "lock",
            "LOCK",
            f"{LOCK_HELP} (default: the last one written)",
            nargs="?",
            complete=recipe_names,
        ),
        *VARIANT,
        value("--prefix", "DIR", "fill a new or empty directory, in place of a generation"),
        switch("--foreign", "allow a lock for another architecture or a newer glibc"),
        switch("--rebuild", "build a new generation from freshly unpacked packages"),
        *INSTALL,
    ],
    call=_call,
    view=_show,
    partial_results=[FAILED_CHECKS, _FAILED_LOCKS],
    quiet_hides_result=True,
    rank=20,
)
