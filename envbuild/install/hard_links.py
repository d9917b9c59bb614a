"""Which of a package's files environments may share, and linking or copying many of them.

An edit to a hard-linked file shows in every environment that has it, so a shared file has no write
bit. Small data must keep the bit, since programs copy it out of the prefix with its mode, and then
write to the copy.
"""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import TypeVar

from envbuild.util import host
from envbuild.util.files import remove, scratch_beside

_CODE = re.compile(
    r"(s?bin|libexec)/|(.*/)?include/"
    r"|.*\.(py[ciwx]?|pth|egg|so(\.[\d.]+\w*)?|[ao]|bc|cubin|fatbin|ptx"
    r"|jar|rd[bx]|p[lm]|rb|tcl|lua|sh)$",
    re.S,
)
_PROGRAM_STARTS = (b"#!", b"\x7fELF")
# Metadata, manuals and the tables that programs only look things up in. They are many and small.
_REFERENCE = re.compile(r"\.(dist|egg)-info/|(^|/)(man/man\w+|terminfo|zoneinfo|locale(-data)?)/")
_SETTINGS = re.compile(r"^(ssl|var)/|(^|/)etc/|\.(pem|crt)$")
# Code in these is the start of a user's own, as alembic's `templates/generic/env.py` is.
_TEMPLATES = re.compile(r"(^|[/_-])(templates?|examples?|skel(eton)?)/")
# Data above this size is shared. matplotlibrc, which users copy and edit, has 42 KiB.
_LARGEST_EDITABLE = 64 << 10
T = TypeVar("T")
_MOST_THREADS = 8
# Small enough that an interruption is obeyed at once, on a slow filesystem too.
_BATCH = 100
_BLOCK = 1 << 20


def is_setting(path: str) -> bool:
    """Whether a path holds configuration or state, which belongs to one environment."""
    return bool(_SETTINGS.search(path))


def is_editable(path: str, size: int, start: bytes, is_executable: bool) -> bool:
    """Whether a file is a template or small data, of which each environment needs a writable copy.

    `start` is its beginning, which tells a program from data that is executable by accident.
    """
    if _TEMPLATES.search(path):
        return True
    is_code = _CODE.match(path) or (is_executable and start.startswith(_PROGRAM_STARTS))
    return not is_code and size <= _LARGEST_EDITABLE and not _REFERENCE.search(path)


def copy_file(source: str, path: str) -> None:
    """Make a new, writable copy. It keeps the time, by which Python judges the file's bytecode."""
    facts = os.lstat(source)
    if stat.S_ISLNK(facts.st_mode):
        os.symlink(os.readlink(source), path)
        return
    try:
        with open(source, "rb", buffering=0) as old, open(path, "xb", buffering=_BLOCK) as new:
            shutil.copyfileobj(old, new, min(facts.st_size + 1, _BLOCK))
            new.flush()
            os.chmod(new.fileno(), stat.S_IMODE(facts.st_mode) | stat.S_IWUSR)
            os.utime(new.fileno(), ns=(facts.st_atime_ns, facts.st_mtime_ns))
    except OSError as error:
        error.filename = error.filename or path
        raise


def link_or_copy(source: str, path: str) -> None:
    """Make a hard link, or a copy where the file is on another filesystem or is another user's."""
    try:
        os.link(source, path)
    except FileExistsError:
        raise
    except OSError:
        copy_file(source, path)


def can_link(one: Path, other: Path) -> bool:
    """Whether this user can write to two directories, and make hard links between them.

    Only trying tells: two mounts of one filesystem refuse it, and so do some parallel filesystems.
    """
    file, link = scratch_beside(one / "probe"), scratch_beside(other / "probe")
    try:
        file.touch()
        os.link(file, link)
        link.unlink()
    except OSError:
        return False
    finally:
        remove(file)
    return True


@contextmanager
def opened(directory: Path) -> Iterator[int]:
    """Yield a directory's descriptor. Paths that start from it spare the kernel a lookup each."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def in_batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]


def in_parallel(work: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `work` for each item, in threads.

    After a failure or an interruption, no item is begun, and none is still at work.
    """
    pending, stop = iter(items), Event()
    failures: list[BaseException] = []

    def drain() -> None:
        try:
            for item in pending:
                if stop.is_set():
                    return
                work(item)
        except BaseException as error:
            failures.append(error)
            stop.set()

    count = min(host.cores(), _MOST_THREADS, len(items)) - 1
    helpers = [Thread(target=drain, daemon=True) for _ in range(count)]
    try:
        for helper in helpers:
            helper.start()
        drain()
        for helper in helpers:
            helper.join()
    finally:
        stop.set()
        for helper in filter(Thread.is_alive, helpers):
            helper.join()
    if failures:
        raise failures[0]
