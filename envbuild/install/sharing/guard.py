"""Running packages' scripts in a prefix whose files are hard links to the store."""

import errno
import os
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from envbuild.activation.capture import RunProgram
from envbuild.install.hard_links import copy_file, in_parallel, link_or_copy
from envbuild.install.link import Linker
from envbuild.install.sharing import overlay, supervisor
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.credentials import without_credentials
from envbuild.util.files import hash_file, remove, scratch_beside, walk
from envbuild.util.processes import Finished, run_program

_Snapshot = dict[str, tuple[int, ...]]
_OUR_FILES = (f"{STATE_DIRECTORY}/", "activate.", "deactivate.", ".messages.txt")


class ScriptGuard:
    """Keeps what scripts write out of the store and other environments, and records it.

    Scripts run over an overlay where the host allows one, and else on copies.
    """

    def __init__(self, reporter: Reporter, prefix: Prefix, linker: Linker) -> None:
        self._reporter, self._prefix, self._linker = reporter, prefix, linker
        self._copies: _Copies | None = None
        self._before: _Snapshot | None = None
        self._unrecorded: set[str] = set()
        self._writes = 0
        # Every path that a script wrote or removed. A directory's ends in a slash.
        self.changed: set[str] = set()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record what the block's scripts change, so that `verify` does not take it for damage."""
        yield
        self._note_changes_to_copies()
        for path in sorted(self._unrecorded):
            if not path.endswith((".pyc", "/")) and not path.startswith(_OUR_FILES):
                self._prefix.record.post_link_changes[path] = _digest(self._prefix.path / path)
        self.changed |= self._unrecorded
        self._before, self._unrecorded = None, set()

    def run(self, argv: Sequence[str], **options: Any) -> Finished:
        """Run a script as `run_program` does. `recording` notes what it changes."""
        if self._copies is None and (done := self._run_over_overlay(argv, options)):
            return done
        self.use_copies()
        if self._before is None:
            self._before = self._snapshot()
        return self._supervised(argv, "", **options)

    @contextmanager
    def for_checks(self) -> Iterator[RunProgram]:
        """Yield what is to start the runtime checks. Only root needs a guard for those.

        For any other user, the missing write bit keeps them from a shared file.
        """
        may_reach = self._linker.linked and not (
            self._prefix.record.foreign or self._prefix.is_packed
        )
        if os.geteuid() or not may_reach:
            yield run_program
            return
        # Any copies are made now, since the static checks read files while the others run.
        self.run(["/bin/sh", "-c", ":"])
        yield self.run
        self.release()

    def use_copies(self) -> None:
        """Put a writable copy in place of each link, until `release`.

        A build needs that even where an overlay works, since it may copy any file with its mode.
        """
        self._copies = self._copies or _Copies(self._linker)
        self._copies.replace_links()

    def count_writes(self) -> int:
        """Return a number that grows whenever a script has changed more than bytecode."""
        self._note_changes_to_copies()
        return self._writes

    def release(self) -> None:
        """Link to the store again the copies that no script changed.

        Call it after the last script.
        """
        if self._copies:
            self._copies.restore_links()
        self._copies = self._before = None

    def _note_changes_to_copies(self) -> None:
        if (before := self._before) is not None:
            self._before = after = self._snapshot()
            self._note({path for path in before | after if before.get(path) != after.get(path)})

    def _note(self, paths: set[str]) -> None:
        self._unrecorded |= paths
        self._writes += any("__pycache__" not in p and not p.startswith(_OUR_FILES) for p in paths)

    def _run_over_overlay(self, argv: Sequence[str], options: dict[str, Any]) -> Finished | None:
        """Run a script over an overlay. Return None if it must be run on copies instead."""
        path = self._prefix.path
        sources = {batch.directory for batch in self._linker.linked}
        if not overlay.can_copy_up([path, *sources]):
            return None
        overlay.prepare(path)
        try:
            done = self._supervised(argv, overlay.SCRATCH, **options)
            said = done.stdout + done.stderr
            was_mounted = (path / overlay.SCRATCH / supervisor.MOUNTED).exists()
            # An overlay cannot rename a package's directory. mv copes, and other programs fail.
            if not was_mounted or os.strerror(errno.EXDEV) in said:
                self._reporter.detail(f"running scripts on copies\n{said}")
                return None
            self._note(overlay.merge(path))
            return done
        finally:
            remove(path / overlay.SCRATCH)

    def _supervised(
        self, argv: Sequence[str], scratch: str, env: Mapping[str, str] = os.environ, **options: Any
    ) -> Finished:
        """Run a script under `supervisor.py`, over an overlay unless `scratch` is empty."""
        program = [sys.executable, "-I", "-S", supervisor.__file__]
        arguments = [str(os.getpid()), str(self._prefix.path.absolute()), scratch]
        marked = {supervisor.MARK + name: value for name, value in env.items()}
        options |= {"env": without_credentials() | marked, "own_session": True}
        return run_program([*program, *arguments, *argv], **options)

    def _snapshot(self) -> _Snapshot:
        return {
            path + "/" * entry.is_dir(follow_symlinks=False): _identity(os.lstat(entry))
            for path, entry in walk(self._prefix.path)
        }


class _Copies:
    """Stand-ins for a prefix's hard links, for as long as scripts run with no overlay."""

    def __init__(self, linker: Linker) -> None:
        self._linker, self._batches_done = linker, 0
        # Each copy, to the file in the store and to the copy's identity.
        self._made: dict[str, tuple[str, tuple[int, ...]]] = {}

    def replace_links(self) -> None:
        """Replace by a copy each link that was made since the last call."""
        # Of rival wheels' links at one path, the last is there.
        sources: dict[str, str] = {}
        for folder, files in self._linker.linked[self._batches_done :]:
            sources |= {f"{self._linker.prefix}/{path}": f"{folder}/{name}" for path, name in files}
        self._batches_done = len(self._linker.linked)
        in_parallel(lambda file: self._replace(file, sources[file]), list(sources))

    def restore_links(self) -> None:
        """Put a link in place of each copy that nothing has touched."""
        in_parallel(self._restore, list(self._made))

    def _replace(self, file: str, source: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):  # A rival wheel has removed it.
            facts = os.lstat(file)
            if stat.S_ISREG(facts.st_mode) and facts.st_nlink > 1:
                # Renaming a copy over the link would make ext4 write the copy out at once.
                os.rename(file, aside := str(scratch_beside(Path(file))))
                copy_file(aside, file)
                os.unlink(aside)
                if os.path.samestat(facts, os.lstat(source)):
                    self._made[file] = source, _identity(os.lstat(file))

    def _restore(self, file: str) -> None:
        source, identity = self._made[file]
        try:
            facts, stored = os.lstat(file), os.lstat(source)
        except OSError:
            return
        if _identity(facts) == identity and facts.st_mtime_ns == stored.st_mtime_ns:
            os.unlink(file)
            link_or_copy(source, file)


def _identity(facts: os.stat_result) -> tuple[int, ...]:
    """Return a value that differs after any change to a file. No program can set the ctime back."""
    file = (facts.st_ino, facts.st_ctime_ns, facts.st_nlink)
    return *file, facts.st_size, facts.st_mtime_ns, facts.st_mode, facts.st_uid, facts.st_gid


def _digest(file: Path) -> str | None:
    """Return a file's sha256, "" for a link or a device, or None where no file is."""
    if file.is_file():
        return hash_file(file)
    return "" if file.is_symlink() or (file.exists() and not file.is_dir()) else None
