"""One file into the cache: resumed where it was cut, verified, and kept under its hash."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from envbuild.errors import NO_SPACE
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.fetch.limits import too_large
from envbuild.lock.model import Package
from envbuild.report import Advance
from envbuild.util import urls
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import hash_file, remove
from envbuild.util.sharing import share_like_parent

# For a file whose size the lock does not state.
UNSIZED_LIMIT = 16 << 30


class _Changed(Failure):
    """The file is not the one that was locked."""


def download(
    fetcher: Fetcher,
    package: Package,
    locations: Iterable[str],
    advance: Advance = lambda amount: None,
    trusted_hosts: Sequence[str] = (),
) -> Path:
    """`locations` is read only as far as needed, since finding the next may take a request."""
    target = fetcher.cache.archive(package)
    if target.exists() and not _mismatch(target, package):
        advance(package.size or 0)
        return target
    fetcher.cache.require_writable(target.parent, f"{package.filename} is not cached")
    with _filling(target), directory_lock(target.parent / ".claim"):
        reasons: dict[str, Failure] = {}
        if target.exists():
            if not _mismatch(target, package):
                return target
            reasons[str(target)] = Failure("this cached copy is damaged")
        for url in locations:
            try:
                _Transfer(fetcher, package, url, advance, trusted_hosts).run().replace(target)
                return target
            except Failure as failure:
                reasons[url] = failure
    raise http.failed(f"cannot fetch {package.filename}:", reasons, _hint(fetcher, reasons))


@contextmanager
def _filling(target: Path) -> Iterator[None]:
    """On a full disk, a failed write names no file, and a failed copy names its source."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_SPACE:
            raise OSError(error.errno, error.strerror, str(target)) from None
        raise


def _hint(fetcher: Fetcher, reasons: dict[str, Failure]) -> str:
    if any(isinstance(reason, _Changed) for reason in reasons.values()):
        return "the file changed after it was locked; if you trust it, run `envbuild lock --update`"
    if fetcher.offline:
        return "run it once without --offline, or bring the files with `envbuild mirror`"
    if all(reason.is_absence for reason in reasons.values()):
        return "the file is gone: use a mirror that has it, or run `envbuild lock --update`"
    return http.WAYS_ON


def _mismatch(file: Path, package: Package) -> str | None:
    algorithm = "sha256" if package.sha256 else "md5"
    expected = package.sha256 or package.md5
    if expected and (found := hash_file(file, algorithm)) != expected:
        return f"hash mismatch: its {algorithm} is {found}, and the lock has {expected}"
    return None


class _Transfer:
    def __init__(
        self,
        fetcher: Fetcher,
        package: Package,
        url: str,
        advance: Advance,
        trusted_hosts: Sequence[str],
    ) -> None:
        self._fetcher, self._package, self._url, self._advance = fetcher, package, url, advance
        self._partial = fetcher.cache.archive(package).with_name(".partial")
        self._trusted_hosts = trusted_hosts
        self._reported = 0

    def run(self) -> Path:
        url = self._url
        if missing := urls.unset_variables(url):
            raise Failure(f"the variable {missing[0]} is not set")
        url = urls.located(url, self._fetcher.base)
        if urls.is_local(url):
            self._copy(urls.local_path(url))
        elif self._fetcher.offline:
            raise Failure("not tried, because of --offline")
        else:
            http.retrying(self._receive, self._size)
        return self._partial

    def _size(self) -> int:
        self._advance(0)  # The caller may have given up, and says so by raising.
        return self._partial.stat().st_size if self._partial.exists() else 0

    def _report(self, done: int) -> None:
        self._advance(done - self._reported)
        self._reported = done

    def _copy(self, source: Path) -> None:
        if not source.is_file():
            raise Failure("no such file", status=404)
        self._check_size(source.stat().st_size)
        remove(self._partial)
        shutil.copyfile(source, self._partial)
        share_like_parent(self._partial)
        self._verify(tries=1)
        self._report(self._size())

    def _receive(self) -> None:
        if not os.access(self._partial, os.W_OK):
            remove(self._partial)
        # With no hash, nothing would show that the two halves belong together.
        offset = self._size() if self._package.sha256 or self._package.md5 else 0
        headers = {"Accept-Encoding": "identity"} | (
            {"Range": f"bytes={offset}-"} if offset else {}
        )
        try:
            with http.get(self._url, headers, trusted_hosts=self._trusted_hosts) as response:
                offset = offset if response.status_code == 206 else 0
                with self._partial.open("ab" if offset else "wb") as file:
                    with suppress(PermissionError):  # Another user began it.
                        share_like_parent(self._partial, writable=True)
                    for block in http.body(response):
                        self._check_size(file.tell() + len(block))
                        file.write(block)
                        self._report(file.tell())
        except Failure as failure:
            if failure.status != 416:
                raise
        self._verify(tries=3)

    def _verify(self, tries: int) -> None:
        if fault := _mismatch(self._partial, self._package):
            remove(self._partial)
            raise _Changed(fault, tries)

    def _check_size(self, size: int) -> None:
        if size > (self._package.size or UNSIZED_LIMIT):
            remove(self._partial)
            if self._package.size:
                raise _Changed(
                    f"it is larger than the {self._package.size} bytes that the lock has"
                )
            raise too_large(UNSIZED_LIMIT)
