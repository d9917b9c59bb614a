"""Prints the tables of docs/performance.md, as Markdown."""

import argparse
import os
import pkgutil
import sys
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from benchmarks import rows
from benchmarks.bench import Bench, Row
from benchmarks.timing import CommandFailed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="the rows to run, such as lock-cold or 'lock-*'")
    parser.add_argument("--list", action="store_true", help="print each row's name, and run none")
    parser.add_argument("--rounds", type=int, default=9, help="after one to warm up")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    parser.add_argument(
        "--directory",
        type=Path,
        default=os.environ.get("ENVBUILD_BENCH_DIR") or "build/bench",
        help="where the channel and the caches are kept (ENVBUILD_BENCH_DIR, else build/bench)",
    )
    options = parser.parse_args()
    known, chosen = _all_rows(), []
    for pattern in options.names or ["*"]:
        if not (matching := [row for row in known if fnmatch(row.name, pattern)]):
            parser.error(f"no row is named '{pattern}': see --list")
        chosen += [row for row in matching if row not in chosen]
    if options.list:
        print(*(f"{row.name:20}{row.work}" for row in chosen), sep="\n")
        return
    bench = Bench(options.directory.resolve(), options.rounds, options.cpu)
    if failed := _print_tables(chosen, bench):
        sys.exit(f"these rows failed: {', '.join(failed)}")


def _all_rows() -> list[Row]:
    modules = pkgutil.iter_modules(rows.__path__, f"{rows.__name__}.")
    return [row for module in modules for row in import_module(module.name).ROWS]


def _print_tables(chosen: list[Row], bench: Bench) -> list[str]:
    """Returns the names of the rows that failed. One that fails does not stop the others."""
    failed = []
    for columns in dict.fromkeys(row.columns for row in chosen):
        print()
        _print_cells(*columns)
        _print_cells(*["---"] * len(columns))
        for row in (row for row in chosen if row.columns == columns):
            try:
                _print_cells(row.work, *row.measure(bench))
            except CommandFailed as error:
                print(f"{row.name}: {error}", file=sys.stderr, flush=True)
                failed.append(row.name)
    return failed


def _print_cells(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


main()
