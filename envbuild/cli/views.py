"""Each command's result as a person reads it, on stdout."""

from __future__ import annotations

import os
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from envbuild.cli.console import size

if TYPE_CHECKING:
    from envbuild.lock.diff import Change
    from envbuild.operations.create import Created
    from envbuild.operations.export import Exported
    from envbuild.operations.gc import Collected
    from envbuild.operations.image import Imaged
    from envbuild.operations.import_file import Imported
    from envbuild.operations.job import Job
    from envbuild.operations.listing import ListedRecipe
    from envbuild.operations.lock import Locked
    from envbuild.operations.matrix import Cell
    from envbuild.operations.mirror import Mirrored
    from envbuild.operations.verify_slurm import NodeResult
    from envbuild.verify.results import Result

_COLOURS = dict.fromkeys(["passed", "fresh", "solves"], "green")
_COLOURS |= dict.fromkeys(["warning", "stale", "unreachable"], "yellow")
_COLOURS |= dict.fromkeys(["failed", "fails", "unreadable"], "red")


def _table(headers: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold", no_wrap=header != headers[-1])
    for row in rows:
        table.add_row(*(Text(cell or "", _COLOURS.get(cell or "", "")) for cell in row))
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
    )


def _short(path: str | None) -> str:
    relative = os.path.relpath(path or ".")
    return str(path) if relative.startswith("..") else relative


def _locks(results: list[Locked]) -> None:
    for result in (result for result in results if result.path):
        source = f" from {result.source}" if result.source else ""
        print(f"{_short(result.path)}: {result.status}, {result.packages} packages{source}")
        for change in result.changes:
            print(f"  {'! ' * bool(change.attention)}{change}")


def _checks(results: Sequence[Result]) -> None:
    def words(result: Result) -> str:
        notes = [
            result.message,
            result.waived and f"waived: {result.waived}",
            result.remedy and f"remedy: {result.remedy}",
        ]
        return "\n".join(filter(None, notes))

    _table(["Check", "Result", "Details"], ([r.check, r.status, words(r)] for r in results))
    counts = Counter(result.status for result in results)
    print("Checks: " + ", ".join(f"{count} {status}" for status, count in counts.items()))


def _created(result: Created) -> None:
    if result.results:
        _checks(result.results)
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


def _recipes(recipes: list[ListedRecipe]) -> None:
    rows: list[list[str | None]] = []
    for recipe in recipes:
        rows.append(
            [recipe.name, "unreadable" if recipe.error else "", recipe.error or recipe.description]
        )
        locks = {lock.variant: lock for lock in recipe.locks}
        for variant in sorted({*locks, *(generation.variant for generation in recipe.generations)}):
            notes = [
                os.path.basename(generation.path) + " (current)" * generation.current
                for generation in recipe.generations
                if generation.variant == variant
            ]
            lock = locks.get(variant)
            rows.append(
                [
                    f"  {variant}",
                    lock.status if lock else "",
                    "; ".join([*notes, *(lock.reasons if lock else [])]),
                ]
            )
    _table(["Recipe", "Lock", "Description, generations"], rows)


def _matrix(cells: list[Cell]) -> None:
    _table(["Target", "Python", "CUDA", "Source", "Result", "Reason"], cells)


def _diff(changes: list[Change]) -> None:
    for title, urgent in (("Needs attention:", True), ("Other changes:", False)):
        if lines := [f"  {change}" for change in changes if bool(change.attention) == urgent]:
            print(title, *lines, sep="\n")
    if not changes:
        print("No changes.")


def _diff_markdown(changes: list[Change]) -> None:
    for title, urgent in (("Needs attention", True), ("Other changes", False)):
        if chosen := [change for change in changes if bool(change.attention) == urgent]:
            print(
                f"### {title}\n\n| Name | From | Change | Old | New |\n| --- | --- | --- "
                "| --- | --- |"
            )
            for change in chosen:
                cells = (
                    f"`{text}`".replace("|", "\\|") if text else ""
                    for text in (change.name, change.old, change.new)
                )
                print(
                    "| {} | {manager} | {kind} | {} | {} |".format(
                        *cells, manager=change.manager, kind=change.kind
                    )
                )
            print()
    if not changes:
        print("No changes.")


def _imported(result: Imported) -> None:
    if result.notes:
        _table(
            ["Outcome", "What"],
            (
                [n.outcome, f"{n.subject}: {n.detail}" if n.detail else n.subject]
                for n in result.notes
            ),
        )
    print(f"Wrote {_short(result.path)} from this {result.format} file.")


def _nodes(nodes: list[NodeResult]) -> None:
    _table(
        ["Node", "Result", "Details"], ([node.node, node.status, node.message] for node in nodes)
    )


def _collected(result: Collected) -> None:
    verb = "Would remove" if result.dry_run else "Removed"
    for path in result.generations:
        print(f"{verb} {_short(path)}")
    print(
        f"{verb} {len(result.generations)} generations and {len(result.cache_entries)} "
        f"cache entries: {size(result.freed_bytes)}"
    )


def _mirrored(result: Mirrored) -> None:
    print(f"{_short(result.directory)}: {result.added} files added, {result.kept} kept")
    print(f"To use it: envbuild create --offline --channels {shlex.quote(result.channels_file)}")


def _exported(result: Exported) -> None:
    print(f"Wrote {_short(result.path)}\n" if result.path else result.text, end="")


def _imaged(result: Imaged) -> None:
    print(f"Wrote {_short(result.path)}, with the environment at {result.runtime_prefix}")
    if result.image:
        print(f"Built {result.image}")
    if result.pending:
        print("Left for the target:", *result.pending, sep="\n  ")


def _job(result: Job) -> None:
    if result.path:
        print(f"Wrote {_short(result.path)}")
    if result.job_id:
        print(f"Submitted batch job {result.job_id}")
    if not result.path and not result.job_id:
        print(result.script, end="")


VIEWS: dict[str, Callable[[Any], None]] = {
    "lock": _locks,
    "create": _created,
    "recipes": _recipes,
    "matrix": _matrix,
    "why": lambda chains: print(*(" -> ".join(["recipe", *chain]) for chain in chains), sep="\n"),
    "diff": _diff,
    "markdown": _diff_markdown,
    "import_file": _imported,
    "probe": lambda result: print(result.yaml, end=""),
    "verify": lambda result: _checks(result.results),
    "verify_slurm": _nodes,
    "rollback": lambda result: print(f"Published {result.prefix}\nin place of {result.replaced}"),
    "gc": _collected,
    "mirror": _mirrored,
    "export": _exported,
    "image": _imaged,
    "job": _job,
}
