"""Which of a package's files environments may share, and linking or copying many of them.

An edit to a hard-linked file shows in every environment that has it, so only code is shared, and it
loses its write bit. Data must keep the bit, since programs copy it out of the prefix with its mode,
and then write to the copy.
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

_CODE = re.compile(
    r"(s?bin|libexec)/|(.*/)?include/"
    r"|.*\.(py[ciwx]?|pth|egg|so(\.[\d.]+\w*)?|[ao]|bc|cubin|fatbin|ptx"
    r"|jar|rd[bx]|p[lm]|rb|tcl|lua|sh)$",
    re.S,
)
_PROGRAM_STARTS = (b"#!", b"\x7fELF")
_SETTINGS = re.compile(r"^(ssl|var)/|(^|/)etc/")
# Code in these is the start of a user's own, as alembic's `templates/generic/env.py` is.
_TEMPLATES = re.compile(r"(^|[/_-])(templates?|examples?|skel(eton)?)/")
T = TypeVar("T")
_MOST_THREADS = 8
# Small enough that an interruption is obeyed at once, on a slow filesystem too.
_BATCH = 100


def is_code(path: str, file: str) -> bool:
    """Whether `file`, which a package has at `path`, is a program, a library or a source."""
    if _CODE.match(path):
        return True
    if not os.stat(file).st_mode & 0o111:
        return False
    with open(file, "rb", buffering=0) as opened:  # Data often has the bit by accident.
        return opened.read(4).startswith(_PROGRAM_STARTS)


def is_setting(path: str) -> bool:
    """Whether a path holds configuration or state, which belongs to one environment."""
    return bool(_SETTINGS.search(path))


def is_for_editing(path: str) -> bool:
    """Whether each environment needs a writable copy of its own of this path."""
    return is_setting(path) or bool(_TEMPLATES.search(path))


def copy_file(source: str, path: str) -> None:
    """Make a writable copy. It keeps the time, by which Python judges the file's bytecode."""
    facts = os.stat(source)
    shutil.copyfile(source, path)
    os.chmod(path, stat.S_IMODE(facts.st_mode) | stat.S_IWUSR)
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))


def link_or_copy(source: str, path: str) -> None:
    """Make a hard link, or a copy where the file is on another filesystem or is another user's."""
    try:
        os.link(source, path)
    except FileExistsError:
        raise
    except OSError:
        copy_file(source, path)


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
