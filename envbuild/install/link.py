"""Putting the store's files in a prefix. It reads the store, and cannot download."""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import InstallFailed, abridge, counted
from envbuild.install import relocate
from envbuild.install.conda_archive import PathEntry
from envbuild.install.hard_links import copy_file, in_batches, in_parallel, opened
from envbuild.install.layout import ENTRY_POINT, Layout, PlacedPackage
from envbuild.install.store import StoreEntry
from envbuild.report import Reporter


class Batch(NamedTuple):
    """Some files of one directory in a store: each path in the prefix, with its path there."""

    directory: Path
    files: Sequence[tuple[str, str]]


class Linker:
    """Links conda packages' files, wheels' and bytecode into one prefix, or with `copy` copies.

    `linked` has all that the prefix may now share with a store.
    """

    def __init__(self, prefix: Path, *, copy: bool) -> None:
        self.prefix, self.copy = prefix, copy
        self.linked: list[Batch] = []

    def make_directories(self, directories: Iterable[str]) -> None:
        """Make directories, parents first. Raises `ValueError` if a link leads one elsewhere."""
        with opened(self.prefix) as root:
            for directory in directories:
                try:
                    os.mkdir(directory, dir_fd=root)
                except FileExistsError:
                    path = self.prefix / directory
                    if path.is_symlink() and not path.resolve().is_relative_to(
                        self.prefix.resolve()
                    ):
                        raise ValueError(f"'{directory}' leads outside the environment") from None
                except OSError as error:
                    error.filename = f"{self.prefix}/{directory}"
                    raise

    def place_all(self, work: Iterable[tuple[StoreEntry, Mapping[str, str]]]) -> set[str]:
        """Place entries' files, given as for `Batch`. Return the paths that were taken already."""
        batches: list[tuple[Batch, bool]] = []
        for entry, files in work:
            own = set(entry.note["copied"])
            shared = [] if self.copy else [pair for pair in files.items() if pair[1] not in own]
            copied = [pair for pair in files.items() if self.copy or pair[1] in own]
            batches += [(Batch(entry.directory, part), False) for part in in_batches(copied)]
            batches += [(Batch(entry.directory, part), True) for part in in_batches(shared)]
        self.linked += [batch for batch, is_shared in batches if is_shared]
        taken: set[str] = set()
        in_parallel(lambda item: taken.update(self._place(*item)), batches)
        return taken

    def _place(self, batch: Batch, is_shared: bool) -> list[str]:
        taken = []
        with opened(batch.directory) as store, opened(self.prefix) as root:
            for path, source in batch.files:
                try:
                    if is_shared:
                        try:
                            os.link(
                                source,
                                path,
                                src_dir_fd=store,
                                dst_dir_fd=root,
                                follow_symlinks=False,
                            )
                            continue
                        except OSError:  # Another filesystem or user, or too many links.
                            pass
                    copy_file(f"{batch.directory}/{source}", f"{self.prefix}/{path}")
                except FileExistsError:
                    taken.append(path)
        return taken


def link_packages(reporter: Reporter, linker: Linker, layout: Layout, runtime_prefix: str) -> None:
    """Write the layout's conda packages into a new prefix."""
    rewritten = []
    for placed in layout.packages:
        links = placed.unpacked.entry.note["links"]
        for path, entry in placed.written.items():
            if _is_rewritten(entry) and entry["_path"] not in links:
                rewritten.append((placed, path, entry))
            else:
                placed.verbatim[path] = entry["_path"]
    runtime = os.fsencode(runtime_prefix)
    with reporter.progress(f"Linking {counted(len(layout.packages), 'package')}", 2) as advance:
        linker.make_directories(layout.directories)
        linker.place_all((placed.unpacked.entry, placed.verbatim) for placed in layout.packages)
        advance(1)
        in_parallel(lambda item: _rewrite(linker.prefix, runtime, *item), rewritten)
        advance(1)
    _report_clashes(reporter, layout)


def _is_rewritten(entry: PathEntry) -> bool:
    return bool(entry.get("prefix_placeholder")) or entry.get("path_type") == ENTRY_POINT


def _rewrite(
    prefix: Path, runtime: bytes, placed: PlacedPackage, path: str, entry: PathEntry
) -> None:
    """Write a file that holds the prefix, and note its new hash and size in `entry`."""
    if point := entry.pop("entry_point", None):
        pieces, mode = relocate.entry_point_script(point, runtime + b"/bin/python"), 0o755
    else:
        source = f"{placed.unpacked.entry.directory}/{entry['_path']}"
        is_binary = entry.get("file_mode") == "binary"
        read = relocate.relocated_binary if is_binary else relocate.relocated_text
        pieces = read(source, os.fsencode(entry["prefix_placeholder"]), runtime)
        mode = stat.S_IMODE(os.stat(source).st_mode) | stat.S_IWUSR
    try:
        sha256, size = relocate.write_hashed(f"{prefix}/{path}", pieces, mode)
    except relocate.PrefixTooLong as error:
        raise InstallFailed(
            f"{path} of {placed.unpacked.package.name} has room for a prefix of {error.room} "
            f"bytes, and {os.fsdecode(runtime)} has {len(runtime)}",
            hint="install it at a shorter path",
        ) from None
    except OSError as error:
        error.filename = error.filename or f"{prefix}/{path}"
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
