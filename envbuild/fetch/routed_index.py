"""The one index that uv sees where a `Router` decides, and the runs of uv that fill it.

It is a directory, so that uv's cache serves an offline solve too. Its pages cannot be written
beforehand, since only uv finds out which names it needs. So uv is given a loopback server as an
earlier index, which writes each page when uv asks for the name and then answers that it lacks it.
"""

import re
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from envbuild.errors import EnvbuildError
from envbuild.fetch import uv_messages
from envbuild.fetch.project_pages import page_text
from envbuild.fetch.routing import Router
from envbuild.fetch.same_project import Holding
from envbuild.util.files import digest_of, write_file
from envbuild.util.processes import Finished

# Not the usual loopback address, which a user may reach through a proxy on purpose.
_HOST = "127.0.0.2"


class RoutedIndex:
    def __init__(self, router: Router, *, offline: bool) -> None:
        self._router, self._offline = router, offline
        self._written: dict[Path, dict[str, tuple[Holding, ...]]] = {}

    def run(
        self, folder: Path, env: dict[str, str], uv: Callable[[dict[str, str]], Finished]
    ) -> Finished:
        """Run uv in `folder` until the pages that it saw are the right ones."""
        place = f"index-{digest_of([str(index) for index in self._router.indexes.usual])[:16]}"
        pages = folder / place
        pages.mkdir(exist_ok=True)
        # uv files what it caches under the index's URL, so that must be the same in every folder.
        env = env | uv_messages.TRACING | {"UV_INDEX_URL": f"file:///proc/self/cwd/{place}"}
        written = self._written.setdefault(pages, {})
        self._refresh(pages)
        while True:
            faults: dict[str, Exception] = {}
            with self._listening(pages, faults) as address:
                done = uv(_with_earlier_index(env, address) if address else env)
            if faults:
                raise faults[min(faults)]
            if address and not done.succeeded and uv_messages.timed_out(done.stderr, address):
                continue  # A busy index is still being waited for.
            trace = uv_messages.trace(done.stderr)
            self._router.note_needs(trace.needs)
            if (self._offline and self._add(pages, trace.wanted)) or self._refresh(pages):
                continue
            unmet = [name for name in trace.unmet if self._offline or name in written]
            # Only the first is widened. The later ones arose as uv fell back on older releases.
            if not any(self._router.widen(name) for name in unmet):
                return done._replace(stderr=uv_messages.without_trace(done.stderr))
            self._refresh(pages)

    def _add(self, pages: Path, names: Iterable[str]) -> bool:
        """Returns whether a page is new. A fault comes up again if uv needs that name."""
        known = len(self._written[pages])
        for name in names:
            with suppress(EnvbuildError):
                self._write(pages, name)
        return len(self._written[pages]) > known

    def _refresh(self, pages: Path) -> bool:
        """Returns whether a page has changed."""
        return bool([name for name in list(self._written[pages]) if self._write(pages, name)])

    def _write(self, pages: Path, name: str) -> bool:
        serving, written = self._router.route(name), self._written[pages]
        if written.get(name) == serving:
            return False
        page = pages / name / "index.html"
        if serving:
            write_file(page, page_text(self._router.offered(name, serving)))
        else:
            page.unlink(missing_ok=True)
        written[name] = serving
        return True

    @contextmanager
    def _listening(self, pages: Path, faults: dict[str, Exception]) -> Iterator[str | None]:
        """Yields the server's URL, which other users cannot guess. Offline, uv would not ask it."""
        if self._offline:
            yield None
            return
        secret, write = secrets.token_hex(16), self._write

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status = 404
                if asked := re.fullmatch(rf"/{secret}/([a-z0-9-]+)/", self.path):
                    try:
                        write(pages, asked[1])
                    except Exception as fault:  # The thread that runs uv raises it.
                        faults[asked[1]], status = fault, 400
                with suppress(OSError):
                    self.send_error(status)

            def log_message(self, format: str, *args: object) -> None:
                pass

        with _Server((_HOST, 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://{_HOST}:{server.server_address[1]}/{secret}"
            finally:
                server.shutdown()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def handle_error(self, request: object, client_address: object) -> None:
        """uv drops the requests that it no longer needs."""


def _with_earlier_index(env: dict[str, str], address: str) -> dict[str, str]:
    direct = ",".join(filter(None, [env.get("NO_PROXY"), env.get("no_proxy"), _HOST]))
    earlier = " ".join(filter(None, [env.get("UV_INDEX"), address]))
    return env | {"UV_INDEX": earlier, "NO_PROXY": direct, "no_proxy": direct}
