"""Installing one lock at one path, checking it, and recording what that leaves unproven.

`rollout.py` chooses the path of a generation, and publishes it.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.oneapi import locate_oneapi, missing_oneapi, required_oneapi
from envbuild.errors import BadInput, Unsatisfiable
from envbuild.install.commands import TargetCommand, write_finish_script
from envbuild.install.manifest import Doubt, Manifest, is_ours
from envbuild.install.options import InstallOptions, can_run, why_foreign
from envbuild.install.permissions import Modes
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.prefix import FORMAT, Prefix
from envbuild.publish.deployment import DIGEST_LENGTH, Deployment
from envbuild.report import Reporter
from envbuild.util.files import digest_of
from envbuild.verify.results import Result, Status


class CreateOptions(NamedTuple):
    """The options of `create`, which `sync` takes too."""

    prefix: Path | None = None
    foreign: bool = False
    verify: bool = True
    pyc: bool = True
    accept_license: tuple[str, ...] = ()
    rebuild: bool = False
    publish: bool = True
    locked: bool = False


class EnvironmentBuild:
    """One lock with the options to install it. `digest` stands for all that shapes the result.

    It `is_foreign` if this host cannot run the lock, which `options.foreign` must allow.
    """

    def __init__(self, context: Context, stored: StoredLock, options: CreateOptions) -> None:
        self._context, self.stored, self.options = context, stored, options
        reason = why_foreign(stored.stack.target)
        if reason and not options.foreign:
            hint = (
                "create it on such a node, or pass --foreign to install it here without running it"
            )
            raise Unsatisfiable(reason, hint=hint)
        self.is_foreign = bool(reason)
        self._install = stored.stack.target.install
        self.modes = Modes(self._install)
        self.results: list[Result] = []
        self._rechecked: dict[Path, CheckOutcome] = {}
        self._oneapi = {} if self.is_foreign else locate_oneapi(stored.stack)
        self.digest = self._digest(options.pyc)

    def _digest(self, pyc: bool) -> str:
        stored = self.stored
        return digest_of(
            FORMAT, stored.sha256, stored.fingerprint, self._oneapi, self.is_foreign, pyc
        )

    def existing(
        self,
        deployment: Deployment,
        *,
        any_bytecode: bool = False,
        known_undamaged: Collection[Path] = (),
    ) -> Prefix | None:
        """Return the undamaged generation that this build would only make again, if any."""
        if self.options.rebuild:
            return None
        # A node's own install of this lock is complete, and one from here would not be.
        current = Prefix(path) if self.is_foreign and (path := deployment.current) else None
        if (
            current
            and Manifest(current).is_undamaged()
            and not current.record.foreign
            and current.stored_lock.text == self.stored.text
            and current.stored_lock.fingerprint == self.stored.fingerprint
        ):
            return current
        others = [self._digest(not self.options.pyc)] if any_bytecode else []
        return deployment.undamaged_generation(
            self.digest, *others, known_undamaged=known_undamaged
        )

    def damage_in(self, deployment: Deployment) -> str | None:
        """Return the earlier build of this lock, or its manifest, that must be damaged.

        It holds only once `existing` has found nothing, and before a new generation is made.
        """
        first = deployment.path / self.digest[:DIGEST_LENGTH]
        if (
            self.options.rebuild
            or not is_ours(first)
            or not (manifest := Manifest(Prefix(first))).exists
        ):
            return None
        return str(manifest.file) if manifest.is_damaged else str(first)

    def has_checks_to_run(self, prefix: Prefix) -> bool:
        return self.options.verify and needs_checks(prefix)

    def recheck_if_needed(self, prefix: Prefix) -> None:
        """Run the checks on an existing environment, if that could prove it further."""
        if self.has_checks_to_run(prefix):
            outcome = self._rechecked[prefix.path] = recheck(self._context.reporter, prefix)
            self.results = outcome.results

    def doubts(self, prefix: Prefix) -> list[Doubt]:
        """Return what is unproven, with this command's checks even if it could not record them."""
        outcome = self._rechecked.get(prefix.path)
        return Manifest(prefix).doubts(outcome.doubts if outcome else None)

    def fill(self, prefix: Prefix) -> None:
        """Install the lock in an empty prefix, check it, and write its manifest.

        What only a node can do or check is left there as `finish.sh`.
        """
        # A command with nothing to install does not wait for these imports.
        from envbuild.install.installer import Installer
        from envbuild.install.packed import pack
        from envbuild.install.plan import make_plan

        options, reporter = self.options, self._context.reporter
        plan = make_plan(self.stored, self._install_options(prefix))
        installer = Installer(self._context.fetcher, plan, prefix)
        deferred = installer.run()
        if self._install.is_packed:
            pack(reporter, prefix, deferred)
        elif self.is_foreign:
            self._leave_to_a_node(prefix, deferred)
        doubts: list[Doubt] = []
        if options.verify:
            from envbuild.operations.environment_checks import check, known_to

            hint = (
                "nothing was published; `checks.waive` accepts a harmless finding, and to look "
                "inside, add --no-verify --prefix DIR"
            )
            known = known_to(self._context, installer.stores.hashes)
            with installer.guard.for_checks() as run:
                self.results = check(reporter, prefix, hint=hint, known=known, run=run)
            doubts = _doubts_after(prefix, self.results)
        needs_a_node = any(doubt.is_for_a_node for doubt in doubts)
        if needs_a_node and not (self.is_foreign or self._install.is_packed):
            self._leave_to_a_node(prefix, [])
        Manifest(prefix).write(self.digest, self._install, verified=options.verify, doubts=doubts)

    def _install_options(self, prefix: Prefix) -> InstallOptions:
        options, is_generation = self.options, self.options.prefix is None
        return InstallOptions(
            runtime_prefix=str(prefix.path),
            foreign=self.is_foreign,
            pyc=options.pyc,
            # Its owner may edit a `--prefix` directory. Packing parts any files from the store.
            copy=not (is_generation or self._install.is_packed),
            root=self._context.root if is_generation and not self._install.is_packed else None,
            by_content=options.verify,
            accept_license=options.accept_license,
            rebuild=options.rebuild,
            reuse_wheels=not options.rebuild,
            frozen=is_generation,
        )

    def _leave_to_a_node(self, prefix: Prefix, deferred: list[TargetCommand]) -> None:
        """Write the `finish.sh` that runs the deferred commands and the checks on a node."""
        from envbuild.verify.runtime import write_check_script

        write_check_script(prefix)
        write_finish_script(prefix, deferred, prove=True, must_pass=self.options.verify)


