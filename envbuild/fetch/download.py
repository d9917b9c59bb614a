"""Downloading one package into the cache: resumed if cut, verified, and kept under its hash."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from envbuild.errors import NO_SPACE
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure, too_large
from envbuild.lock.model import Package
from envbuild.report import Advance
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import hash_file, remove, share_like_parent
from envbuild.util.urls import Location

# For a file whose size the lock does not state.
UNSIZED_LIMIT = 16 << 30


class _Changed(Failure):
    """The file is not the one that was locked."""


def download(
    fetcher: Fetcher,
    package: Package,
    locations: Iterable[Location],
    advance: Advance = lambda amount: None,
    trusted_hosts: Sequence[str] = (),
) -> Path:
    """Return the package's file in the cache, from the first location that has it.

    `locations` is read only as far as needed, since finding the next may take a request.
    """
    target = fetcher.cache.archive(package)
    if target.exists() and not _mismatch(target, package):
        advance(package.size or 0)
        return target
    fetcher.cache.require_writable(target.parent, f"{package.filename} is not cached")
    with _naming_full_disk(target), directory_lock(target.parent / ".claim"):
        reasons: dict[Location, Failure] = {}
        if target.exists():
            if not _mismatch(target, package):
                return target
            reasons[Location(target.as_uri())] = Failure("this cached copy is damaged")
        for location in locations:
            try:
                _Transfer(fetcher, package, location, advance, trusted_hosts).run().replace(target)
                return target
            except Failure as failure:
                reasons[location] = failure
    raise http.failed(f"cannot fetch {package.filename}:", reasons, _hint(fetcher, reasons))


@contextmanager
def _naming_full_disk(target: Path) -> Iterator[None]:
    """Make the error for a full disk name `target`.

    A failed write would name no file, and a failed copy its source.
    """
    try:
        yield
    except OSError as error:
        if error.errno in NO_SPACE:
            raise OSError(error.errno, error.strerror, str(target)) from None
        raise


def _hint(fetcher: Fetcher, reasons: dict[Location, Failure]) -> str:
    if any(isinstance(reason, _Changed) for reason in reasons.values()):
        return "the file changed after it was locked; if you trust it, run `envbuild lock --update`"
    if fetcher.offline:
        return "run it once without --offline, or bring the files with `envbuild mirror`"
    if all(reason.is_absence for reason in reasons.values()):
        return "the file is gone: use a mirror that has it, or run `envbuild lock --update`"
    return http.WAYS_ON


def _mismatch(file: Path, package: Package) -> str | None:
    """Say how the file differs from the lock's hash, if it does."""
    algorithm = "sha256" if package.sha256 else "md5"
    expected = package.sha256 or package.md5
    if expected and (found := hash_file(file, algorithm)) != expected:
        return f"hash mismatch: its {algorithm} is {found}, and the lock has {expected}"
    return None


class _Transfer:
    """The attempts to get a package from one location."""

    def __init__(
        self,
        fetcher: Fetcher,
        package: Package,
        location: Location,
        advance: Advance,
        trusted_hosts: Sequence[str],
    ) -> None:
        self._fetcher, self._package = fetcher, package
        self._location, self._advance = location, advance
        self._partial = fetcher.cache.archive(package).with_name(".partial")
        self._trusted_hosts = trusted_hosts
        self._reported = 0

    def run(self) -> Path:
        """Return the verified file under its temporary name, or raise `Failure`."""
        if missing := self._location.unset_variables:
            raise Failure(f"the variable {missing[0]} is not set")
        location = self._location.resolved(self._fetcher.base)
        if location.is_local:
            self._copy(location.path)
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
        """Download the file, or the rest of it if an earlier attempt was cut."""
        if not os.access(self._partial, os.W_OK):
            remove(self._partial)
        # With no hash, nothing would show that the two halves belong together.
        offset = self._size() if self._package.sha256 or self._package.md5 else 0
        headers = {"Accept-Encoding": "identity"}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        try:
            with http.get(self._location, headers, trusted_hosts=self._trusted_hosts) as response:
                offset = offset if response.status_code == 206 else 0
                with self._partial.open("ab" if offset else "wb") as file:
                    with suppress(PermissionError):  # Another user began it.
                        share_like_parent(self._partial, writable=True)
                    for block in http.body(response):
                        self._check_size(file.tell() + len(block))
                        file.write(block)
                        self._report(file.tell())
        except Failure as failure:
            if failure.status != 416:  # The range starts at the end, so the file is whole.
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
