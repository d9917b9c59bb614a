"""The results of an environment's checks."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.command import PartialResult
from envbuild.cli.views.table import print_table
from envbuild.errors import counted

if TYPE_CHECKING:
    from envbuild.operations.verify import Verified
    from envbuild.verify.results import Result

_MOST_WARNINGS = 3


def show_checks(results: Sequence[Result]) -> None:
    """Every result as a table, and then any failures by package."""

    def words(result: Result) -> str:
        notes = [
            result.message,
            result.waived and f"waived: {result.waived}",
            result.remedy and f"remedy: {result.remedy}",
        ]
        return "\n".join(filter(None, notes))

    print_table(["Check", "Result", "Details"], ([r.check, r.status, words(r)] for r in results))
    show_failures(results)


def show_summary(results: Sequence[Result]) -> None:
    """For checks that passed: the first warning of a few of them, and one line for them all."""
    warnings: dict[str, list[Result]] = {}
    for result in results:
        if result.status == "warning" and not result.waived:
            warnings.setdefault(result.check, []).append(result)
    for check, (first, *others) in list(warnings.items())[:_MOST_WARNINGS]:
        more = f" (and {counted(len(others), 'other')})" if others else ""
        print(f"warning: {check}: {first.message.splitlines()[0]}{more}")
    skipped = dict.fromkeys(result.check for result in results if result.status == "skipped")
    print(_totals(results) + (f" (not proven here: {', '.join(skipped)})" if skipped else ""))


def show_failures(results: Sequence[Result]) -> None:
    """The failed checks by package, with the next step after those that share it."""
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


def _totals(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    return "Checks: " + ", ".join(f"{count} {status}" for status, count in counts.items())


def _is_verified(result: object) -> TypeGuard[Verified]:
    from envbuild.operations.verify import Verified

    return isinstance(result, Verified)


FAILED_CHECKS = PartialResult(_is_verified, lambda verified: show_failures(verified.results))
# `verify` keeps its table, whatever the outcome.
ALL_CHECKS = PartialResult(_is_verified, lambda verified: show_checks(verified.results))
