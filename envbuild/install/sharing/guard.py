"""Running packages' scripts in a prefix whose files are hard links to the store."""

import errno
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envbuild.install.layout import Layout
from envbuild.install.sharing import overlay, supervisor
from envbuild.install.sharing.spares import Spares, identity
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.credentials import without_credentials
from envbuild.util.files import hash_file, remove, walk
from envbuild.util.processes import Finished, run_program

_Snapshot = dict[str, tuple[int, ...]]
_OUR_FILES = (f"{STATE_DIRECTORY}/", "activate.", "deactivate.", ".messages.txt")


class ScriptGuard:
    """Keeps what scripts write out of the store and other environments, and records it.

    Scripts run over an overlay where the host allows one, and else on spare copies.
    """

    def __init__(self, reporter: Reporter, prefix: Prefix, layout: Layout) -> None:
        self._reporter, self._prefix, self._layout = reporter, prefix, layout
        self._spares: Spares | None = None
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
        """Run a script as `run_program` does. Call it inside `recording`."""
        if self._spares is None:
            if done := self._run_over_overlay(argv, options):
                return done
            self._spares = Spares(self._prefix.path, self._layout)
            self._spares.take(self.changed | self._unrecorded)
        if self._before is None:
            self._before = self._snapshot()
        return self._supervised(argv, "", **options)

    def count_writes(self) -> int:
        """Return a number that grows whenever a script has changed more than bytecode."""
        self._note_changes_to_copies()
        return self._writes

    def release(self) -> None:
        """Link to the store again the copies that no script changed.

        Call it after the last script.
        """
        if self._spares:
            self._spares.give_back()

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
        sources = (placed.unpacked.directory for placed in self._layout.packages)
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
            path + "/" * entry.is_dir(follow_symlinks=False): identity(os.lstat(entry))
            for path, entry in walk(self._prefix.path)
        }


def _digest(file: Path) -> str | None:
    """Return a file's sha256, "" for a link or a device, or None where no file is."""
    if file.is_file():
        return hash_file(file)
    return "" if file.is_symlink() or (file.exists() and not file.is_dir()) else None
