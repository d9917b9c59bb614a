"""Packing a tree so that only its names, contents and packages' own times decide the bytes."""

import os
import stat
import tarfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from envbuild.errors import InstallFailed, last_lines
from envbuild.util.files import walk
from envbuild.util.processes import find_program, run_program


@dataclass(frozen=True, kw_only=True)
class Tree:
    """The files under `path` belong at `runtime_prefix`. None is dated after `newest`.

    Earlier times are kept, since a package's .pyc files record the times of their sources.
    """

    path: Path
    runtime_prefix: str
    newest: int


def write_tar(tree: Tree, file: Path, name: str) -> None:
    """The suffix of `name` chooses the compression.

    The prefix's parents are left out, so that unpacking does not change /opt or /tmp.
    """
    with file.open("wb") as raw, _compressor(raw, name) as stream:
        _stream(tree, stream, with_parents=False)


def find_mksquashfs() -> str:
    return find_program(["mksquashfs"], "--format squashfs", "install squashfs-tools 4.5 or later")


def write_squashfs(tree: Tree, file: Path) -> None:
    argv = [find_mksquashfs(), "-", str(file), "-tar", "-noappend", "-no-progress", "-no-xattrs"]
    argv += ["-all-root", "-root-mode", "755", "-exit-on-error"]
    # Every kernel reads gzip. The default level, 9, is much slower and saves little.
    argv += ["-comp", "gzip", "-Xcompression-level", "6"]
    env = os.environ | {"SOURCE_DATE_EPOCH": str(tree.newest)}
    done = run_program(
        argv, env=env, stdin=lambda pipe: _stream(tree, pipe, with_parents=True), merge_output=True
    )
    if not done.succeeded:
        raise InstallFailed(
            f"mksquashfs failed:\n{last_lines(done.stdout)}",
            hint="it must be squashfs-tools 4.5 or later, and have room for the image",
        )


def _compressor(raw: Any, name: str) -> AbstractContextManager[Any]:
    if name.endswith((".gz", ".tgz")):
        import gzip

        return gzip.GzipFile(filename="", mode="wb", fileobj=raw, compresslevel=6, mtime=0)
    if name.endswith(".zst"):
        import zstandard

        return zstandard.ZstdCompressor().stream_writer(raw, closefd=False)
    if name.endswith(".xz"):
        import lzma

        return lzma.LZMAFile(raw, "wb")
    if name.endswith(".bz2"):
        import bz2

        return bz2.BZ2File(raw, "wb")
    return nullcontext(raw)


def _stream(tree: Tree, stream: Any, *, with_parents: bool) -> None:
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT) as tar:
        for name, source in _entries(tree, with_parents):
            member = _member(name, source, tree.newest)
            with source.open("rb") if member.isfile() else nullcontext() as content:
                tar.addfile(member, content)


def _entries(tree: Tree, with_parents: bool) -> Iterator[tuple[str, Path]]:
    top = PurePosixPath(tree.runtime_prefix.lstrip("/"))
    parents = list(top.parents)[-2::-1] if with_parents else []
    for folder in (*parents, top):
        yield str(folder), tree.path
    for relative in sorted((path for path, _ in walk(tree.path)), key=lambda p: p.split("/")):
        yield f"{top}/{relative}", tree.path / relative


def _member(name: str, source: Path, newest: int) -> tarfile.TarInfo:
    """Owned by root. Hard links become copies, since the cache decides which files are linked."""
    facts = source.lstat()
    member = tarfile.TarInfo(name)
    member.mtime = newest
    if stat.S_ISLNK(facts.st_mode):
        member.type, member.mode, member.linkname = tarfile.SYMTYPE, 0o777, os.readlink(source)
    elif stat.S_ISDIR(facts.st_mode):
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    else:
        member.size, member.mode = facts.st_size, 0o755 if facts.st_mode & 0o100 else 0o644
        member.mtime = max(0, min(int(facts.st_mtime), newest))
    return member
