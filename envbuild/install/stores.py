"""The stores that one install draws on: which of them serves a package, and filling it.

Generations link to the cache where they can. Otherwise their root keeps a store for each admin and
set of modes, because Linux refuses a link to another user's file, and links share their modes.
"""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from envbuild.errors import InstallFailed
from envbuild.fetch.cache import Cache, root_store
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import PARALLEL_DOWNLOADS, fetch_and_then
from envbuild.install.conda_archive import unpack_package
from envbuild.install.hard_links import can_link, in_batches, in_parallel
from envbuild.install.permissions import Modes
from envbuild.install.plan import InstallPlan
from envbuild.install.store import (
    NOTE,
    Intake,
    Note,
    StoreEntry,
    Unpack,
    fill,
    make_entry,
    note_usage,
    read_entry,
)
from envbuild.lock.model import Package
from envbuild.model.target import InstallSettings
from envbuild.prefix import Prefix
from envbuild.util import host
from envbuild.util.files import FileVersion, file_version, hash_files, remove
from envbuild.util.processes import Workers

# Above these, unpacking archives and hashing files take longer than other processes take to start.
_BYTES_FOR_WORKERS, _BATCHES_FOR_WORKERS = 20 << 20, 100
_NO_WORKERS = Workers(0)


class Stores:
    """Supplies the unpacked packages of one install, and what was made of them.

    `hashes` has the sha256 of each file that was read on the way, so that no check reads it again.
    """

    def __init__(self, fetcher: Fetcher, plan: InstallPlan, prefix: Prefix) -> None:
        self._fetcher, self._plan, self._prefix = fetcher, plan, prefix
        self._cache = fetcher.cache
        # For this install alone, and only for what this user may not add to the cache.
        self._private = Cache(prefix.state / ".unpacked")
        # The modes of each store that is in use.
        self._modes = {self._cache: Modes(InstallSettings())}
        self._keys = [package.key for package in plan.downloads]
        self.hashes: dict[FileVersion, str] = {}
        most = min(host.cores(), PARALLEL_DOWNLOADS)
        self._workers = Workers(most if most > 1 else 0)
        self._note_usage()

    def unpack_all(self, packages: Sequence[Package]) -> dict[str, StoreEntry]:
        """Return each package's entry by its key. One that is lacking is unpacked as it arrives."""
        places = {package.key: self._place(package.key) for package in packages}
        entries = self._find_all(places)

        for package in packages:
            if package.key not in entries and (kept := self._without_archive(package)):
                entries[package.key] = self._add(
                    places[package.key], partial(Intake.copy, other=kept)
                )
        if lacking := [package for package in packages if package.key not in entries]:
            entries |= self._fetch(lacking, places)
        return entries

    def _fetch(
        self, packages: Sequence[Package], places: Mapping[str, Path]
    ) -> dict[str, StoreEntry]:
        """Download packages and unpack them, in other processes if there is enough to do."""
        size = sum(package.size or 1 << 20 for package in packages)
        workers = self._workers if size > _BYTES_FOR_WORKERS else _NO_WORKERS

        def unpack(package: Package, archive: Path) -> StoreEntry:
            return self._add(places[package.key], partial(_unpack, package, archive), workers)

        return fetch_and_then(self._fetcher, self._plan.lock, packages, unpack)

    def unpack_built(self, sha256: str, unpack: Unpack) -> StoreEntry:
        """Return the entry of a wheel that was built, whose key is its own hash."""
        self._keys.append(sha256)
        self._note_usage()
        place = self._place(sha256)
        return self._find(place) or self._add(place, unpack)

    def derived(self, entries: Sequence[StoreEntry], name: str) -> list[StoreEntry | None]:
        """Return what is kept under a name with each entry, where that is whole."""
        found = self._find_all(
            {str(at): e.directory.with_name(name) for at, e in enumerate(entries)}
        )
        return [found.get(str(at)) for at in range(len(entries))]

    def keep_derived(self, entry: StoreEntry, name: str, unpack: Unpack) -> None:
        """Keep something with an entry, unless that is another user's, who could not link to it."""
        if (entry.directory.with_name(NOTE)).stat().st_uid == os.geteuid():
            place = entry.directory.with_name(name)
            make_entry(place, partial(fill, modes=self._modes_at(place), unpack=unpack))

    def close(self) -> None:
        """End its processes, and remove what was unpacked for this install alone."""
        self._workers.close()
        remove(self._private.root)

    def _place(self, key: str) -> Path:
        """Choose where a package lies. With no store to link to, it is copied from the cache."""
        in_cache = self._cache.entry(key)
        if self._plan.options.root is None:
            return in_cache
        if self._cache_suits and _is_ours_to_link(self._cache, in_cache):
            return in_cache
        return self._root_store.entry(key) if self._root_store else in_cache

    @cached_property
    def _cache_suits(self) -> bool:
        """Whether the cache has the target's modes, and lies where the prefix can link to it."""
        modes = Modes(self._plan.lock.stack.target.install)
        return modes.are_default and can_link(self._prefix.state, self._cache.root)

    @cached_property
    def _root_store(self) -> Cache | None:
        """The root's store for this user and the generation's modes, which is made on first use."""
        root, install = self._plan.options.root, self._plan.lock.stack.target.install
        # With no group of the target's, files get that of the directory above them, or the user's.
        group = install.group or str(self._prefix.state.stat().st_gid)
        try:
            modes = Modes(replace(install, group=group))
        except InstallFailed:  # This user could give no file of a store that group.
            return None
        assert root and modes.gid is not None
        store = root_store(root, modes.gid, modes.executable)
        if not can_link(self._prefix.state, store.root if store.root.is_dir() else root):
            return None
        with suppress(FileExistsError):
            store.root.mkdir()
            modes.share(store.root)
            # Then all below it stays open to a group that may write here, for its `gc`.
            store.root.chmod(store.root.stat().st_mode | stat.S_ISGID)
        self._modes[store] = modes
        self._note_usage()
        return store

    def _modes_at(self, place: Path) -> Modes:
        # The root may lie in the cache, so its store is asked first.
        holders = (modes for store, modes in reversed(self._modes.items()) if store.holds(place))
        return next(holders, self._modes[self._cache])

    def _note_usage(self) -> None:
        for store in self._modes:
            note_usage(store, self._prefix.path, self._keys)

    def _find_all(self, places: Mapping[str, Path]) -> dict[str, StoreEntry]:
        """Return those of the entries at some paths that are whole, and can be used as they are."""
        options, entries = self._plan.options, {}

        def read(key: str) -> None:
            if (entry := read_entry(places[key])) and not entry.is_outdated:
                entries[key] = entry

        in_parallel(read, [] if options.rebuild else list(places))
        return self._with_their_hashes(entries) if options.by_content else entries

    def _find(self, place: Path) -> StoreEntry | None:
        return self._find_all({"": place}).get("")

    def _with_their_hashes(self, entries: dict[str, StoreEntry]) -> dict[str, StoreEntry]:
        """Return the entries whose files all have their hashes. An edit can keep size and time."""
        changed: set[str] = set()
        batches = []
        for key, entry in entries.items():
            batches += [(key, batch) for batch in in_batches(entry.hashes)]
        workers = self._workers if len(batches) > _BATCHES_FOR_WORKERS else _NO_WORKERS

        def compare(work: tuple[str, Sequence[tuple[str, str]]]) -> None:
            key, batch = work
            files = [f"{entries[key].directory}/{path}" for path, _ in batch]
            try:
                found = workers.call(partial(hash_files, files))
            except OSError:
                found = []
            self.hashes.update(found)
            if [sha256 for _, sha256 in found] != [sha256 for _, sha256 in batch]:
                changed.add(key)

        in_parallel(compare, batches)
        return {key: entry for key, entry in entries.items() if key not in changed}

    def _without_archive(self, package: Package) -> StoreEntry | None:
        """Return the cache's entry of any format, if the archive that it came from is gone."""
        if self._plan.options.rebuild or self._cache.archive(package).exists():
            return None
        entry = read_entry(self._cache.unpacked(package))
        if entry is None or entry.is_outdated:
            return entry
        return self._with_their_hashes({"": entry}).get("")

    def _add(self, place: Path, unpack: Unpack, workers: Workers = _NO_WORKERS) -> StoreEntry:
        """Make the entry at a place, or in the private store if this user may not write there."""
        modes = self._modes_at(place)
        if not self._cache.is_writable(place):
            place = self._private.entry(place.name)
        if (place / NOTE).exists() and not self._plan.options.rebuild:
            self._fetcher.reporter.detail(f"{place} is changed or outdated: unpacking it again")
        entry = make_entry(
            place,
            lambda fresh: workers.call(partial(fill, fresh, modes, unpack)),
            partial(self._find, place),
        )
        if self._plan.options.by_content:
            for name, sha256 in entry.hashes:
                self.hashes[file_version(os.lstat(f"{entry.directory}/{name}"))] = sha256
        return entry


def _unpack(package: Package, archive: Path, intake: Intake) -> Note:
    if package.manager == "conda":
        return unpack_package(package, archive, intake)
    from envbuild.install.wheel_archive import unpack_wheel  # zipfile is slow to import.

    return unpack_wheel(archive, intake)


def _is_ours_to_link(cache: Cache, place: Path) -> bool:
    """Whether an entry of the cache is this user's, or will be once it is made."""
    try:
        is_ours = (place / NOTE).stat().st_uid == os.geteuid()
    except FileNotFoundError:
        is_ours = True
    except OSError:
        return False
    return is_ours and cache.is_writable(place)
