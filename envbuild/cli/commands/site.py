"""The commands that keep a root: `sync`, `publish`, `rollback`, `retire`, `hold` and `gc`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from envbuild.cli import arguments
from envbuild.cli.arguments import Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import short_path, show_failed_checks, show_failures
from envbuild.util.text import format_size

if TYPE_CHECKING:
    from envbuild.operations.gc import Collected, Held
    from envbuild.operations.publish import Promoted, Retired, RolledBack
    from envbuild.operations.sync import SyncAction

_MOST_KEPT_FILES = 20


def setup_sync(parser: Parser) -> None:
    parser.set_examples("sync --prune --root /shared/envs")
    add = parser.add_argument
    add(
        "--check",
        action="store_true",
        help="change nothing, and exit 1 if there is something to do",
    )
    add(
        "--no-publish",
        action="store_false",
        dest="publish",
        help="stage what has changed; `publish` then makes it current",
    )
    add("--prune", action="store_true", help="retire what the workspace has no lock for")
    arguments.add_install_options(parser)


def run_sync(invocation: Invocation) -> None:
    with (
        invocation.showing_partial_result(_show_failed_sync, key="actions"),
        invocation.console.without_steps(),
    ):
        actions = invocation.workspace.sync(**invocation.options)
    invocation.show(actions, _show_actions, key="actions", unless_quiet=True)


def _show_actions(actions: list[SyncAction]) -> None:
    for each in actions:
        print(f"{each.action:<8} {each.recipe}/{each.variant}: {each.reason}")
    counts = Counter(each.action for each in actions)
    print("Stacks:", ", ".join(f"{count} {action}" for action, count in counts.items()) or "none")


def _show_failed_sync(actions: list[SyncAction]) -> None:
    """Print what `--check` found to do, or else the checks that failed."""
    if not any(each.error for each in actions):
        _show_actions(actions)
    for each in actions:
        if each.failed_checks:
            print(f"{each.recipe}/{each.variant}:")
            show_failures(each.failed_checks)


def setup_publish(parser: Parser) -> None:
    parser.set_examples("publish --all")
    parser.add_argument("envs", metavar="ENV", nargs="*", help="a recipe, a module or a prefix")
    arguments.add_variant_options(parser)
    parser.add_argument("--all", action="store_true", help="publish everything that is staged")
    arguments.add_no_verify(parser, help="do not check what was staged with --no-verify")


def run_publish(invocation: Invocation) -> None:
    envs = invocation.options.pop("envs", [])
    with invocation.showing_partial_result(show_failed_checks):
        promoted = invocation.workspace.publish(*envs, **invocation.options)
    invocation.show(promoted, _show_promoted, key="published")


def _show_promoted(results: list[Promoted]) -> None:
    for result in results:
        print(f"Published {result.prefix} as {result.module}")
    if not results:
        print("Nothing is staged")


def setup_rollback(parser: Parser) -> None:
    parser.set_examples("rollback opence-1.2.2 --target power9-v100")
    arguments.add_env(parser)
    arguments.add_variant_options(parser)


def run_rollback(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.rollback(**invocation.options), _show_rolled_back)


def _show_rolled_back(result: RolledBack) -> None:
    print(f"Published {result.prefix}\nin place of {result.replaced}")


def setup_retire(parser: Parser) -> None:
    parser.set_examples("retire pytorch/1.13 --target gpu-nodes")
    arguments.add_env(parser)
    arguments.add_variant_options(parser)


def run_retire(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.retire(**invocation.options), _show_retired)


def _show_retired(result: Retired) -> None:
    print(f"Retired {result.recipe}/{result.variant}")
    print(f"Running jobs keep {result.prefix} until `envbuild gc` removes it")


def setup_hold(parser: Parser) -> None:
    parser.set_examples("hold pytorch/2.1 --target gpu-nodes")
    arguments.add_env(parser)
    arguments.add_variant_options(parser)
    parser.add_argument("--release", action="store_true", help="end the hold")


def run_hold(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.hold(**invocation.options), _show_held)


def _show_held(result: Held) -> None:
    print(f"{'Holding' if result.held else 'Released'} {result.prefix}")
    for path in result.still_held:
        if path != result.prefix:
            print(f"Still holding {path}")


def setup_gc(parser: Parser) -> None:
    parser.set_examples("gc --keep 2 --dry-run")
    add = parser.add_argument
    add("--keep", metavar="N", type=int, help="default: 3, and any published within 14 days")
    add("--dry-run", action="store_true", help="only say what would go")


def run_gc(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.gc(**invocation.options), _show_collected)


def _show_collected(result: Collected) -> None:
    verb = "Would remove" if result.dry_run else "Removed"
    for path in result.generations:
        print(f"{verb} {short_path(path)}")
    for spared in result.spared:
        print(f"Spared {short_path(spared.path)}: {spared.reason}")
    for path in result.kept_files[:_MOST_KEPT_FILES]:
        print(f"Kept {short_path(path)}, which envbuild did not make")
    if (more := len(result.kept_files) - _MOST_KEPT_FILES) > 0:
        print(f"Kept {more} more such files, which --json lists")
    print(
        f"{verb} {len(result.generations)} generations and {len(result.cache_entries)} "
        f"cache entries: {format_size(result.freed_bytes)}"
    )
