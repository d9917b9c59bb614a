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
from envbuild.export.sbom_facts import ImageFacts, shipped_distributions
from envbuild.image import carried_checks, finishing
from envbuild.image.launch import external_binds
from envbuild.image.pack import Tree
from envbuild.image.tree import complete_tree
from envbuild.install.assemble import assemble
from envbuild.install.bytecode import bytecode_step
from envbuild.install.finish import finish_script
from envbuild.install.settings import Settings, why_foreign
from envbuild.install.steps import Step
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.verify import Verified
from envbuild.prefix import CHECK_SCRIPT, FINISH_SCRIPT, Prefix
from envbuild.util.files import remove, scratch_beside, sweep, write_file
from envbuild.verify.checks import run_checks
from envbuild.verify.results import Result, Status

_ABANDONED_SECONDS = 24 * 3600


class Imaged(NamedTuple):
    """`image` is the SIF file or tag that was built. `pending`: steps that no build will take."""

    format: str
    path: str
    runtime_prefix: str
    image: str | None
    pending: list[str]
    results: list[Result]


class Installed(NamedTuple):
    """`steps` are those that finish.sh has yet to take. `results` are the static checks'."""

    prefix: Prefix
    tree: Tree
    steps: list[str]
    results: list[Result]
    began: float


@dataclass(frozen=True, kw_only=True)
class ImageInstall:
    """`finish` takes every step before packing. `precompile` only writes the .pyc files then."""

    context: Context
    stored: StoredLock
    settings: Settings
    verify: bool
    finish: bool
    precompile: bool

    @property
    def check_script(self) -> str:
        return f"{self.settings.runtime_prefix}/{CHECK_SCRIPT}"

    @property
    def unseen_externals(self) -> list[str]:
        return [path for path in external_binds(self.stored.stack) if not os.path.isdir(path)]

    @contextmanager
    def work_directory(self) -> Iterator[Path]:
        work = scratch_beside(self.context.fetcher.cache.images / "tree")
        work.mkdir(parents=True)
        sweep(work.parent, older_than=_ABANDONED_SECONDS)
        try:
            yield work
        finally:
            remove(work)

    def install(self, work: Path, base: str | None = None) -> Installed:
        fetcher, prefix, began = self.context.fetcher, Prefix(work / "prefix"), time.time()
        prefix.path.mkdir()
        steps = assemble(fetcher, self.stored, prefix, self.settings)
        results = (
            run_checks(prefix, fetcher.reporter, runtime=False, is_new=True) if self.verify else []
        )
        self.refuse_failures(results)
        if self.precompile and not self.finish:
            steps = self._precompile(prefix, steps)
        checks = tuple(carried_checks.runtime_check_names(prefix))
        facts = ImageFacts(shipped_distributions(fetcher, self.stored.lock), base, checks)
        tree = complete_tree(prefix, facts)
        if steps:
            script = finish_script(steps, tree.runtime_prefix)
            write_file(prefix.path / FINISH_SCRIPT, script, 0o755)
        if steps and self.finish:
            self._finish(tree, steps)
            steps = []
        return Installed(prefix, tree, [step.description for step in steps], results, began)

    def _precompile(self, prefix: Prefix, steps: list[Step]) -> list[Step]:
        python = self.stored.lock.conda.get("python")
        if not (self.settings.pyc and python) or why_foreign(self.stored.stack.target):
            return steps
        self.context.reporter.notice("compiling .pyc files")
        finishing.compile_bytecode(bytecode_step(str(prefix.path), python), prefix.path)
        if len(steps) > 1:  # The others may add modules, so the last step stays for those.
            return steps
        prefix.record.skipped = []
        prefix.save(prefix.record)
        return []

    def _finish(self, tree: Tree, steps: Sequence[Step]) -> None:
        reporter = self.context.reporter
        reporter.notice(f"finishing: {abridge(step.description for step in steps)}")
        if not self.precompile:  # Layers keep each package's own times instead.
            finishing.settle_times(tree)
        reporter.detail(finishing.finish(tree, without_stack()))

    def skipped_checks(self, installed: Installed, reason: str, remedy: str) -> list[Result]:
        names = carried_checks.runtime_check_names(installed.prefix) if self.verify else []
        return [Result(name, Status.SKIPPED, reason, remedy) for name in names]

    def refuse_failures(self, results: list[Result]) -> None:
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
        final = self.settings.runtime_prefix
        if pending:
            self.context.reporter.warning(
                f"run {final}/{FINISH_SCRIPT} on the target, to {abridge(pending)}"
            )
        elif built or self.finish:  # The static checks ran before the steps were taken.
            results = [result for result in results if result.path != FINISH_SCRIPT]
        return Imaged(format, str(output), final, built, pending, results)
