"""Deciding, name by name, which of a stack's Python indexes serve it and which files they offer.

uv would ask every index for every name and take any answer. So where there is a choice, envbuild
reads the indexes itself, and uv sees one index with the pages that are made here.
"""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from envbuild.errors import Unsatisfiable
from envbuild.fetch.accelerator_indexes import require_directory
from envbuild.fetch.download import download
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.notices import announce_downloads
from envbuild.fetch.project_pages import ListedFile, ProjectPages
from envbuild.fetch.python_indexes import PythonIndex, StackIndexes
from envbuild.fetch.trust import trusted_hosts
from envbuild.knowledge.gpu_wheels import RELEASED_WITH_TORCH, TORCH
from envbuild.lock.model import Lock, Package
from envbuild.model.indexes import matching
from envbuild.model.requirements import canonical_name
from envbuild.util import urls
from envbuild.util.files import discard, hash_file
from envbuild.util.urls import Location

# How many files of one name are fetched to learn hashes that an index does not state.
_MOST_FETCHED = 3


class NameClash(Unsatisfiable):
    """Two indexes hold different projects under one name."""


class IndexProject(NamedTuple):
    """The files that one index has under a name."""

    source: PythonIndex
    name: str
    files: list[ListedFile]

    @property
    def versions(self) -> set[Version]:
        found = set()
        for text in {file.release[1] for file in self.files}:
            with suppress(InvalidVersion):
                found.add(Version(text))
        return found


