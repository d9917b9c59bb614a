"""The commands that write locks and look inside them: `lock`, `why` and `diff`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from envbuild.cli import arguments
from envbuild.cli.arguments import Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import show_locks
from envbuild.errors import BadInput

if TYPE_CHECKING:
    from envbuild.lock.diff import Change
    from envbuild.operations.diff import LockDiff


def setup_lock(parser: Parser) -> None:
    parser.set_examples("lock opence-1.2.2 --arch ppc64le")
    add = parser.add_argument
    add("recipes", metavar="RECIPE", nargs="*", help="the recipes to lock")
    arguments.add_variant_options(parser)
    arguments.add_source(parser)
    add("--all", action="store_true", dest="all_variants", help="lock every variant")
    add("--update", metavar="PKG", nargs="*", action="extend", help="move these packages, or all")
    add(
        "--check",
        action="store_true",
        help="only prove, offline, that locks are fresh (with no RECIPE, all)",
    )
    add("--portable", action="store_true", help="name no host in the lock")


def run_lock(invocation: Invocation) -> None:
    recipes = invocation.options.pop("recipes", [])
    if invocation.options.get("update") == []:  # With no package named, everything moves.
        invocation.options["update"] = True
    with invocation.showing_partial_result(show_locks, key="locks"):
        locks = invocation.workspace.lock(*recipes, **invocation.options)
    invocation.show(locks, show_locks, key="locks", unless_quiet=True)


def setup_why(parser: Parser) -> None:
    parser.set_examples("why quickstart numpy")
    arguments.add_lock(parser)
    parser.add_argument("package", metavar="PKG", help="a conda or pip package")
    arguments.add_variant_options(parser)


class _Why(NamedTuple):
    chains: list[list[str]]
    limits: Sequence[object]
    held_back: Sequence[str]


def run_why(invocation: Invocation) -> None:
    from envbuild.lock.why import Chains

    chains = invocation.workspace.why(**invocation.options)
    assert isinstance(chains, Chains)
    invocation.show(_Why(chains, chains.limits, chains.held_back), _show_why)


def _show_why(why: _Why) -> None:
    print(*(" -> ".join(["recipe", *chain]) for chain in why.chains), sep="\n")
    for limit in why.limits:
        print(f"held back by pip: {limit}")
    for reason in why.held_back:
        print(f"held back for this variant: {reason}")


def setup_diff(parser: Parser) -> None:
    parser.set_examples("diff --git origin/main --markdown")
    add = parser.add_argument
    add(
        "locks",
        metavar="LOCK",
        nargs="*",
        help="the earlier lock or environment, then the later; with --git, any recipes",
    )
    arguments.add_variant_options(parser)
    add("--git", metavar="REV", help="compare the workspace's locks with those of this revision")
    add("--markdown", action="store_true", help="write it for a merge request")


def run_diff(invocation: Invocation) -> None:
    locks = invocation.options.pop("locks", [])
    revision = invocation.options.pop("git", None)
    as_markdown = invocation.options.pop("markdown", False)
    if revision is not None:
        diffs = invocation.workspace.diff_git(revision, *locks, **invocation.options)
        invocation.show(diffs, partial(_show_lock_diffs, as_markdown=as_markdown), key="locks")
    elif len(locks) == 2:
        changes = invocation.workspace.diff(*locks, **invocation.options)
        invocation.show(changes, partial(_show_changes, as_markdown=as_markdown), key="changes")
    else:
        raise BadInput("give two locks, or --git REV", hint="see `envbuild diff --help`")


def _show_lock_diffs(diffs: list[LockDiff], *, as_markdown: bool) -> None:
    changed = [diff for diff in diffs if diff.status != "unchanged"]
    for diff in changed:
        name = f"{diff.recipe}/{diff.variant}"
        print(f"## {_code(name)}: {diff.status}\n" if as_markdown else f"{name}: {diff.status}")
        if diff.status != "removed":
            _show_changes(diff.changes, as_markdown=as_markdown)
    if not changed:
        print("No changes.")


def _show_changes(changes: list[Change], *, as_markdown: bool) -> None:
    for title, group in _by_urgency(changes):
        if as_markdown:
            _print_markdown_table(title, group)
        else:
            print(f"{title}:", *(f"  {change}" for change in group), sep="\n")
    if not changes:
        print("No changes.")


def _by_urgency(changes: list[Change]) -> Iterator[tuple[str, list[Change]]]:
    if urgent := [change for change in changes if change.attention]:
        yield "Needs attention", urgent
    if others := [change for change in changes if not change.attention]:
        yield "Other changes", others


def _print_markdown_table(title: str, changes: list[Change]) -> None:
    print(f"### {title}\n")
    print("| Name | From | Change | Old | New |")
    print("| --- | --- | --- | --- | --- |")
    for change in changes:
        name, old, new = _code(change.name), _code(change.old), _code(change.new)
        print(f"| {name} | {change.manager} | {change.kind} | {old} | {new} |")
    print()


def _code(text: str | None) -> str:
    """Quote text as Markdown code, so that it stays text in a table's cell whatever it holds."""
    if not text:
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if len(fence) > 1 else ""
    return fence + padding + text.replace("|", "\\|").replace("\n", " ") + padding + fence
