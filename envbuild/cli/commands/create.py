"""The commands that make an environment: `create` for a site, and `extend` for one user."""

from __future__ import annotations

import os
import shlex
from functools import partial
from typing import TYPE_CHECKING

from envbuild.cli import arguments
from envbuild.cli.arguments import LOCK_HELP, Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import show_checks, show_failed_checks, show_locks, show_summary

if TYPE_CHECKING:
    from envbuild.operations.create import Created
    from envbuild.operations.environment_checks import Verified
    from envbuild.operations.extend import Extended
    from envbuild.operations.lock_tasks import Locked

_VERBS = {
    "created": "Created",
    "published": "Published again",
    "staged": "Staged",
    "unchanged": "Up to date",
}


def setup_create(parser: Parser) -> None:
    parser.set_examples("create opence-1.2.2 --target power9-v100")
    add = parser.add_argument
    add("locks", metavar="LOCK", nargs="*", help=f"{LOCK_HELP} (default: the last one written)")
    arguments.add_variant_options(parser)
    add("--prefix", metavar="DIR", help="fill a new or empty directory, in place of a generation")
    add(
        "--foreign",
        action="store_true",
        help="allow a lock for another architecture or a newer glibc",
    )
    add(
        "--rebuild",
        action="store_true",
        help="build a new generation from freshly unpacked packages",
    )
    add(
        "--no-publish",
        action="store_false",
        dest="publish",
        help="stage it for testers; `publish` then makes it current",
    )
    add("--locked", action="store_true", help="never solve: exit 1 where there is no lock")
    arguments.add_install_options(parser)


def run_create(invocation: Invocation) -> None:
    locks: list[str] = invocation.options.pop("locks", [])
    # A recipe with no lock is locked first. The first release put that failure under "results".
    failure_keys = ["locks", "results"]
    with (
        invocation.showing_partial_result(_show_failure, key=failure_keys),
        invocation.console.brief(),
    ):
        if locks:
            created = invocation.workspace.create(list(locks), **invocation.options)
        else:
            created = [invocation.workspace.create(**invocation.options)]
    if len(created) == 1:
        view = partial(_show_created, every_check=invocation.console.verbose)
        invocation.show(created[0], view, unless_quiet=True)
    else:
        invocation.show(created, _show_several, key="environments", unless_quiet=True)


def _show_created(result: Created, *, every_check: bool) -> None:
    if result.results and every_check:
        show_checks(result.results)
    elif result.results:
        show_summary(result.results)
    if result.skipped:
        print("Skipped, since this host cannot run the environment:", "; ".join(result.skipped))
    print(f"{_VERBS[result.status]}: {result.prefix}")
    print(f"To {'try' if result.staged else 'use'} it: source {shlex.quote(result.activate)}")
    if result.module:
        is_named = result.module != f"{result.recipe}/{result.variant}"
        tree = result.modules if is_named or result.staged else result.modulefiles
        use = f"module use {shlex.quote(str(tree))}/lmod; module load {result.module}"
        print(f"or, with Lmod (for Environment Modules, tcl in place of lmod): {use}")
    if result.staged:
        when = ", once it is proven" if result.unproven else ""
        link = os.path.dirname(result.activate)
        print(f"To publish it{when}: envbuild publish {shlex.quote(link)}")


def _show_several(results: list[Created]) -> None:
    for result in results:
        staged = ", staged" if result.staged else ""
        print(f"{_VERBS[result.status]}: {result.prefix} (module {result.module}{staged})")
    if checks := [check for result in results for check in result.results]:
        show_summary(checks)


def _show_failure(result: list[Locked] | Verified) -> None:
    if isinstance(result, list):
        show_locks(result)
    else:
        show_failed_checks(result)


def setup_extend(parser: Parser) -> None:
    parser.set_examples(
        "extend pytorch/2.1 ~/myproject/env --conda h5py --pip einops -e ~/myproject"
    )
    add = parser.add_argument
    add("base", metavar="BASE", help="a prefix, or with --root a recipe or module")
    add("layer", metavar="DIR", nargs="?", help="the layer; BASE may be left out once it exists")
    add("--conda", metavar="SPEC", action="append", help="add a conda package")
    add("--pip", metavar="LINE", action="append", help="add a line of a requirements.txt")
    add(
        "-e",
        "--editable",
        metavar="PATH",
        action="append",
        help="use a Python project where it lies",
    )
    add("--remove", metavar="NAME", action="append", help="take out a package that you added")
    add("--kernel", metavar="NAME", help="write a Jupyter kernel for the layer")
    add("--from", metavar="LAYER", dest="from_layer", help="install another layer's lock")
    add("--rebase", action="store_true", help="move to the base's current generation, or to BASE")
    arguments.add_no_verify(parser)
    arguments.add_variant_options(parser)


def run_extend(invocation: Invocation) -> None:
    with invocation.showing_partial_result(show_failed_checks):
        extended = invocation.workspace.extend(**invocation.options)
    invocation.show(extended, _show_extended)


def _show_extended(result: Extended) -> None:
    print(f"{result.status.capitalize()} {result.prefix}, over {result.base}")
    for change in result.changes:
        print(f"  {change}")
    for path in result.editables:
        print(f"  editable: {path}")
    if result.kernel:
        print(f"  kernel: {result.kernel}")
    print(f"To use it: source {shlex.quote(result.activate)}")
