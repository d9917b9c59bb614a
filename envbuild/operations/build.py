"""Installing one lock at one path, and checking it. Publishing is another module's job."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.oneapi import locate_oneapi
from envbuild.errors import BadInput
from envbuild.install.permissions import Modes
from envbuild.install.seal import Seal, is_ours
from envbuild.install.settings import Settings, needs_copies
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.prefix import FINISH_SCRIPT, FORMAT, Prefix
from envbuild.publish.deployment import DIGEST_LENGTH, Deployment
from envbuild.report import Reporter
from envbuild.util.files import digest_of, write_file
from envbuild.verify.results import Result


class CreateOptions(NamedTuple):
    prefix: Path | None = None
    foreign: bool = False
    verify: bool = True
    pyc: bool = True
    accept_license: tuple[str, ...] = ()
    rebuild: bool = False
    publish: bool = True


class Build:
    """`options.foreign` is set only if this host cannot run the lock."""

    def __init__(self, context: Context, stored: StoredLock, options: CreateOptions) -> None:
        self._context, self.stored, self.options = context, stored, options
        self._install = stored.stack.target.install
        self.modes = Modes(self._install)
        self.results: list[Result] = []
        self._oneapi = {} if options.foreign else locate_oneapi(stored.stack)
        self.digest = self._digest(options.pyc)

    def _digest(self, pyc: bool) -> str:
        stored = self.stored
        return digest_of(
            FORMAT, stored.sha256, stored.fingerprint, self._oneapi, self.options.foreign, pyc
        )

    def existing(
        self,
        deployment: Deployment,
        *,
        any_bytecode: bool = False,
        known_whole: Collection[Path] = (),
    ) -> Prefix | None:
        """The whole generation that this build would make again."""
        if self.options.rebuild:
            return None
        # A node's own install of this lock is complete, and one from here would not be.
        current = Prefix(path) if self.options.foreign and (path := deployment.current) else None
        if (
            current
            and Seal(current).is_whole()
            and not current.record.foreign
            and current.stored_lock.text == self.stored.text
            and current.stored_lock.fingerprint == self.stored.fingerprint
        ):
            return current
        others = [self._digest(not self.options.pyc)] if any_bytecode else []
        return deployment.whole_generation(self.digest, *others, known_whole=known_whole)

    def is_damaged_in(self, deployment: Deployment) -> bool:
        """Call it where nothing exists: whether an earlier build of the same lock is there."""
        first = deployment.path / self.digest[:DIGEST_LENGTH]
        return not self.options.rebuild and is_ours(first) and Seal(Prefix(first)).exists

    def needs_checks(self, prefix: Prefix) -> bool:
        return self.options.verify and not Seal(prefix).is_verified

    def check_late(self, prefix: Prefix) -> None:
        if self.needs_checks(prefix):
            self.results = check_late(self._context.reporter, prefix)

    def fill(self, prefix: Prefix) -> None:
        from envbuild.install.assemble import assemble
        from envbuild.install.finish import finish_script
        from envbuild.install.shared_files import share_files

        options, fetcher = self.options, self._context.fetcher
        settings = Settings(
            runtime_prefix=str(prefix.path),
            foreign=options.foreign,
            pyc=options.pyc,
            copy=needs_copies(self._install),
            accept_license=options.accept_license,
            rebuild=options.rebuild,
            frozen=options.prefix is None,
        )
        if pending := assemble(fetcher, self.stored, prefix, settings):
            script = finish_script(pending, str(prefix.path), self._install)
            write_file(prefix.path / FINISH_SCRIPT, script, 0o755)
        if self._install.is_packed:
            from envbuild.install.packed.generation import pack

            pack(fetcher.reporter, prefix, pending)
        if options.verify:
            from envbuild.operations.verify import check

            hint = "nothing was published; to look inside, add --no-verify --prefix DIR"
            self.results = check(fetcher.reporter, prefix, hint=hint)
        if options.prefix is None:
            share_files(prefix, self._context.root)
        Seal(prefix).close(self.digest, self._install, verified=options.verify)


def check_late(reporter: Reporter, prefix: Prefix) -> list[Result]:
    """Check what an earlier `--no-verify` installed."""
    from envbuild.operations.verify import check

    hint = "it came with --no-verify, and stays until you roll back or replace it"
    results = check(reporter, prefix, hint=hint)
    with suppress(PermissionError):  # Another admin's generation is just checked again next time.
        Seal(prefix).record_checks(prefix.stored_lock.stack.target.install, verified=True)
    return results


def check_path(path: Path, reporter: Reporter) -> None:
    if ":" in str(path) or not str(path).isprintable():
        raise BadInput(f"{str(path)!r} cannot be an environment's path: PATH could not hold it")
    if " " in str(path):
        reporter.warning(f"{path} holds a space, which breaks many packages' scripts and flags")
