"""One run of the checks over an environment, with the analyses that they share."""

import os
from functools import cached_property

from envbuild.report import Reporter
from envbuild.verify.binaries import Binaries
from envbuild.verify.inventory import Inventory
from envbuild.verify.linkage import Linkage
from envbuild.verify.runtime import HostRunner
from envbuild.verify.subject import Subject


class Inspection:
    """What a static check is given. Each analysis is made once, when it is first used.

    A static check runs nothing, but may learn from the imports that `runner` runs, if there is one.
    """

    def __init__(
        self, subject: Subject, reporter: Reporter, runner: HostRunner | None = None
    ) -> None:
        self.subject, self.reporter, self._runner = subject, reporter, runner

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.subject)

    @cached_property
    def binaries(self) -> Binaries:
        return Binaries(self.subject, self.inventory)

    @cached_property
    def linkage(self) -> Linkage:
        return Linkage(self.subject, self.inventory, self.binaries)

    def importer_of(self, path: str) -> str | None:
        """Return the checked import that, run on this host, really loads a file."""
        file = os.path.join(self.binaries.root, path)
        for module in self.subject.modules_to_import:
            if self._runner and file in self._runner.loaded_by(module):
                return module
        return None
