"""Putting many files in place, by hard link where the filesystem allows it."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import TypeVar

from envbuild.util import host

T = TypeVar("T")
_MOST_THREADS = 8
# Small enough that an interruption is obeyed at once, on a slow filesystem too.
_BATCH = 100


def copy_file(source: str, path: str) -> None:
    """The copy is writable. It keeps the time, by which Python judges the file's bytecode."""
    facts = os.stat(source)
    shutil.copyfile(source, path)
    os.chmod(path, stat.S_IMODE(facts.st_mode) | stat.S_IWUSR)
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))


def link_or_copy(source: str, path: str) -> None:
    """A link is refused across filesystems, and to another user's file."""
    try:
        os.link(source, path)
    except FileExistsError:
        raise
    except OSError:
        copy_file(source, path)


@contextmanager
def opened(directory: Path) -> Iterator[int]:
    """A descriptor to start paths from, which spares the kernel the way there for each file."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def in_batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]


def in_parallel(work: Callable[[T], object], items: Sequence[T]) -> None:
    """After a failure or an interruption, no item is begun, and none is still at work."""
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