def check_path(path: Path, reporter: Reporter) -> None:
    """Refuse a path that no environment could work at, and warn of one that holds a space."""
    if ":" in str(path) or not str(path).isprintable():
        raise BadInput(f"{str(path)!r} cannot be an environment's path: PATH could not hold it")
    if " " in str(path):
        reporter.warning(f"{path} holds a space, which breaks many packages' scripts and flags")


class CheckOutcome(NamedTuple):
    """The results of the checks, and what they leave unproven."""

    results: list[Result]
    doubts: list[Doubt]


def _doubts_after(prefix: Prefix, results: list[Result]) -> list[Doubt]:
    """Return what is unproven once the checks have given these results."""
    doubts = [*_known_gaps(prefix), *_doubts_from_checks(results)]
    if prefix.is_proven_by_finishing:
        return [doubt for doubt in doubts if not doubt.is_for_a_node]
    return doubts


def needs_checks(prefix: Prefix) -> bool:
    """Whether a finished environment was never checked, or could now be proven further."""
    manifest = Manifest(prefix)
    if not manifest.is_verified:
        return True
    if not any(doubt.is_for_a_node for doubt in manifest.recorded_doubts) or prefix.steps_left:
        return False
    return prefix.is_proven_by_finishing or can_run(prefix.stored_lock.stack.target)


def recheck(reporter: Reporter, prefix: Prefix) -> CheckOutcome:
    """Check a finished environment, and record the outcome if this user may."""
    from envbuild.operations.environment_checks import check

    manifest = Manifest(prefix)
    came = "it was unproven" if manifest.is_verified else "it came with --no-verify"
    hint = f"{came}, and stays as it is until you roll back or replace it"
    results = check(reporter, prefix, hint=hint)
    outcome = CheckOutcome(results, _doubts_after(prefix, results))
    if not manifest.is_verified or outcome.doubts != manifest.recorded_doubts:
        with suppress(PermissionError):  # Another admin's is just checked again next time.
            install = prefix.stored_lock.stack.target.install
            manifest.record_checks(install, verified=True, doubts=outcome.doubts)
    return outcome


def _known_gaps(prefix: Prefix) -> list[Doubt]:
    """Return what the environment is known to lack, whatever the checks say."""
    stack = prefix.stored_lock.stack
    remedy = "add it to the file, or make a recipe of the file with `envbuild import`"
    doubts = [Doubt(line, remedy, False) for line in prefix.record.lacks]
    if not prefix.record.oneapi:
        is_here = can_run(stack.target)
        if missing := missing_oneapi(stack) if is_here else required_oneapi(stack):
            remedy = "install oneAPI, or give its place as the target's `oneapi_root`"
            what = f"oneAPI's {', '.join(missing)} was not found"
            doubts.append(Doubt(what, remedy if is_here else "", True))
    return doubts


def _doubts_from_checks(results: list[Result]) -> list[Doubt]:
    """Return the checks that could not run. Those that one cause held up share a line."""
    from envbuild.verify.results import ON_A_NODE, WHERE_IT_IS

    alike: dict[str, list[Result]] = {}
    for result in results:
        if result.unproven:
            alike.setdefault(result.message, []).append(result)
    doubts = []
    for message, (first, *others) in alike.items():
        checks = ", ".join(result.check for result in (first, *others))
        remedy = "" if first.remedy in (ON_A_NODE, WHERE_IT_IS) else first.remedy
        doubts.append(Doubt(f"{checks}: {message}", remedy, first.status is Status.SKIPPED))
    return doubts
