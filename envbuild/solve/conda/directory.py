"""One directory of a channel as py-rattler's records, each name parsed once for a command."""

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import cached_property
from threading import Lock
from typing import NamedTuple
from urllib.parse import urljoin

import rattler

from envbuild.config.channels import Channel
from envbuild.errors import DownloadFailed
from envbuild.fetch.index import Index
from envbuild.model.specs import spec_name
from envbuild.report import Reporter
from envbuild.solve.conda.records import matcher
from envbuild.solve.conda.repair import load_records, removed_files
from envbuild.util import urls

Records = list[rattler.RepoDataRecord]


class Selection(NamedTuple):
    records: Records
    needs: set[str]


def needed_names(records: Iterable[rattler.RepoDataRecord]) -> set[str]:
    specs: set[str] = set()
    for record in records:
        specs.update(record.depends, *record.extra_depends.values())
    return set(map(spec_name, specs))


class Directory:
    def __init__(
        self,
        channel: Channel,
        alias: str,
        subdir: str,
        index: Index,
        workers: Executor,
        reporter: Reporter,
    ) -> None:
        self._channel, self._subdir, self._index = channel, subdir, index
        self._alias = rattler.Channel(alias)
        self._workers, self._reporter = workers, reporter
        self._loaded: dict[str, Records] = {}
        self._selections: dict[tuple[str, tuple[str, ...]], Selection] = {}
        self._pending: dict[str, Future[Records]] = {}
        self._lock = Lock()

    def names(self) -> list[str]:
        return self._index.table.names()

    def records(self, name: str) -> Records:
        fetching = self._pending.get(name)
        return fetching.result() if fetching else self._records_now(name)

    def selection(self, name: str, specs: tuple[str, ...]) -> Selection:
        """The records that meet any of the specs, or all if there is none."""
        if (name, specs) not in self._selections:
            records, wanted = self.records(name), list(map(matcher, specs))
            if specs and name not in specs:
                records = [r for r in records if any(spec.matches(r) for spec in wanted)]
            self._selections[name, specs] = Selection(records, needed_names(records))
        return self._selections[name, specs]

    def start_fetching(self, name: str) -> Future[Records] | None:
        """None if the records need no request."""
        if name in self._loaded or self._index.is_at_hand(name):
            return None
        with self._lock:
            if name not in self._pending:
                self._pending[name] = self._workers.submit(self._records_now, name)
            return self._pending[name]

    def removed(self, name: str) -> list[str]:
        document = self._index.read(name)
        return removed_files(document) if document and b'"removed":["' in document else []

    @cached_property
    def _base_url(self) -> str | None:
        """Where the files are, if not beside the index (CEP 15). It may start at the alias."""
        # A mirror that envbuild made holds the files itself, and says where they came from.
        stated = self._index.table.info("origin_base_url") or self._index.table.info("base_url")
        # Many indexes state their own address, which lacks the placeholder for credentials.
        own = ("", ".", f"{self._channel.url}/{self._subdir}", self._index.folder)
        if urls.anonymous(stated.rstrip("/")) not in map(urls.anonymous, own):
            with suppress(ValueError):
                return urljoin(f"{self._alias.base_url}{self._subdir}/", f"{stated.rstrip('/')}/")
        return None

    def _records_now(self, name: str) -> Records:
        if name not in self._loaded:
            self._loaded.setdefault(name, self._load(name))
        return self._loaded[name]

    def _load(self, name: str) -> Records:
        def ignore(file: str) -> None:
            where = f"{self._channel.name}/{self._subdir}"
            self._reporter.warning(f"{file} was passed over: its record in {where} is malformed")

        document = self._index.read(name)
        try:
            records = load_records(self._alias, self._subdir, document, ignore) if document else []
        except ValueError:
            self._index.forget()
            raise DownloadFailed(
                f"the index {urls.without_secrets(self._index.folder)}/repodata.json is "
                f"truncated, or is not JSON, in the records of {name}",
                hint="try again, or add a mirror to channels.yaml",
            ) from None
        for record in records if self._base_url else ():
            record.url = f"{self._base_url}{record.url.rpartition('/')[2]}"
        return records