class Router:
    """Decides which indexes serve each name.

    A name starts with the first index that has it, and `widen` lets the next one join.

    The caller sets `locked` to the file names of an earlier lock, which stay although they have no
    date. `too_new` collects the names of which `exclude_newer` hides a file, and `refused_on_pypi`
    those that are another project on PyPI.

    `hidden_versions` says which versions among a name's files are not to be offered. Setting
    `hides_versions` makes that hold where the router would not be needed otherwise.
    """

    def __init__(self, fetcher: Fetcher, lock: Lock) -> None:
        self._fetcher, self._stack = fetcher, lock.stack
        self.indexes = StackIndexes(fetcher, lock)
        self._trusted_hosts = trusted_hosts(lock.stack.pip)
        self._pages = ProjectPages(fetcher, self._trusted_hosts)
        self.locked: Collection[str] = ()
        self.too_new: set[str] = set()
        self.refused_on_pypi: dict[str, NameClash] = {}
        self.merges_all = False
        self.fills_hashes = False
        self.hides_versions = False
        self.hidden_versions: Callable[[str, list[ListedFile]], set[str]] = lambda *_: set()
        self._serving: dict[str, list[IndexProject]] = {}
        self._extra_indexes = Counter[str]()
        self._unmet: set[str] = set()
        # For each name, the indexes outside the usual ones that serve a package which needs it.
        self._dependents_indexes: dict[str, list[PythonIndex]] = defaultdict(list)
        self._pins_in_use: dict[PythonIndex, None] = {}
        self._same: dict[tuple[str, PythonIndex, PythonIndex], bool] = {}
        self._present: set[PythonIndex] = set()
        self._busy: dict[str, threading.Lock] = {}

    @property
    def is_needed(self) -> bool:
        """Whether there is anything to decide. With one index and no date, uv reads it itself."""
        stack = self._stack
        is_asked = self.fills_hashes or self.hides_versions or self.indexes.has_templates
        return is_asked or bool(stack.indexes or stack.exclude_newer or self.indexes.usual[1:])

    @contextmanager
    def standing_in_for_hashes(self) -> Iterator[None]:
        """Within the block, the router is needed, and offers a made-up MD5 for a file with no hash.

        A lock records no MD5 of a pip package, and uv must download nothing in the block.
        """
        self.fills_hashes = True
        try:
            yield
        finally:
            self.fills_hashes = False

    @property
    def routed(self) -> set[str]:
        return set(self._serving)

    @property
    def has_choices(self) -> bool:
        return len(self._preferred) > 1

    def route(self, name: str) -> tuple[IndexProject, ...]:
        """Return the indexes that now serve the name, in order."""
        with self._busy.setdefault(name, threading.Lock()):
            count = 1 + self._extra_indexes[name]
            if self.merges_all and not self.indexes.pinned(name):
                count = max(count, len(self._preferred_projects(name)))
            self._serving[name] = list(islice(self.candidates(name), count))
            return tuple(self._serving[name])

    def files_of(self, projects: Iterable[IndexProject]) -> list[ListedFile]:
        """Return the projects' files that `exclude_newer` allows. The first of each name counts."""
        files: dict[str, ListedFile] = {}
        for project in projects:
            for file in self._in_time(project.name, project.files):
                files.setdefault(file.filename, file)
        return list(files.values())

    def offered(self, name: str, serving: Iterable[IndexProject]) -> list[ListedFile]:
        """Return the files of a name that uv may choose from."""
        files = self.files_of(serving)
        if hidden := self.hidden_versions(name, files):
            files = [file for file in files if _normal(file.release[1]) not in hidden]
        if not self.fills_hashes:
            return files
        stand_in = {"md5": "0" * 32}
        return [
            x if x.hashes or Location(x.url).is_local else x._replace(hashes=stand_in)
            for x in files
        ]

    def widen(self, name: str) -> bool:
        """Note that no offered version fitted, and return whether there is now more to offer."""
        before = self.route(name)
        self._unmet.add(name)
        if self.route(name) != before:
            return True
        if next(islice(self.candidates(name), len(before), None), None) is None:
            return False
        self._extra_indexes[name] = len(before)
        return True

    def note_needs(self, needs: Iterable[tuple[str, str]]) -> None:
        """Note pairs of a package and a name that it needs, which its index may have to serve."""
        for user, name in needs:
            for index, *_ in self._serving.get(user, ()):
                if index not in (*self.indexes.usual, *self._dependents_indexes[name]):
                    self._dependents_indexes[name].append(index)

    def is_undated(self, package: Package) -> bool:
        """Return whether `exclude_newer` must judge this file, and its index gives no date."""
        if not self._cutoff(package.name) or package.filename in self.locked:
            return False
        offered = self.offered(package.name, self._serving.get(package.name, ()))
        return any(file.filename == package.filename and not file.date for file in offered)

    def find(self, package: Package) -> str | None:
        """Return a locked file's URL. Its hash is known, so any index of the stack may serve it."""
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
    def _exact_versions(self) -> dict[str, SpecifierSet]:
        """The names that the recipe holds to one version."""
        wanted = readable_requirements(line.bare for line in self._stack.pip.requirements)
        return {
            canonical_name(each.name): each.specifier
            for each in wanted
            if re.fullmatch(r"===?[^*,]+", str(each.specifier))
        }

    @property
    def _preferred(self) -> list[PythonIndex]:
        """The usual indexes that come before PyPI and mirrors."""
        return [index for index in self.indexes.usual if not (index.is_pypi or index.is_mirror)]

    def candidates(self, name: str) -> Iterator[IndexProject]:
        """Yield each index's project under this name, best first.

        An index is asked only when the caller gets that far.
        """
        if pinned := self.indexes.pinned(name):
            self._pins_in_use[pinned] = None
            yield from self._projects_on([pinned], name)
            return
        # Another index's build of one of PyTorch's libraries is for another accelerator.
        of_torch = self.indexes.pinned(TORCH.core) if name in RELEASED_WITH_TORCH else None
        if of_torch and (found := list(self._projects_on([of_torch], name))):
            yield from found
            return
        found = self._preferred_projects(name)
        yield from found
        last = (index for index in self.indexes.usual if index not in self._preferred)
        for project in self._projects_on(sorted(last, key=lambda index: index.is_pypi), name):
            # A mirror has only the files that were locked, too few to compare.
            rivals = [] if project.source.is_mirror else found or self._private_projects(name)
            if not rivals or self._matches_any(name, project, rivals):
                found = [*found, project]
                yield project
            else:
                self.refused_on_pypi[name] = self._clash(name, rivals[0], project)
        for project in self._projects_on(self._dependents_indexes[name], name):
            if found and not self._matches_any(name, project, found):
                raise self._clash(name, project, found[0])
            found = [*found, project]
            yield project

    def _preferred_projects(self, name: str) -> list[IndexProject]:
        """Return what the preferred indexes have. Raises `NameClash` unless it is one project."""
        found = list(self._projects_on(self._preferred, name))
        if found[1:] and (exact := self._exact_versions.get(name)):
            having = [h for h in found if any(exact.contains(v, True) for v in h.versions)]
            if len(having) == 1 and having[0].source.is_flat:
                return having  # The recipe names a list of files, and the one that it means there.
        joined, others = found[:1], found[1:]
        while others:
            if (
                link := next((h for h in others if self._matches_any(name, h, joined)), None)
            ) is None:
                raise self._clash(name, others[-1], joined[0])
            joined.append(link)
            others.remove(link)
        return found

    def _private_projects(self, name: str) -> list[IndexProject]:
        """Return what the pinned indexes have under a name that is not pinned itself.

        Anyone can publish a private package's dependency on PyPI. Who needs the name is known only
        after uv has run, so until then every pinned index counts.
        """
        indexes = self._dependents_indexes[name] if name in self._unmet else list(self._pins_in_use)
        return list(self._projects_on((i for i in indexes if i not in self.indexes.usual), name))

    def _projects_on(self, indexes: Iterable[PythonIndex], name: str) -> Iterator[IndexProject]:
        for index in indexes:
            if index not in self._present:
                self._require_directory(index, name)
                self._present.add(index)
            if files := self._pages.files(index, name):
                yield IndexProject(index, name, files)

    def _require_directory(self, index: PythonIndex, name: str) -> None:
        """Refuse an index with `{accelerator}` in its URL that has no directory for this one."""
        if (template := self.indexes.template_of(index)) and not self._fetcher.offline:
            require_directory(self._pages, index, template, self._stack, name)

    def _matches_any(self, name: str, project: IndexProject, others: list[IndexProject]) -> bool:
        """Return whether `project` is the same project as one of the `others`."""
        for other in others:
            if (key := (name, project.source, other.source)) not in self._same:
                same = _is_same_project(self._fetcher, project, other, self._trusted_hosts)
                self._same[key] = same
            if self._same[key]:
                return True
        return False

    def _clash(self, name: str, *projects: IndexProject) -> NameClash:
        lines = [
            f"  {project.source} has {name} {max(project.versions, default='')}".rstrip()
            for project in projects
        ]
        references = (self.indexes.reference_to(project.source) for project in projects)
        settlements = (f'`indexes: {{{name}: "{reference}"}}`' for reference in references)
        return NameClash(
            "\n".join([f"two indexes hold different projects under the name {name}:", *lines]),
            hint=f"say in the recipe which one you mean: {' or '.join(settlements)}",
        )

    def _cutoff(self, name: str) -> datetime | None:
        moment = self._stack.exclude_newer
        is_exempt = matching(self._stack.exclude_newer_except, name)
        return datetime.fromisoformat(moment) if moment and not is_exempt else None

    def _in_time(self, name: str, files: list[ListedFile]) -> list[ListedFile]:
        """Return the files that `exclude_newer` allows.

        A page with no dates is offered whole, since a build may need only to run its files.
        """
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


