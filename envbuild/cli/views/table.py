"""Tables, with statuses in colour on a terminal."""

import sys
from collections.abc import Iterable, Sequence

from envbuild.cli.console import for_drawing
from envbuild.util.text import visible

_COLOURS = dict.fromkeys(["passed", "fresh", "solves"], "green")
_COLOURS |= dict.fromkeys(["warning", "stale", "unreachable"], "yellow")
_COLOURS |= dict.fromkeys(["failed", "fails", "unreadable"], "red")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(visible(header)), overflow="fold", no_wrap=header != headers[-1])
    for row in rows:
        table.add_row(*(Text(visible(cell or ""), _COLOURS.get(cell or "", "")) for cell in row))
    # In a log or a pipe, a wrapped line could not be searched for.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    lines = [line.rstrip() for line in captured.get().splitlines()]
    print(
        *lines[:1],
        *(line[: console.width if sys.stdout.isatty() else 80] for line in lines[1:2]),
        *lines[2:],
        sep="\n",
        file=for_drawing(sys.stdout),
    )
