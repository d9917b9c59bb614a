"""The manifest of a finished environment.

It is written last, so it marks an install as complete. It lists the files with a digest of their
sizes, times and modes, which shows cheaply whether any has changed, and says what is unproven.
"""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import abridge
from envbuild.install.permissions import Modes, apply_permissions
from envbuild.model.target import InstallSettings
from envbuild.prefix import BUILD_DIRECTORY, FORMAT, PROGRAM_LIST, STATE_DIRECTORY, Prefix
from envbuild.util.files import json_text, read_cached_json, stamp, stamp_files, write_file

OWNER_FILE = f"{STATE_DIRECTORY}/made-by-envbuild"
# Programs such as fontconfig rewrite these as they run.
_CACHES = ["var/cache/"]


def is_ours(path: Path) -> bool:
    """Whether envbuild made a directory. One that is closed to this user does not count."""
    return not os.path.islink(path) and os.path.isfile(path / OWNER_FILE)


class Doubt(NamedTuple):
    """One reason why an environment is unproven.

    `is_for_a_node` if checks on a node can settle it.
    """

    what: str
    remedy: str
    is_for_a_node: bool


class Manifest:
    """A prefix's manifest, which need not exist yet. It is stored as `seal.json` and `files`."""

    def __init__(self, prefix: Prefix) -> None:
        self._prefix = prefix
        self.file = prefix.state / "seal.json"
        self._list = prefix.state / "files"
        self._stored = read_cached_json(self.file)

    @property
    def exists(self) -> bool:
        return self.file.exists()

    @property
    def digest(self) -> str | None:
        """The digest of all that shaped the install."""
        digest = self._stored.get("digest")
        return digest if isinstance(digest, str) else None

    @property
    def is_verified(self) -> bool:
        """Whether the checks have run, which they have not after `--no-verify`."""
        return bool(self._stored.get("verified"))

    @property
    def recorded_doubts(self) -> list[Doubt]:
        """What was unproven when the checks last ran. Earlier releases recorded none."""
        try:
            stored = self._stored.get("unproven", ())
            return [Doubt(str(what), str(remedy), bool(node)) for what, remedy, node in stored]
        except (TypeError, ValueError):
            return [Doubt(f"{self.file} is damaged", "check it again", True)]

    def doubts(self, found: list[Doubt] | None = None) -> list[Doubt]:
        """Return what is unproven now. `found` stands in for the record, if checks ran since."""
        prefix, doubts = self._prefix, self.recorded_doubts if found is None else found
        if prefix.is_proven_by_finishing:
            return [doubt for doubt in doubts if not doubt.is_for_a_node]
        if steps := prefix.steps_left:
            return [Doubt(f"steps are left: {abridge(steps, 3)}", "", True), *doubts]
        return doubts

    def files(self) -> list[str]:
        """Return the paths that it covers. Raises `OSError` if it is not written yet."""
        return os.fsdecode(self._list.read_bytes()).split("\0")

    @property
    def is_where_it_was_made(self) -> bool:
        try:
            return self._prefix.path.samefile(self._stored["prefix"])
        except (OSError, KeyError, TypeError, ValueError):
            return False

    @property
    def is_damaged(self) -> bool:
        """Whether the manifest's own file holds what envbuild never wrote."""
        kinds = {"digest": str, "prefix": str, "stamp": str}
        is_typed = all(isinstance(self._stored.get(key), kind) for key, kind in kinds.items())
        return self.exists and not (is_typed and isinstance(self._stored.get("caches", []), list))

    def is_undamaged(self) -> bool:
        """Whether the prefix has not moved, and each file has its size, time and execute bit."""
        if self.is_damaged or not self.is_where_it_was_made:
            return False
        try:
            paths = self._stamped(self.files())
        except OSError:
            return False
        if stamp_files(self._prefix.path, paths) == self._stored.get("stamp"):
            return True
        return self._prefix.is_finished and self._was_only_finished(paths)

    def _stamped(self, paths: list[str]) -> list[str]:
        """Return the paths that must not change."""
        caches = tuple(map(str, self._stored.get("caches", ())))
        return [path for path in paths if not path.startswith(caches)]

    def _was_only_finished(self, paths: list[str]) -> bool:
        """Whether every change since the manifest was written is one that `finish.sh` made."""
        written = self._list.stat().st_mtime_ns

        def is_untouched(file: Path) -> bool:
            return os.path.lexists(file) and file.lstat().st_mtime_ns <= written

        prefix = self._prefix
        return not prefix.disabled_programs() and all(
            is_untouched(prefix.path / p) or prefix.was_changed_by_finishing(p) for p in paths
        )

    def write(
        self,
        digest: str,
        settings: InstallSettings,
        *,
        verified: bool,
        doubts: Sequence[Doubt] = (),
    ) -> None:
        """Give the prefix the target's modes, and record its files. This completes an install."""
        files = apply_permissions(self._prefix.path, settings)
        # Python rewrites .pyc files at will, a claim comes and goes, and finish.sh removes sources.
        passing = (f"{STATE_DIRECTORY}/.", f"{BUILD_DIRECTORY}/")
        paths = [p for p in files if not p.endswith(".pyc") and not p.startswith(passing)]
        self._stored = {"format": FORMAT, "digest": digest, "prefix": str(self._prefix.path)}
        self._stored["caches"] = _CACHES
        self._stored["stamp"] = stamp(files[path] for path in self._stamped(paths))
        self._write_file(self._list, "\0".join(paths), settings)
        programs = (f"{path}\0" for path in paths if _is_program(files[path].st_mode))
        self._write_file(self._prefix.path / PROGRAM_LIST, "".join(programs), settings)
        self.record_checks(settings, verified=verified, doubts=doubts)

    def record_checks(
        self, settings: InstallSettings, *, verified: bool, doubts: Sequence[Doubt]
    ) -> None:
        """Record whether the checks ran, and what they left unproven."""
        self._stored |= {"verified": verified, "unproven": doubts}
        self._write_file(self.file, json_text(self._stored), settings)

    def _write_file(self, file: Path, text: str, settings: InstallSettings) -> None:
        """Write a file with the target's modes, even in a read-only generation."""
        modes = Modes(settings)
        if settings.read_only:
            file.parent.chmod(modes.shared_directory)
        write_file(file, text, modes.file)
        modes.apply(file)
        modes.apply(file.parent)


def _is_program(mode: int) -> bool:
    """Whether a mode is that of an executable file. A symbolic link has every bit set."""
    return stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR)
