"""Deciding, name by name, which of a stack's Python indexes serve it and which files they offer.

uv would ask every index for every name and take any answer. So where there is a choice, envbuild
reads the indexes itself, and uv sees one index with the pages that are made here.
"""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice

from packaging.specifiers import SpecifierSet

from envbuild.errors import Unsatisfiable
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.project_pages import Listed, Pages
from envbuild.fetch.python_indexes import PythonIndex, StackIndexes
from envbuild.fetch.same_project import Holding, is_same_project
from envbuild.fetch.trust import trusted_hosts
from envbuild.lock.model import Lock, Package
from envbuild.model.indexes import matching
from envbuild.model.requirements import canonical_name, split_hashes


class NameClash(Unsatisfiable):
    """Two indexes hold different projects under one name."""


class Router:
    """A name starts with the first index that has it, and `widen` lets the next one join.

    `locked` has the file names of an earlier lock, which stay although they have no date.
    `too_new` has the names of which `exclude_newer` hides a file. `strangers` has those for which
    PyPI was refused, each with the words that say so.
    """

    def __init__(self, fetcher: Fetcher, lock: Lock) -> None:
        self._fetcher, self._stack = fetcher, lock.stack
        self.indexes = StackIndexes(fetcher, lock)
        self._trusted_hosts = trusted_hosts(lock.stack.pip)
        self._pages = Pages(fetcher, self._trusted_hosts)
        self.locked: Collection[str] = ()
        self.too_new: set[str] = set()
        self.strangers: dict[str, NameClash] = {}
        self.merges_all = False
        self._serving: dict[str, list[Holding]] = {}
        self._widenings = Counter[str]()
        self._starved: set[str] = set()
        # For each name, the indexes outside the usual ones that serve a package which needs it.
        self._lenders: dict[str, list[PythonIndex]] = defaultdict(list)
        self._pins_in_use: dict[PythonIndex, None] = {}
        self._same: dict[tuple[str, PythonIndex, PythonIndex], bool] = {}
        self._busy: dict[str, threading.Lock] = {}

    @property
    def is_needed(self) -> bool:
        """With one index and no date, uv can read that index itself."""
        return bool(self._stack.indexes or self._stack.exclude_newer or self.indexes.usual[1:])

    @property
    def routed(self) -> set[str]:
        return set(self._serving)

    @property
    def has_choices(self) -> bool:
        return len(self._in_front) > 1

    def route(self, name: str) -> tuple[Holding, ...]:
        """The indexes that now serve the name, in order."""
        with self._busy.setdefault(name, threading.Lock()):
            count = 1 + self._widenings[name]
            if self.merges_all and not self.indexes.pinned(name):
                count = max(count, len(self._held(name)))
            self._serving[name] = list(islice(self._candidates(name), count))
            return tuple(self._serving[name])

    def offered(self, name: str, serving: Iterable[Holding]) -> list[Listed]:
        files: dict[str, Listed] = {}
        for holding in serving:
            for file in self._in_time(name, holding.files):
                files.setdefault(file.filename, file)
        return list(files.values())

    def widen(self, name: str) -> bool:
        """Note that no offered version fitted. Returns whether there is now more to offer."""
        before = self.route(name)
        self._starved.add(name)
        if self.route(name) != before:
            return True
        if next(islice(self._candidates(name), len(before), None), None) is None:
            return False
        self._widenings[name] = len(before)
        return True

    def note_needs(self, needs: Iterable[tuple[str, str]]) -> None:
        """Each pair is a package and a name that it needs, which its index may have to serve."""
        for user, name in needs:
            for index, _ in self._serving.get(user, ()):
                if index not in (*self.indexes.usual, *self._lenders[name]):
                    self._lenders[name].append(index)

    def is_undated(self, package: Package) -> bool:
        """Whether `exclude_newer` must judge this file, and its index gives no date for it."""
        if not self._cutoff(package.name) or package.filename in self.locked:
            return False
        offered = self.offered(package.name, self._serving.get(package.name, ()))
        return any(file.filename == package.filename and not file.date for file in offered)

    def find(self, package: Package) -> str | None:
        """A locked file's URL. Its hash is known, so it is safe on any index of the stack."""
        if pinned := self.indexes.pinned(package.name):
            return self._find_in([pinned], package)
        usual = sorted(self.indexes.usual, key=lambda index: index.is_pypi)
        others = map(self.indexes.resolve, self._stack.indexes.values())
        return self._find_in(usual, package) or self._find_in(others, package)

    def _find_in(self, indexes: Iterable[PythonIndex], package: Package) -> str | None:
        for file in (file for index in indexes for file in self._pages.files(index, package.name)):
            hashes = {file.hashes.get("sha256"), package.sha256} - {None}
            if file.filename == package.filename and len(hashes) < 2:
                return file.url
        return None

    @cached_property
    def _exact(self) -> dict[str, SpecifierSet]:
        """The names that the recipe holds to one version."""
        wanted = readable_requirements(split_hashes(line)[0] for line in self._stack.pip)
        return {
            canonical_name(each.name): each.specifier
            for each in wanted
            if re.fullmatch(r"===?[^*,]+", str(each.specifier))
        }

    @property
    def _in_front(self) -> list[PythonIndex]:
        return [index for index in self.indexes.usual if not (index.is_pypi or index.is_mirror)]

    def _candidates(self, name: str) -> Iterator[Holding]:
        """An index is asked only when the reader gets that far."""
        if pinned := self.indexes.pinned(name):
            self._pins_in_use[pinned] = None
            yield from self._holdings([pinned], name)
            return
        held = self._held(name)
        yield from held
        last = (index for index in self.indexes.usual if index not in self._in_front)
        for holding in self._holdings(sorted(last, key=lambda index: index.is_pypi), name):
            # A mirror has only the files that were locked, too few to compare.
            rivals = [] if holding.source.is_mirror else held or self._private_holdings(name)
            if not rivals or self._joins(name, holding, rivals):
                held = [*held, holding]
                yield holding
            else:
                self.strangers[name] = self._clash(name, rivals[0], holding)
        for holding in self._holdings(self._lenders[name], name):
            if held and not self._joins(name, holding, held):
                raise self._clash(name, holding, held[0])
            held = [*held, holding]
            yield holding

    def _held(self, name: str) -> list[Holding]:
        """What the indexes before PyPI have, which must be one project."""
        held = list(self._holdings(self._in_front, name))
        if held[1:] and (exact := self._exact.get(name)):
            having = [h for h in held if any(exact.contains(v, True) for v in h.versions)]
            if len(having) == 1 and having[0].source.is_flat:
                return having  # The recipe names a list of files, and the one that it means there.
        joined, others = held[:1], held[1:]
        while others:
            if (link := next((h for h in others if self._joins(name, h, joined)), None)) is None:
                raise self._clash(name, others[-1], joined[0])
            joined.append(link)
            others.remove(link)
        return held

    def _private_holdings(self, name: str) -> list[Holding]:
        """Anyone can publish a private package's dependency on PyPI.

        Who needs the name is known only after uv has run, so until then every pinned index counts.
        """
        indexes = self._lenders[name] if name in self._starved else list(self._pins_in_use)
        return list(self._holdings((i for i in indexes if i not in self.indexes.usual), name))

    def _holdings(self, indexes: Iterable[PythonIndex], name: str) -> Iterator[Holding]:
        for index in indexes:
            if files := self._pages.files(index, name):
                yield Holding(index, files)

    def _joins(self, name: str, holding: Holding, others: list[Holding]) -> bool:
        for other in others:
            if (key := (name, holding.source, other.source)) not in self._same:
                same = is_same_project(self._fetcher, holding, other, self._trusted_hosts)
                self._same[key] = same
            if self._same[key]:
                return True
        return False

    def _clash(self, name: str, *holdings: Holding) -> NameClash:
        lines = [
            f"  {holding.source} has {name} {max(holding.versions, default='')}".rstrip()
            for holding in holdings
        ]
        references = (self.indexes.reference_to(holding.source) for holding in holdings)
        settlements = (f'`indexes: {{{name}: "{reference}"}}`' for reference in references)
        return NameClash(
            "\n".join([f"two indexes hold different projects under the name {name}:", *lines]),
            hint=f"say in the recipe which one you mean: {' or '.join(settlements)}",
        )

    def _cutoff(self, name: str) -> datetime | None:
        moment = self._stack.exclude_newer
        is_exempt = matching(self._stack.exclude_newer_except, name)
        return datetime.fromisoformat(moment) if moment and not is_exempt else None

    def _in_time(self, name: str, files: list[Listed]) -> list[Listed]:
        """A page with no dates is offered whole, since a build may need only to run its files."""
        cutoff = self._cutoff(name)
        dates = [file.date for file in files] if cutoff else []
        if not (cutoff and any(dates)):
            return files
        kept = [
            file
            for file, date in zip(files, dates, strict=True)
            if (date <= cutoff if date else file.filename in self.locked)
        ]
        if len(kept) < len(files):
            self.too_new.add(name)
        return kept
