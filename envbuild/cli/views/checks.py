"""The results of an environment's checks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.command import PartialResult
from envbuild.cli.views.table import print_table

if TYPE_CHECKING:
    from envbuild.operations.verify import Verified
    from envbuild.verify.results import Result


def show_checks(results: Sequence[Result]) -> None:
    def words(result: Result) -> str:
        notes = [
            result.message,
            result.waived and f"waived: {result.waived}",
            result.remedy and f"remedy: {result.remedy}",
        ]
        return "\n".join(filter(None, notes))

    print_table(["Check", "Result", "Details"], ([r.check, r.status, words(r)] for r in results))
    counts = Counter(result.status for result in results)
    print("Checks: " + ", ".join(f"{count} {status}" for status, count in counts.items()))


def _is_verified(result: object) -> TypeGuard[Verified]:
    from envbuild.operations.verify import Verified

    return isinstance(result, Verified)


FAILED_CHECKS = PartialResult(_is_verified, lambda verified: show_checks(verified.results))