def _normal(version: str) -> str:
    """Return a version as uv spells it."""
    try:
        return str(Version(version))
    except InvalidVersion:
        return version


def _is_same_project(
    fetcher: Fetcher, one: IndexProject, other: IndexProject, trusted_hosts: Sequence[str]
) -> bool:
    """Return whether two indexes hold one project, and not two that only share a name."""
    hashes = {pair for file in one.files for pair in file.hashes.items()}
    if any(pair in hashes for file in other.files for pair in file.hashes.items()):
        return True
    if _builds_releases(one, other) or _builds_releases(other, one):
        return True
    theirs = {file.filename: file for file in other.files}
    twins = [(file, theirs[file.filename]) for file in one.files if file.filename in theirs]
    untold = [(a, b) for a, b in twins if a.hashes.keys().isdisjoint(b.hashes)]
    untold.sort(key=lambda pair: pair[0].size or pair[1].size or 0)
    return any(
        _sha256(fetcher, a, one.source, trusted_hosts)
        == _sha256(fetcher, b, other.source, trusted_hosts)
        for a, b in untold[:_MOST_FETCHED]
    )


def _builds_releases(builder: IndexProject, upstream: IndexProject) -> bool:
    """Return whether `builder` has its own build of one of `upstream`'s releases.

    `2.8.0+cu126` is a build of 2.8.0. So is a plain 2.8.0 in the site's directory of wheels.
    """
    releases = {Version(version.base_version) for version in upstream.versions}
    is_own = builder.source.is_flat and builder.source.location.is_local
    return any(Version(v.base_version) in releases for v in builder.versions if v.local or is_own)


def _sha256(
    fetcher: Fetcher, file: ListedFile, index: PythonIndex, trusted_hosts: Sequence[str]
) -> str:
    """Return a file's hash, fetching the file if its index does not state one."""
    if "sha256" in file.hashes:
        return file.hashes["sha256"]
    if Location(file.url).is_local:
        return hash_file(Location(file.url).path)
    url = urls.with_placeholders(file.url, [index.location.text])
    place = Location(url).with_login([index.location.text])
    package = Package("", "", "pip", url, {})
    purpose = f"to tell whether {index} has the same project as another index"
    announce_downloads(
        fetcher, [(package._replace(size=file.size), [place])], purpose, trusted_hosts
    )
    copy = download(fetcher, package, [place], trusted_hosts=trusted_hosts)
    try:
        return hash_file(copy)
    finally:
        discard(copy.parent)  # Kept under its URL, it could later stand for other bytes.
