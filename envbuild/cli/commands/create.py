"""`envbuild create`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, Mode, PartialResult, Request
from envbuild.cli.shared_arguments import INSTALL, LOCK_HELP, VARIANT
from envbuild.cli.views.checks import FAILED_CHECKS, show_checks, show_summary
from envbuild.cli.views.locks import are_locks, show_locks

if TYPE_CHECKING:
    from envbuild.operations.create import Created
    from envbuild.verify.results import Result


def _call(request: Request) -> Created:
    locks = request.options.get("lock") or [None]
    with request.console.brief():
        created: Created = request.workspace.create(locks[0], **request.options_except("lock"))
    return created


def _call_several(request: Request) -> list[Created]:
    with request.console.brief():
        return request.workspace.create(
            list(request.options["lock"]), **request.options_except("lock")
        )


def _show(result: Created, show: Callable[[Sequence[Result]], None] = show_summary) -> None:
    if result.results:
        show(result.results)
    if result.skipped:
        from envbuild.prefix import FINISH_SCRIPT

        print("Skipped, since this host cannot run the environment:", "; ".join(result.skipped))
        print(f"To take these steps on the target: sh {shlex.quote(result.prefix)}/{FINISH_SCRIPT}")
    print(f"{_VERBS[result.status]}: {result.prefix}")
    print(f"To {'try' if result.staged else 'use'} it: source {shlex.quote(result.activate)}")
    if result.module:
        is_named = result.module != f"{result.recipe}/{result.variant}"
        tree = result.modules if is_named or result.staged else result.modulefiles
        use = f"module use {shlex.quote(str(tree))}/lmod; module load {result.module}"
        print(f"or, with Lmod (for Environment Modules, tcl in place of lmod): {use}")
    if result.staged:
        when = ", once it is proven" if result.unproven else ""
        print(
            f"To publish it{when}: envbuild publish {shlex.quote(os.path.dirname(result.activate))}"
        )


def _show_several(results: list[Created]) -> None:
    for result in results:
        module = f" (module {result.module}{', staged' * result.staged})"
        print(f"{_VERBS[result.status]}: {result.prefix}{module}")
        if result.skipped:
            from envbuild.prefix import FINISH_SCRIPT

            print(f"  To finish it on the target: sh {shlex.quote(result.prefix)}/{FINISH_SCRIPT}")
    if checks := [check for result in results for check in result.results]:
        show_summary(checks)


_VERBS = {
    "created": "Created",
    "published": "Published again",
    "staged": "Staged",
    "unchanged": "Up to date",
}
_SEVERAL = Mode(
    when=lambda request: len(request.options.get("lock", ())) > 1,
    call=_call_several,
    view=_show_several,
    key="environments",
)
_VERBOSE = Mode(
    when=lambda request: request.verbose, call=_call, view=lambda result: _show(result, show_checks)
)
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
            nargs="*",
            complete=recipe_names,
        ),
        *VARIANT,
        value("--prefix", "DIR", "fill a new or empty directory, in place of a generation"),
        switch("--foreign", "allow a lock for another architecture or a newer glibc"),
        switch("--rebuild", "build a new generation from freshly unpacked packages"),
        switch(
            "--no-publish",
            "stage it for testers; `publish` then makes it current",
            action="store_false",
            dest="publish",
        ),
        switch("--locked", "never solve: exit 1 where there is no lock"),
        *INSTALL,
    ],
    call=_call,
    view=_show,
    modes=[_SEVERAL, _VERBOSE],
    partial_results=[FAILED_CHECKS, _FAILED_LOCKS],
    quiet_hides_result=True,
    rank=20,
)
