"""Text that several commands print on stdout: paths, tables, locks and the results of checks."""

from __future__ import annotations

import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest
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
_GAP = "   "
# A table's last column keeps this width, even where the others fill the terminal.
_NARROWEST = 20


def short_path(path: str | os.PathLike[str] | None) -> str:
    """Return a path relative to the current directory, if it lies under that."""
    relative = os.path.relpath(path or ".")
    return str(path) if relative.startswith("..") else relative


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    """Print a table. On a terminal, statuses are coloured and the last column wraps.

    rich's own tables take a second for each 2,000 rows, and a search can have 100,000.
    """
    table = [[_cell_lines(cell) for cell in row] for row in (headers, *rows)]
    widths = [
        max(_width(line) for row in table for cell in row[column:][:1] for line in cell)
        for column in range(len(headers))
    ]
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    rule, styled = min(indent + widths[-1], 80), dict[str, str]()
    if sys.stdout.isatty():  # In a log or a pipe, a wrapped line could not be searched for.
        columns = shutil.get_terminal_size().columns
        room = max(columns - indent, _NARROWEST)
        for row in table:
            if len(row) == len(headers):
                row[-1] = [part for line in row[-1] for part in _wrapped(line, room)]
        rule, styled = min(indent + widths[-1], columns), _styled(headers)
    lines = []
    for row in table:
        for cells in zip_longest(*row, fillvalue=""):
            pairs = zip(cells, widths, strict=False)
            padded = (
                styled.get(cell, cell) + " " * (width - _width(cell)) for cell, width in pairs
            )
            lines.append(_GAP.join(padded).rstrip())
    can_draw = (sys.stdout.encoding or "utf").lower().startswith("utf")
    lines.insert(1, ("─" if can_draw else "-") * rule)
    print("\n".join(lines), file=for_drawing(sys.stdout))


def _cell_lines(cell: str | None) -> list[str]:
    return visible(cell or "").expandtabs().splitlines() or [""]


def _width(text: str) -> int:
    """Return how many of a terminal's columns a line takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(line: str, room: int) -> list[str]:
    if len(line) <= room:
        return [line]
    return textwrap.wrap(line, room, break_on_hyphens=False) or [""]


def _styled(headers: Sequence[str]) -> dict[str, str]:
    """Return each header and status with the escape codes that this terminal takes, if any."""
    from rich.console import Console

    console, styled = Console(), {}
    for word, style in (dict.fromkeys(map(visible, headers), "bold") | _COLOURS).items():
        with console.capture() as captured:
            console.out(word, style=style, highlight=False, end="")
        styled[word] = captured.get()
    return styled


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
