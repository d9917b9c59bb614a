"""Private copies of a prefix's files, for the time that scripts run where no overlay can.

Copies that no script touched go back to the cache as spares, so only the first install pays for
them. A spare is taken by a rename: it has one owner at a time, and a killed install keeps its own.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.install.hard_links import copy_file, in_batches, in_parallel, link_or_copy
from envbuild.install.layout import Layout
from envbuild.install.link import verbatim_files
from envbuild.util.files import make_directories


class _SpareFile(NamedTuple):
    path: str
    source: str
    spare: str


def identity(facts: os.stat_result) -> tuple[int, ...]:
    """Return a value that differs after any change to a file. No program can set the ctime back."""
    file = (facts.st_ino, facts.st_ctime_ns, facts.st_nlink)
    return *file, facts.st_size, facts.st_mtime_ns, facts.st_mode, facts.st_uid, facts.st_gid


def _is_copy(spare: os.stat_result, linked: os.stat_result) -> bool:
    """Whether a spare is what `copy_file` would make of the linked file."""
    wanted = (1, linked.st_size, linked.st_mtime_ns, linked.st_mode | stat.S_IWUSR)
    return (spare.st_nlink, spare.st_size, spare.st_mtime_ns, spare.st_mode) == wanted


class Spares:
    """The copies that one install has taken."""

    def __init__(self, prefix: Path, layout: Layout) -> None:
        self._prefix, self._layout = prefix, layout
        self._taken: dict[_SpareFile, tuple[int, ...]] = {}

    def take(self, skipped: set[str]) -> None:
        """Replace each hard link to the cache by a file that nothing else shares."""
        in_parallel(self._take, in_batches(list(self._files(skipped))))

    def give_back(self) -> None:
        """Return the untouched copies to the cache, and put hard links in their place."""
        for folder in {os.path.dirname(file.spare) for file in self._taken}:
            with suppress(OSError):  # A read-only cache keeps no spares.
                make_directories(Path(folder))
        in_parallel(self._give_back, in_batches(list(self._taken)))

    def _files(self, skipped: set[str]) -> Iterator[_SpareFile]:
        for placed in self._layout.packages:
            directory, entries = placed.unpacked.directory, placed.unpacked.contents.entries
            folder = directory.with_name(f"spare-{os.geteuid()}")
            numbers = {entry["_path"]: number for number, entry in enumerate(entries)}
            for path, source in verbatim_files(placed).items():
                if path not in skipped:
                    spare = f"{folder}/{numbers[source]}"
                    yield _SpareFile(f"{self._prefix}/{path}", f"{directory}/{source}", spare)

    def _take(self, batch: Sequence[_SpareFile]) -> None:
        for file in batch:
            linked = os.lstat(file.path)
            if linked.st_nlink == 1:
                continue
            os.unlink(file.path)  # A rename over it would make ext4 write the spare out first.
            with suppress(OSError):
                os.rename(file.spare, file.path)
                facts = os.lstat(file.path)
                if _is_copy(facts, linked):
                    self._taken[file] = identity(facts)
                    continue
                os.unlink(file.path)
            copy_file(file.source, file.path)
            self._taken[file] = identity(os.lstat(file.path))

    def _give_back(self, batch: Sequence[_SpareFile]) -> None:
        for file in batch:
            try:
                if identity(os.lstat(file.path)) != self._taken[file]:
                    continue
            except OSError:
                continue
            try:
                os.rename(file.path, file.spare)
            except OSError:
                os.unlink(file.path)
            link_or_copy(file.source, file.path)
