"""Linking unpacked conda packages into a prefix. It reads the store, and cannot download."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from envbuild.errors import InstallFailed, abridge, counted
from envbuild.install import relocate
from envbuild.install.hard_links import (
    copy_file,
    in_batches,
    in_parallel,
    is_code,
    is_for_editing,
    opened,
)
from envbuild.install.layout import ENTRY_POINT, Layout, PlacedPackage
from envbuild.install.store import PathEntry
from envbuild.report import Reporter


def link(
    reporter: Reporter, layout: Layout, prefix: Path, runtime_prefix: str, *, copy: bool
) -> None:
    """Write the layout's packages into a new prefix. With `copy`, no file is a hard link."""
    with opened(prefix) as root:
        linker = _Linker(prefix, root, runtime_prefix, copy)
        tasks: list[Callable[[], None]] = []
        for placed in layout.packages:
            tasks += linker.tasks(placed)
        label = f"Linking {counted(len(layout.packages), 'package')}"
        with reporter.progress(label, len(tasks)) as advance:

            def perform(task: Callable[[], None]) -> None:
                task()
                advance(1)

            linker.make_directories(layout.directories)
            in_parallel(perform, tasks)
    _report_clashes(reporter, layout)


def verbatim_files(placed: PlacedPackage) -> dict[str, str]:
    """Map the files that are installed unchanged to their paths in the package."""
    links = placed.unpacked.links
    return {
        path: entry["_path"]
        for path, entry in placed.written.items()
        if not _is_rewritten(entry) and entry["_path"] not in links
    }


def _is_rewritten(entry: PathEntry) -> bool:
    return bool(entry.get("prefix_placeholder")) or entry.get("path_type") == ENTRY_POINT


class _Linker:
    """Writes files below `root`, an open descriptor of the prefix."""

    def __init__(self, prefix: Path, root: int, runtime_prefix: str, copy: bool) -> None:
        self._prefix, self._root, self._copy = str(prefix), root, copy
        self._runtime = os.fsencode(runtime_prefix)

    def make_directories(self, directories: list[str]) -> None:
        for directory in directories:
            try:
                os.mkdir(directory, dir_fd=self._root)
            except FileExistsError:
                pass
            except OSError as error:
                error.filename = f"{self._prefix}/{directory}"
                raise

    def tasks(self, placed: PlacedPackage) -> Iterator[Callable[[], None]]:
        """Yield the work of one package, in parts that may run in parallel."""
        plain = []
        for path, entry in placed.written.items():
            if _is_rewritten(entry) and entry["_path"] not in placed.unpacked.links:
                yield partial(self._rewrite, placed, path, entry)
            else:
                plain.append((path, entry))
        for batch in in_batches(plain):
            yield partial(self._place, placed, batch)

    def _place(self, placed: PlacedPackage, batch: Sequence[tuple[str, PathEntry]]) -> None:
        """Link or copy files that need no change."""
        directory, links = placed.unpacked.directory, placed.unpacked.links
        may_link = placed.unpacked.is_protected and not self._copy
        with opened(directory) as store:
            for path, entry in batch:
                source = entry["_path"]
                if source in links:
                    os.symlink(links[source], f"{self._prefix}/{path}")
                    continue
                file = f"{directory}/{source}"
                needs_copy = not may_link or entry.get("no_link") or is_for_editing(path)
                if not needs_copy and is_code(source, file):
                    try:
                        os.link(source, path, src_dir_fd=store, dst_dir_fd=self._root)
                        continue
                    except OSError:  # Another filesystem, or another user's file.
                        pass
                copy_file(file, f"{self._prefix}/{path}")

    def _rewrite(self, placed: PlacedPackage, path: str, entry: PathEntry) -> None:
        """Write a file that holds the prefix, and note its new hash and size in `entry`."""
        if point := entry.pop("entry_point", None):
            pieces, mode = relocate.entry_point_script(point, self._runtime + b"/bin/python"), 0o755
        else:
            source = f"{placed.unpacked.directory}/{entry['_path']}"
            is_binary = entry.get("file_mode") == "binary"
            read = relocate.relocated_binary if is_binary else relocate.relocated_text
            pieces = read(source, os.fsencode(entry["prefix_placeholder"]), self._runtime)
            mode = stat.S_IMODE(os.stat(source).st_mode) | stat.S_IWUSR
        try:
            sha256, size = relocate.write_hashed(f"{self._prefix}/{path}", pieces, mode)
        except relocate.PrefixTooLong as error:
            raise InstallFailed(
                f"{path} of {placed.unpacked.package.name} has room for a prefix of {error.room} "
                f"bytes, and {os.fsdecode(self._runtime)} has {len(self._runtime)}",
                hint="install it at a shorter path",
            ) from None
        except OSError as error:
            error.filename = error.filename or f"{self._prefix}/{path}"
            raise
        entry.update(sha256_in_prefix=sha256, size_in_bytes=size)


def _report_clashes(reporter: Reporter, layout: Layout) -> None:
    losers, paths = [], set()
    for placed in layout.packages:
        if placed.replaced:
            losers.append(placed.unpacked.package.name)
            paths.update(placed.replaced)
    if losers:
        names, files = abridge(sorted(losers)), abridge(sorted(paths), 3)
        reporter.warning(f"other packages replaced files of {names}: {files}")
