"""One run of the checks over an environment, with the analyses that they share."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from envbuild.report import Reporter
from envbuild.verify.binaries import Binaries
from envbuild.verify.facts import NOTHING_KNOWN, Facts, Known
from envbuild.verify.inventory import Inventory, hash_claimed_files
from envbuild.verify.linkage import Linkage, StartingPoint
from envbuild.verify.runtime import HostRunner, applicable_checks
from envbuild.verify.subject import Subject


class Inspection:
    """What a static check is given. Each analysis is made once, when it is first used.

    A static check runs nothing, but may learn from the imports that `runner` runs, if there is one.
    """

    def __init__(
        self,
        subject: Subject,
        reporter: Reporter,
        runner: HostRunner | None = None,
        known: Known = NOTHING_KNOWN,
    ) -> None:
        self.subject, self.reporter, self._runner, self._known = subject, reporter, runner, known

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.subject)

    @cached_property
    def hashes(self) -> dict[str, str | OSError]:
        return hash_claimed_files(self.subject, self.inventory, self.reporter, self._known.hashes)

    @cached_property
    def facts(self) -> Facts:
        stores = self._known.stores
        return Facts(self.subject, self.inventory, self.hashes if stores else {}, stores)

    @cached_property
    def binaries(self) -> Binaries:
        return Binaries(self.subject, self.inventory, self.facts)

    @cached_property
    def linkage(self) -> Linkage:
        return Linkage(self.subject, self.inventory, self.binaries, self.facts)

    def analyse_while_importing(self) -> None:
        """Run the checked imports, and work out the linkage meanwhile.

        The files are hashed first, since an import may write to them.
        """
        if self._runner and self.hashes and "imports" in applicable_checks(self.subject):
            pool = ThreadPoolExecutor(1)
            analysis = pool.submit(lambda: self.binaries.native and self.linkage)
            pool.shutdown(wait=False)
            self._runner.run("imports")
            analysis.result()

    def really_loaded(self, start: StartingPoint) -> set[str] | None:
        """Return the files in memory after a checked import, if it has run here and succeeded."""
        if not (self._runner and start.is_import):
            return None
        return self._runner.memory_maps().get(start.name)

    def importer_of(self, path: str) -> StartingPoint | None:
        """Return a checked import that, run on this host, really loads a file."""
        file = os.path.join(self.binaries.root, path)
        starts = self.linkage.processes
        return next((start for start in starts if file in (self.really_loaded(start) or ())), None)

    def is_in_use(self, path: str) -> bool:
        """Return whether a fault in a file counts: by `Linkage`, or since an import loaded it."""
        return self.linkage.is_in_use(path) or self.importer_of(path) is not None
