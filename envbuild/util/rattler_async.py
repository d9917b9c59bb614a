"""Running py-rattler's coroutines so that the interpreter can exit safely afterwards.

py-rattler delivers a result from one of its own threads, which enters Python to wake the event
loop. If the interpreter begins to shut down before that thread has left, the process aborts.
"""

import asyncio
import queue
import threading
import weakref
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from envbuild.util.importing import IMPORTING_RATTLER

if TYPE_CHECKING:
    import rattler

T = TypeVar("T")


class _Visit:
    """Lives in a visiting thread's Python state, which is freed when that thread leaves."""


class _WatchfulLoop(asyncio.SelectorEventLoop):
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


def unused_client() -> "rattler.Client":
    """For calls that insist on an HTTP client and are given nothing to download.

    py-rattler's default one fails on a bad certificate setting, or with no home directory.
    """
    with IMPORTING_RATTLER:
        import rattler

    settings = 'tls-no-verify = true\nauthentication-override-file = "/nonexistent/auth.json"'
    return rattler.Client.from_config(rattler.Config.from_toml(settings))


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
