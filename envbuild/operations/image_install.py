"""The environment of an image: installed for its final path, checked, and perhaps finished."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.environment import without_stack
from envbuild.errors import CheckFailed, abridge
from envbuild.export.sbom import ImageFacts, shipped_distributions
from envbuild.image import finishing
from envbuild.image.pack import Tree
from envbuild.image.sif import external_binds
from envbuild.image.tree import complete_tree
from envbuild.install.commands import TargetCommand, write_finish_script
from envbuild.install.installer import Installer
from envbuild.install.options import InstallOptions, why_foreign
from envbuild.install.plan import InstallStep, make_plan
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.environment_checks import Verified
from envbuild.prefix import CHECK_SCRIPT, FINISH_SCRIPT, Prefix
from envbuild.util.files import remove, scratch_beside, sweep
from envbuild.verify import runtime
from envbuild.verify.checks import run_checks
from envbuild.verify.facts import Known
from envbuild.verify.results import Result, Status

_ABANDONED_SECONDS = 24 * 3600


class Imaged(NamedTuple):
    """The result of `image`.

    `image` is the SIF file or the tag that was built. `pending` are the steps that no build takes.
    """

    format: str
    path: str
    runtime_prefix: str
    image: str | None
    pending: list[str]
    results: list[Result]


class InstalledImage(NamedTuple):
    """An image's environment before it is packed.

    `steps` are those that finish.sh has yet to take, and `results` are the static checks'.
    """

    prefix: Prefix
    tree: Tree
    steps: list[str]
    results: list[Result]
    began: float


@dataclass(frozen=True, kw_only=True)
class ImageInstall:
    """One lock with the options to install it for an image.

    `finish` takes every step before packing. `precompile` only writes the .pyc files then.
    """

    context: Context
    stored: StoredLock
    settings: InstallOptions
    verify: bool
    finish: bool
    precompile: bool

    @property
    def check_script(self) -> str:
        return f"{self.settings.runtime_prefix}/{CHECK_SCRIPT}"

    @property
    def unseen_externals(self) -> list[str]:
        """The externals' directories that this host does not have."""
        return [path for path in external_binds(self.stored.stack) if not os.path.isdir(path)]

    @contextmanager
    def work_directory(self) -> Iterator[Path]:
        """Yield a new directory in the cache, and remove it and any abandoned ones."""
        work = scratch_beside(self.context.fetcher.cache.images / "tree")
        work.mkdir(parents=True)
        sweep(work.parent, older_than=_ABANDONED_SECONDS)
        try:
            yield work
        finally:
            remove(work)

    def install(self, work: Path, base: str | None = None) -> InstalledImage:
        """Install the lock in `work`, run the static checks, and add an image's own files."""
        fetcher, prefix, began = self.context.fetcher, Prefix(work / "prefix"), time.time()
        prefix.path.mkdir()
        plan = make_plan(self.stored, self.settings)
        installer = Installer(fetcher, plan, prefix)
        deferred = installer.run()
        results = []
        if self.verify:
            known = Known([fetcher.cache], installer.stores.hashes)
            results = run_checks(prefix, fetcher.reporter, runtime=False, is_new=True, known=known)
            self.refuse_failures(results)
        if self.precompile and not self.finish and InstallStep.COMPILE_BYTECODE in plan.deferred:
            deferred = self._precompile(prefix, deferred)
        checks = tuple(runtime.runtime_check_names(prefix))
        facts = ImageFacts(shipped_distributions(fetcher, self.stored.lock), base, checks)
        tree = complete_tree(prefix, facts)
        if deferred:
            write_finish_script(prefix, deferred, prove=False)
        if deferred and self.finish:
            self._finish(tree, deferred)
            deferred = []
        steps = [command.description for command in deferred]
        return InstalledImage(prefix, tree, steps, results, began)

    def _precompile(self, prefix: Prefix, deferred: list[TargetCommand]) -> list[TargetCommand]:
        """Compile the `.pyc` files now if this host can, and return the commands that are left.

        That is the plan's last command, and the only one that does not need the final path.
        """
        if why_foreign(self.stored.stack.target):
            return deferred
        self.context.reporter.notice("compiling .pyc files")
        finishing.run_reproducibly(deferred[-1], prefix.path)
        if len(deferred) > 1:  # The others may add modules, so it stays for those.
            return deferred
        prefix.record.skipped = []
        prefix.save(prefix.record)
        return []

    def _finish(self, tree: Tree, deferred: Sequence[TargetCommand]) -> None:
        """Run finish.sh now, with the tree mounted at its final path."""
        reporter = self.context.reporter
        reporter.notice(f"finishing: {abridge(command.description for command in deferred)}")
        if not self.precompile:  # Layers keep each package's own times instead.
            finishing.settle_times(tree)
        reporter.detail(finishing.finish(tree, without_stack()))

    def skipped_checks(self, installed: InstalledImage, reason: str, remedy: str) -> list[Result]:
        """Return a skipped result for each runtime check."""
        names = runtime.runtime_check_names(installed.prefix) if self.verify else []
        return [Result(name, Status.SKIPPED, reason, remedy) for name in names]

    def refuse_failures(self, results: list[Result]) -> None:
        """Raise `CheckFailed` if any of the results is a failure."""
        if failed := [result for result in results if result.status == Status.FAILED]:
            names = abridge(dict.fromkeys(result.check for result in failed))
            first = failed[0].message.partition("\n")[0]
            raise CheckFailed(
                f"no image was written, because checks failed ({names}): {first}",
                hint=failed[0].remedy or "waive the check in the recipe, or give --no-verify",
                result=Verified(self.settings.runtime_prefix, results),
            )

    def result(
        self,
        format: str,
        output: Path,
        built: str | None,
        pending: list[str],
        results: list[Result],
    ) -> Imaged:
        """Return the command's result, and warn of the steps that are `pending`."""
        final = self.settings.runtime_prefix
        if pending:
            self.context.reporter.warning(
                f"run {final}/{FINISH_SCRIPT} on the target, to {abridge(pending)}"
            )
        elif built or self.finish:  # The static checks ran before the steps were taken.
            results = [result for result in results if result.path != FINISH_SCRIPT]
        return Imaged(format, str(output), final, built, pending, results)
