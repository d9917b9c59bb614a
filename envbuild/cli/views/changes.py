"""The changes between locks, as text or as Markdown for a merge request."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envbuild.lock.diff import Change
    from envbuild.operations.diff import LockDiff


def show_changes(changes: list[Change]) -> None:
    for title, chosen in _by_urgency(changes):
        print(f"{title}:", *(f"  {change}" for change in chosen), sep="\n")
    if not changes:
        print("No changes.")


def show_changes_as_markdown(changes: list[Change]) -> None:
    for title, chosen in _by_urgency(changes):
        print(f"### {title}\n\n| Name | From | Change | Old | New |\n{'| --- ' * 5}|")
        for c in chosen:
            print(f"| {_code(c.name)} | {c.manager} | {c.kind} | {_code(c.old)} | {_code(c.new)} |")
        print()
    if not changes:
        print("No changes.")


def show_lock_diffs(diffs: list[LockDiff], *, as_markdown: bool) -> None:
    changed = [diff for diff in diffs if diff.status != "unchanged"]
    for diff in changed:
        name = f"{diff.recipe}/{diff.variant}"
        print(f"## {_code(name)}: {diff.status}\n" if as_markdown else f"{name}: {diff.status}")
        if diff.status != "removed":
            (show_changes_as_markdown if as_markdown else show_changes)(diff.changes)
    if not changed:
        print("No changes.")


def _by_urgency(changes: list[Change]) -> Iterator[tuple[str, list[Change]]]:
    for title, urgent in (("Needs attention", True), ("Other changes", False)):
        if chosen := [change for change in changes if bool(change.attention) == urgent]:
            yield title, chosen


def _code(text: str | None) -> str:
    """A recipe's text stays text in a table's cell, whatever it holds."""
    if not text:
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (len(fence) > 1)
    return fence + padding + text.replace("|", "\\|").replace("\n", " ") + padding + fence
