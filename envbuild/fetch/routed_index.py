"""The one index that uv sees where a `Router` decides, and the runs of uv that fill it.

It is a directory, so that uv's cache serves an offline solve too. Its pages cannot be written
beforehand, since only uv finds out which names it needs. So uv is given a loopback server as an
earlier index, which writes each page when uv asks for the name and then answers that it lacks it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from envbuild.errors import EnvbuildError
from envbuild.fetch import uv_messages
from envbuild.fetch.project_pages import ListedFile, page_text
from envbuild.fetch.routing import Router
from envbuild.util import loopback
from envbuild.util.files import digest_of, write_file
from envbuild.util.processes import Finished


class RoutedIndex:
    """Runs uv against pages that list what a `Router` offers."""

    def __init__(self, router: Router, *, offline: bool) -> None:
        self._router, self._offline = router, offline
        self._written: dict[Path, dict[str, list[ListedFile] | None]] = {}

    def run(
        self, folder: Path, env: dict[str, str], uv: Callable[[dict[str, str]], Finished]
    ) -> Finished:
        """Run uv in `folder` until the pages that it saw are the right ones."""
        place = f"index-{digest_of([str(index) for index in self._router.indexes.usual])[:16]}"
        place += "-filled" if self._router.fills_hashes else ""
        pages = folder / place
        pages.mkdir(exist_ok=True)
        # uv files what it caches under the index's URL, so that must be the same in every folder.
        env = env | {"UV_INDEX_URL": f"file:///proc/self/cwd/{place}"}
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
                return done
            self._refresh(pages)

    def _add(self, pages: Path, names: Iterable[str]) -> bool:
        """Write the pages of these names, and return whether one is new.

        A fault is passed over, since it comes up again if uv needs that name.
        """
        known = len(self._written[pages])
        for name in names:
            with suppress(EnvbuildError):
                self._write(pages, name)
        return len(self._written[pages]) > known

    def _refresh(self, pages: Path) -> bool:
        """Bring all pages up to date with the router, and return whether one has changed."""
        return bool([name for name in list(self._written[pages]) if self._write(pages, name)])

    def _write(self, pages: Path, name: str) -> bool:
        """Write or remove one name's page, and return whether it has changed."""
        serving, written = self._router.route(name), self._written[pages]
        offered = self._router.offered(name, serving) if serving else None
        if name in written and written[name] == offered:
            return False
        page = pages / name / "index.html"
        if offered is None:
            page.unlink(missing_ok=True)
        else:
            write_file(page, page_text(offered))
        written[name] = offered
        return True

    @contextmanager
    def _listening(self, pages: Path, faults: dict[str, Exception]) -> Iterator[str | None]:
        """Yield the URL of the server that writes the pages. Offline, uv would not ask it."""
        if self._offline:
            yield None
            return

        def answer(path: str) -> tuple[int, bytes]:
            if asked := re.fullmatch("([a-z0-9-]+)/", path):
                try:
                    self._write(pages, asked[1])
                except Exception as fault:  # The thread that runs uv raises it.
                    faults[asked[1]] = fault
                    return 400, b""
            return 404, b""

        with closing(loopback.LoopbackServer(answer)) as server:
            yield server.url


def _with_earlier_index(env: dict[str, str], address: str) -> dict[str, str]:
    """Return the variables that make uv ask `address` first, and through no proxy."""
    direct = ",".join(filter(None, [env.get("NO_PROXY"), env.get("no_proxy"), loopback.HOST]))
    earlier = " ".join(filter(None, [env.get("UV_INDEX"), address]))
    return env | {"UV_INDEX": earlier, "NO_PROXY": direct, "no_proxy": direct}
