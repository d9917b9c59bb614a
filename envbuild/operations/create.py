"""`envbuild create`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.oneapi import locate_oneapi
from envbuild.errors import BadInput, Unsatisfiable
from envbuild.install.permissions import Modes
from envbuild.install.seal import Seal
from envbuild.install.settings import Settings, why_foreign
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.prefix import FINISH_SCRIPT, FORMAT, Prefix
from envbuild.publish import named_prefix
from envbuild.publish.deployment import DIGEST_LENGTH, Deployment
from envbuild.publish.modules import MODULE_TREE, link_modules
from envbuild.report import Reporter
from envbuild.util.files import digest_of, discard, write_file
from envbuild.verify.results import Result


class CreateOptions(NamedTuple):
    prefix: Path | None = None
    foreign: bool = False
    verify: bool = True
    pyc: bool = True
    accept_license: tuple[str, ...] = ()
    rebuild: bool = False


class Created(NamedTuple):
    """`status` is created, published (it was there, and is current again) or unchanged."""

    recipe: str
    variant: str
    status: str
    prefix: str
    activate: str
    modulefiles: str | None
    skipped: Sequence[str]
    results: Sequence[Result]


def create(context: Context, stored: StoredLock, options: CreateOptions) -> Created:
    reason = why_foreign(stored.stack.target)
    if reason and not options.foreign:
        raise Unsatisfiable(
            reason,
            hint=(
                "create it on such a node, or pass --foreign to install it here without running it"
            ),
        )
    for text in stored.stack.cautions:
        context.reporter.warning(text)
    creation = _Creation(context, stored, options._replace(foreign=bool(reason)))
    return creation.into(options.prefix) if options.prefix else creation.as_generation()


class _Creation:
    def __init__(self, context: Context, stored: StoredLock, options: CreateOptions) -> None:
        self._context, self._stored, self._options = context, stored, options
        self._stack = stored.stack
        self._modes = Modes(self._stack.target.install)
        self._results: list[Result] = []
        oneapi = {} if options.foreign else locate_oneapi(self._stack)
        self._digest = digest_of(
            FORMAT, stored.sha256, stored.fingerprint, oneapi, options.foreign, options.pyc
        )

    def as_generation(self) -> Created:
        context = self._context
        if self._stack.name == MODULE_TREE:
            raise BadInput(f"a recipe cannot be named '{MODULE_TREE}'")
        if self._stored.directory is None and context.files.recipes.has(self._stack.name):
            context.reporter.warning(
                f"this file takes the name of the recipe {self._stack.name}, without its "
                "activation settings and checks; rename it to keep their environments apart"
            )
        deployment = Deployment(context.root / self._stack.name / self._stored.variant)
        _check_path(deployment.path, context.reporter)
        common = self._modes.for_all_targets()
        prefix, status = self._existing(deployment), "unchanged"
        if prefix is None or prefix.path != deployment.current or self._needs_checks(prefix):
            common.make_directories(deployment.path.parent)
            self._modes.make_directories(deployment.path)
            with deployment.locked(context.reporter) as claim:
                if prefix := self._existing(deployment):
                    self._check_late(prefix)
                    status = "unchanged" if prefix.path == deployment.current else "published"
                else:
                    prefix, status = deployment.new_generation(self._digest), "created"
                    if len(prefix.path.name) > DIGEST_LENGTH and not self._options.rebuild:
                        context.reporter.warning(
                            f"{prefix.path.name[:DIGEST_LENGTH]} is damaged: building "
                            f"{prefix.path.name} beside it"
                        )
                    try:
                        self._fill(prefix)
                    except BaseException:
                        claim.confirm()
                        discard(prefix.path)
                        raise
                if status != "unchanged":
                    claim.confirm()
                    deployment.publish(prefix.path, self._modes)
        yields = self._options.foreign or status == "unchanged"
        link_modules(
            context.root, deployment, common, as_default=self._stack.is_default, yields=yields
        )
        return self._created(prefix, status, deployment.link, str(context.root / MODULE_TREE))

    def into(self, path: Path) -> Created:
        _check_path(path, self._context.reporter)
        prefix = Prefix(path.resolve() if path.is_symlink() else path)
        digest = None if self._options.rebuild else self._digest
        if not named_prefix.holds(prefix, digest):
            with named_prefix.filling(prefix, self._modes, self._context.reporter):
                if not named_prefix.holds(prefix, digest):
                    self._fill(prefix)
                    return self._created(prefix, "created", prefix.path, None)
        self._check_late(prefix)
        return self._created(prefix, "unchanged", prefix.path, None)

    def _existing(self, deployment: Deployment) -> Prefix | None:
        if self._options.rebuild:
            return None
        # A node's own install of this lock is complete, and one from here would not be.
        current = (
            Prefix(deployment.current) if self._options.foreign and deployment.current else None
        )
        if (
            current
            and Seal(current).is_whole()
            and not current.record.foreign
            and current.stored_lock.text == self._stored.text
        ):
            return current
        return deployment.whole_generation(self._digest)

    def _needs_checks(self, prefix: Prefix) -> bool:
        return self._options.verify and not Seal(prefix).is_verified

    def _check_late(self, prefix: Prefix) -> None:
        """Check what an earlier `--no-verify` installed."""
        if self._needs_checks(prefix):
            self._check(
                prefix, "it came with --no-verify, and stays until you roll back or replace it"
            )
            Seal(prefix).record_checks(self._stack.target.install, verified=True)

    def _fill(self, prefix: Prefix) -> None:
        from envbuild.install.assemble import assemble
        from envbuild.install.finish import finish_script
        from envbuild.install.store import evict

        options, install = self._options, self._stack.target.install
        for package in self._stored.lock.conda.values() if options.rebuild else ():
            evict(self._context.fetcher.cache, package)
        copy = not self._modes.are_default  # Other modes or owners would reach the cache.
        settings = Settings(
            str(prefix.path), options.foreign, options.pyc, copy, options.accept_license
        )
        if pending := assemble(self._context.fetcher, self._stored, prefix, settings):
            script = finish_script(pending, str(prefix.path), install)
            write_file(prefix.path / FINISH_SCRIPT, script, 0o755)
        if options.verify:
            self._check(
                prefix, "nothing was published; to look inside, add --no-verify --prefix DIR"
            )
        Seal(prefix).close(self._digest, install, verified=options.verify)

    def _check(self, prefix: Prefix, hint: str) -> None:
        from envbuild.operations.verify import check

        self._results = check(self._context.reporter, prefix, hint=hint)

    def _created(
        self, prefix: Prefix, status: str, entry: Path, modulefiles: str | None
    ) -> Created:
        return Created(
            self._stack.name,
            self._stored.variant,
            status,
            str(prefix.path),
            str(entry / "activate.sh"),
            modulefiles,
            prefix.record.skipped if self._options.foreign and not prefix.is_finished else [],
            self._results,
        )


def _check_path(path: Path, reporter: Reporter) -> None:
    if ":" in str(path) or not str(path).isprintable():
        raise BadInput(f"{str(path)!r} cannot be an environment's path: PATH could not hold it")
    if " " in str(path):
        reporter.warning(f"{path} holds a space, which breaks many packages' scripts and flags")
