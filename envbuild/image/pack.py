"""Packing a tree as a tar or squashfs file, reproducibly.

Only the files' names and contents, and packages' own times, decide the bytes.
"""

import io
import os
import stat
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any, NamedTuple

from envbuild.errors import InstallFailed, last_lines
from envbuild.image.parallel_gzip import gzip_writer
from envbuild.util import host
from envbuild.util.files import walk
from envbuild.util.processes import find_program, run_program
from envbuild.util.text import MIB

UNDATED = 1_704_067_200  # 2024-01-01, for what has no time of its own.
_MOST_THREADS = 16  # A login node has many more cores, and other users.


@dataclass(frozen=True, kw_only=True)
class Tree:
    """The files under `path` belong at `runtime_prefix`. None is dated after `newest`.

    Earlier times are kept, since a package's .pyc files record the times of their sources.
    """

    path: Path
    runtime_prefix: str
    newest: int


class ArchiveEntry(NamedTuple):
    """One member of an archive. It belongs to root."""

    member: tarfile.TarInfo
    content: Path | bytes | None = None


def tree_entries(tree: Tree) -> Iterator[ArchiveEntry]:
    """Yield a tree's entries, without its parents: unpacking must not change /opt or /tmp."""
    yield directory_entry(tree.runtime_prefix, tree.newest)
    for relative in sorted_paths(tree.path):
        yield file_entry(f"{tree.runtime_prefix}/{relative}", tree.path / relative, tree.newest)


def sorted_paths(root: Path) -> list[str]:
    return sorted((path for path, _ in walk(root)), key=lambda path: path.split("/"))


def with_parents(entries: Iterable[ArchiveEntry], mtime: int) -> Iterator[ArchiveEntry]:
    """Yield each entry after its directories, which the unpacker would date by its own clock."""
    seen = {""}
    for entry in entries:
        if entry.member.name.rpartition("/")[0] not in seen:
            for parent in map(str, list(PurePosixPath(entry.member.name).parents)[-2::-1]):
                if parent not in seen:
                    seen.add(parent)
                    yield directory_entry(parent, mtime)
        if entry.member.isdir():
            seen.add(entry.member.name)
        yield entry


def directory_entry(name: str, mtime: int) -> ArchiveEntry:
    is_shared = name.lstrip("/") in ("tmp", "var/tmp")
    return ArchiveEntry(_member(name, tarfile.DIRTYPE, 0o1777 if is_shared else 0o755, mtime))


def link_entry(name: str, target: str, mtime: int) -> ArchiveEntry:
    member = _member(name, tarfile.SYMTYPE, 0o777, mtime)
    member.linkname = target
    return ArchiveEntry(member)


def text_entry(name: str, text: str) -> ArchiveEntry:
    member = _member(name, tarfile.REGTYPE, 0o644, UNDATED)
    member.size = len(text.encode())
    return ArchiveEntry(member, text.encode())


def file_entry(name: str, source: Path, newest: int) -> ArchiveEntry:
    """Return a file's entry. Hard links become copies, since the cache decides which are linked."""
    facts = source.lstat()
    if stat.S_ISLNK(facts.st_mode):
        return link_entry(name, os.readlink(source), newest)
    if stat.S_ISDIR(facts.st_mode):
        return directory_entry(name, newest)
    mode = 0o755 if facts.st_mode & 0o100 else 0o644
    member = _member(name, tarfile.REGTYPE, mode, max(0, min(int(facts.st_mtime), newest)))
    member.size = facts.st_size
    return ArchiveEntry(member, source)


def _member(name: str, kind: bytes, mode: int, mtime: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name.lstrip("/"))
    member.type, member.mode, member.mtime = kind, mode, mtime
    return member


def write_tar(entries: Iterable[ArchiveEntry], file: Path, name: str = "") -> None:
    """Write a tar file, compressed as the suffix of `name` says."""
    with file.open("wb") as raw, _compressor(raw, name) as stream:
        _stream(entries, stream)


def find_mksquashfs() -> str:
    return find_program(["mksquashfs"], "--format squashfs", "install squashfs-tools 4.5 or later")


def write_squashfs(entries: Iterable[ArchiveEntry], file: Path, mtime: int) -> None:
    argv = [find_mksquashfs(), "-", str(file), "-tar", "-noappend", "-no-progress", "-no-xattrs"]
    argv += ["-all-root", "-root-mode", "755", "-exit-on-error"]
    # Every kernel reads gzip. The default level, 9, is much slower and saves little.
    argv += ["-comp", "gzip", "-Xcompression-level", "6"]
    done = run_program(
        argv,
        env=os.environ | {"SOURCE_DATE_EPOCH": str(mtime)},
        stdin=lambda pipe: _stream(with_parents(entries, mtime), pipe),
        merge_output=True,
    )
    if not done.succeeded:
        raise InstallFailed(
            f"mksquashfs failed:\n{last_lines(done.stdout)}",
            hint=f"it must be squashfs-tools 4.5 or later, and have room in {file.parent}",
        )


def _compressor(raw: Any, name: str) -> AbstractContextManager[Any]:
    threads = min(host.cores(), _MOST_THREADS)
    if name.endswith((".gz", ".tgz")):
        return gzip_writer(raw, threads)
    if name.endswith(".zst"):
        import zstandard

        # Any number of threads but 0 gives the same bytes.
        return zstandard.ZstdCompressor(threads=threads).stream_writer(raw, closefd=False)
    if name.endswith(".xz"):
        import lzma

        return lzma.LZMAFile(raw, "wb")
    if name.endswith(".bz2"):
        import bz2

        return bz2.BZ2File(raw, "wb")
    return nullcontext(raw)


def _stream(entries: Iterable[ArchiveEntry], stream: Any) -> None:
    """Write a tar archive to a stream that need not seek.

    tarfile's own mode for streams cuts all data into writes of 10 kB, and copies it on the way.
    """
    sink: Any = SimpleNamespace(write=stream.write, tell=lambda: 0)
    with tarfile.TarFile(fileobj=sink, mode="w", format=tarfile.GNU_FORMAT, copybufsize=MIB) as tar:
        for member, content in entries:
            with (
                content.open("rb")
                if isinstance(content, Path)
                else io.BytesIO(content or b"") as file
            ):
                tar.addfile(member, file)
