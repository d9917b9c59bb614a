"""Text that several commands print on stdout: paths, tables, locks and the results of checks."""

from __future__ import annotations

import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from envbuild.cli.console import for_drawing
from envbuild.errors import counted
from envbuild.util.text import visible

if TYPE_CHECKING:
    from envbuild.operations.environment_checks import Verified
    from envbuild.operations.lock_tasks import Locked
    from envbuild.verify.results import Result

_COLOURS = dict.fromkeys(["passed", "fresh", "solves"], "green")
_COLOURS |= dict.fromkeys(["warning", "stale", "unreachable"], "yellow")
_COLOURS |= dict.fromkeys(["failed", "fails", "unreadable"], "red")
_MOST_WARNINGS = 3


def short_path(path: str | os.PathLike[str] | None) -> str:
    """Return a path relative to the current directory, if it lies under that."""
    relative = os.path.relpath(path or ".")
    return str(path) if relative.startswith("..") else relative


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    """Print a table. On a terminal, statuses are coloured and the last column wraps."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(visible(header)), overflow="fold", no_wrap=header != headers[-1])
    for row in rows:
        table.add_row(*(Text(visible(cell or ""), _COLOURS.get(cell or "", "")) for cell in row))
    is_terminal = sys.stdout.isatty()
    # In a log or a pipe, a wrapped line could not be searched for.
    console = Console(width=None if is_terminal else 10_000)
    with console.capture() as captured:
        console.print(table)
    lines = [line.rstrip() for line in captured.get().splitlines()]
    if len(lines) > 1:  # The rule under the headers.
        lines[1] = lines[1][: console.width if is_terminal else 80]
    print(*lines, sep="\n", file=for_drawing(sys.stdout))


def show_locks(results: list[Locked]) -> None:
    """Print each lock that has a directory, with its changes."""
    for result in results:
        if not result.path:
            continue
        source = f" from {result.source}" if result.source else ""
        print(f"{short_path(result.path)}: {result.status}, {result.packages} packages{source}")
        for change in result.changes:
            print(f"  ! {change}" if change.attention else f"  {change}")


def show_checks(results: Sequence[Result]) -> None:
    """Print every result as a table, and then the failures by package."""
    rows = []
    for result in results:
        details = [
            result.message,
            result.waived and f"waived: {result.waived}",
            result.remedy and f"remedy: {result.remedy}",
        ]
        rows.append([result.check, result.status, "\n".join(filter(None, details))])
    print_table(["Check", "Result", "Details"], rows)
    show_failures(results)


def show_summary(results: Sequence[Result]) -> None:
    """Sum up checks that passed: the first warning of a few of them, and then the totals."""
    warnings: dict[str, list[Result]] = {}
    for result in results:
        if result.status == "warning" and not result.waived:
            warnings.setdefault(result.check, []).append(result)
    for check, (first, *others) in list(warnings.items())[:_MOST_WARNINGS]:
        more = f" (and {counted(len(others), 'other')})" if others else ""
        print(f"warning: {check}: {first.message.splitlines()[0]}{more}")
    # A skip that leaves the generation unproven is said with its other doubts.
    unloaded = [
        r for r in results if (r.check, r.status, r.unproven) == ("imports", "skipped", False)
    ]
    for result in unloaded[:_MOST_WARNINGS]:
        print(f"skipped: {result.message.splitlines()[0]}")
    skipped = dict.fromkeys(result.check for result in results if result.status == "skipped")
    print(_totals(results) + (f" (not proven here: {', '.join(skipped)})" if skipped else ""))


def show_failures(results: Sequence[Result]) -> None:
    """Print the failed checks by package. Those that share a remedy stand together above it."""
    by_package: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        if result.status == "failed":
            by_package.setdefault(result.owner, {}).setdefault(result.remedy, []).append(result)
    for package, by_remedy in by_package.items():
        print(f"Failed in {package or 'the environment'}:")
        for remedy, failures in by_remedy.items():
            for failure in failures:
                print(textwrap.indent(f"{failure.check}: {failure.message}", "  "))
            if remedy:
                print(f"    remedy: {remedy}")
    print(_totals(results))


def show_failed_checks(verified: Verified) -> None:
    """Print the checks that stopped a command, which its error carries."""
    show_failures(verified.results)


def _totals(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    return "Checks: " + ", ".join(f"{count} {status}" for status, count in counts.items())
