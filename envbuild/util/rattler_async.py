"""Calling py-rattler's coroutines so that the interpreter can exit safely afterwards.

py-rattler delivers a result from one of its own threads, which enters Python to wake the event
loop. If the interpreter begins to shut down before that thread has left, the process aborts.
"""

import asyncio
import queue
import threading
import weakref
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from envbuild.util.importing import IMPORTING_RATTLER

if TYPE_CHECKING:
    import rattler

T = TypeVar("T")


def run_coroutine(coroutine: Coroutine[Any, Any, T], *, writes: bool = True) -> T:
    """Run `coroutine` to its end, even under a caller's own event loop.

    A Ctrl-C waits for one that `writes`, and abandons any other.
    """
    outcome: list[T] = []
    failure: list[BaseException] = []
    finished = threading.Event()

    def work() -> None:
        loop = _WatchfulLoop()
        try:
            outcome.append(loop.run_until_complete(coroutine))
        except BaseException as error:
            failure.append(error)
        finally:
            loop.wait_for_visitors()
            loop.close()
            finished.set()

    threading.Thread(target=work, daemon=True).start()
    try:
        finished.wait()
    except KeyboardInterrupt:
        if writes:
            finished.wait()  # The caller will clean up, and must not race the linker.
        raise
    if failure:
        raise failure[0]
    return outcome[0]


def plain_client(more_settings: str = "") -> "rattler.Client":
    """Return an HTTP client that reads none of the user's settings, and never retries.

    py-rattler insists on a client, and its default one fails on a bad certificate setting or with
    no home directory. This one checks no certificate, so it must never leave the host.
    `more_settings` are TOML, as in rattler's configuration file.
    """
    with IMPORTING_RATTLER:
        import rattler

    settings = 'tls-no-verify = true\nauthentication-override-file = "/nonexistent/auth.json"\n'
    config = rattler.Config.from_toml(settings + more_settings)
    return rattler.Client.from_config(config, max_retries=0)


def read_member(archive: Path, path: str) -> bytes | None:
    """Return one file of a conda archive, or None if it has none. Raises ValueError if damaged."""
    with IMPORTING_RATTLER:
        from rattler.package_streaming import PackageArchive

    async def read() -> bytes | None:
        return await (await PackageArchive.from_path(archive)).read_file(path)

    try:
        return run_coroutine(read())
    except Exception as error:  # py-rattler's errors share no base class.
        raise ValueError(error) from None


class _Visit:
    """A marker in a visiting thread's Python state, which is freed when that thread leaves."""


class _WatchfulLoop(asyncio.SelectorEventLoop):
    """An event loop that can wait until the threads that woke it have left Python."""

    def __init__(self) -> None:
        super().__init__()
        self._home = threading.get_ident()
        self._local = threading.local()
        self._visits: list[weakref.ref[_Visit]] = []
        self._departures: queue.SimpleQueue[object] = queue.SimpleQueue()

    def call_soon_threadsafe(self, *args: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        if threading.get_ident() != self._home and not hasattr(self._local, "visit"):
            self._local.visit = _Visit()
            # The callback is a C function, so the visitor cannot lose the GIL inside it.
            self._visits.append(weakref.ref(self._local.visit, self._departures.put))
        return super().call_soon_threadsafe(*args, **options)

    def wait_for_visitors(self) -> None:
        with suppress(queue.Empty):
            for _ in self._visits:
                self._departures.get(timeout=5)
