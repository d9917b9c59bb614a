"""What a check is, and what it is given to look at."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from envbuild.report import Reporter
from envbuild.verify.binaries import Binaries
from envbuild.verify.child import Runner
from envbuild.verify.inventory import Inventory
from envbuild.verify.linkage import Linkage
from envbuild.verify.results import Result
from envbuild.verify.subject import Subject


class Inspection:
    """One run of the checks. What several of them need is worked out once, when first used."""

    def __init__(
        self, subject: Subject, reporter: Reporter, *, may_run: bool = False, is_new: bool = False
    ) -> None:
        """`may_run` lets a static check learn from imports. `is_new` means just installed."""
        self.subject, self.reporter = subject, reporter
        self._may_run, self.is_new = may_run, is_new

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.subject)

    @cached_property
    def binaries(self) -> Binaries:
        return Binaries(self.subject, self.inventory)

    @cached_property
    def linkage(self) -> Linkage:
        return Linkage(self.subject, self.inventory, self.binaries)

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.subject)

    def importer_of(self, path: str) -> str | None:
        """The checked import that, run on this host, really loads a file."""
        file = os.path.join(self.binaries.root, path)
        modules = self.subject.modules_to_import if self._may_run and self.runner.has_python else ()
        return next((module for module in modules if file in self.runner.loaded_by(module)), None)

    @property
    def how_to_restore(self) -> str:
        """The remedy for damage. It never names the command that has just found it."""
        if self.is_new:
            return (
                "it was so when installed: choose another build of the package, waive this if it "
                "does no harm, or empty the cache if files there were edited"
            )
        if self.subject.base:
            return f"run `envbuild extend {self.subject.path.parent}`"
        if self.subject.lock is None:
            return "reinstall the package with the tool that made this environment"
        return "run `envbuild create --rebuild` to build a clean generation"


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
