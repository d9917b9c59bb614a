"""What a check is, and what it is given to look at."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from envbuild.report import Reporter
from envbuild.verify.binaries import Binaries
from envbuild.verify.child import Runner
from envbuild.verify.inventory import Inventory
from envbuild.verify.results import Result
from envbuild.verify.subject import Subject


class Inspection:
    """One run of the checks. What several of them need is worked out once, when first used."""

    def __init__(self, subject: Subject, reporter: Reporter) -> None:
        self.subject, self.reporter = subject, reporter

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.subject)

    @cached_property
    def binaries(self) -> Binaries:
        return Binaries(self.subject, self.inventory)

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.subject)


class Check(NamedTuple):
    """Each module of `verify/checks` declares one as `CHECK`. The module's name is the check's."""

    run: Callable[[Inspection], Iterable[Result]]
    # A check that does not apply gives no result.
    applies: Callable[[Subject], object] = lambda subject: True
    # It runs the environment's programs, so it is skipped on a host that cannot.
    is_runtime: bool = False
    # It only explains another check's output, so nothing is said when it cannot run.
    is_advice: bool = False
    # Lower ranks run and are listed first.
    rank: int = 1000
