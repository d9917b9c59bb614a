"""Installing one lock at one path, and checking it. Publishing is another module's job."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.oneapi import locate_oneapi
from envbuild.errors import BadInput
from envbuild.install.permissions import Modes
from envbuild.install.seal import Doubt, Seal, is_ours
from envbuild.install.settings import Settings, needs_copies
from envbuild.install.steps import Step
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.proof import Proof, needs_checks, prove, prove_late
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
        self._late_proofs: dict[Path, Proof] = {}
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

    def damage_in(self, deployment: Deployment) -> str | None:
        """Name what is damaged in an earlier build of this lock. Call it where none is whole."""
        first = deployment.path / self.digest[:DIGEST_LENGTH]
        if self.options.rebuild or not is_ours(first) or not (seal := Seal(Prefix(first))).exists:
            return None
        return str(seal.file) if seal.is_damaged else str(first)

    def needs_checks(self, prefix: Prefix) -> bool:
        return self.options.verify and needs_checks(prefix)

    def check_late(self, prefix: Prefix) -> None:
        if self.needs_checks(prefix):
            proof = self._late_proofs[prefix.path] = prove_late(self._context.reporter, prefix)
            self.results = proof.results

    def doubts(self, prefix: Prefix) -> list[Doubt]:
        """Return what is unproven, with this command's checks even if it could not record them."""
        proof = self._late_proofs.get(prefix.path)
        return Seal(prefix).doubts(proof.doubts if proof else None)

    def fill(self, prefix: Prefix) -> None:
        from envbuild.install.assemble import assemble
        from envbuild.install.shared_files import share_files

        options, fetcher = self.options, self._context.fetcher
        settings = Settings(
            runtime_prefix=str(prefix.path),
            foreign=options.foreign,
            pyc=options.pyc,
            copy=needs_copies(self._install, is_generation=options.prefix is None),
            accept_license=options.accept_license,
            rebuild=options.rebuild,
            frozen=options.prefix is None,
        )
        pending = assemble(fetcher, self.stored, prefix, settings)
        if self._install.is_packed:
            from envbuild.install.packed.generation import pack

            pack(fetcher.reporter, prefix, pending)
        elif options.foreign:
            self._write_finish_script(prefix, pending)
        doubts: list[Doubt] = []
        if options.verify:
            hint = "nothing was published; to look inside, add --no-verify --prefix DIR"
            self.results, doubts = prove(fetcher.reporter, prefix, hint)
            is_for_a_node = any(doubt.is_for_a_node for doubt in doubts)
            if is_for_a_node and not options.foreign and not self._install.is_packed:
                self._write_finish_script(prefix, [])
        if options.prefix is None:
            share_files(prefix, self._context.root)
        Seal(prefix).close(self.digest, self._install, verified=options.verify, doubts=doubts)

    def _write_finish_script(self, prefix: Prefix, steps: list[Step]) -> None:
        from envbuild.image.carried_checks import write_check_script
        from envbuild.install.finish import finish_and_prove_script

        write_check_script(prefix)
        must_pass = self.options.verify
        script = finish_and_prove_script(
            steps, str(prefix.path), self._install, must_pass=must_pass
        )
        write_file(prefix.path / FINISH_SCRIPT, script, 0o755)


def check_path(path: Path, reporter: Reporter) -> None:
    if ":" in str(path) or not str(path).isprintable():
        raise BadInput(f"{str(path)!r} cannot be an environment's path: PATH could not hold it")
    if " " in str(path):
        reporter.warning(f"{path} holds a space, which breaks many packages' scripts and flags")
