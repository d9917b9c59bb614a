"""The stores that one install draws on: which of them serves a package, and filling it.

Generations link to the cache where they can. Otherwise their root keeps a store for each admin and
set of modes, because Linux refuses a link to another user's file, and links share their modes.
"""

import os
import stat
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from envbuild.fetch.cache import Cache, root_store
from envbuild.fetch.fetcher import Fetcher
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
    make_entry,
    note_usage,
    read_entry,
)
from envbuild.lock.model import Package
from envbuild.model.target import InstallSettings
from envbuild.prefix import Prefix
from envbuild.util.files import FileVersion, file_version, hash_file, remove


class Stores:
    """Supplies the unpacked packages of one install.

    `hashes` has the sha256 of each file that was read on the way, so that no check reads it again.
    """

    def __init__(self, fetcher: Fetcher, plan: InstallPlan, prefix: Prefix) -> None:
        self._fetcher, self._plan, self._prefix = fetcher, plan, prefix
        self._cache = fetcher.cache
        # For this install alone: what no other could use, or this user may not add to the cache.
        self._private = Cache(prefix.state / ".unpacked")
        self._usual_modes = Modes(InstallSettings())
        self._root_store: Cache | None = None
        self.hashes: dict[FileVersion, str] = {}
        self._note_usage(self._cache)

    def unpack_all(self, packages: Sequence[Package], *, to_link: bool) -> dict[str, StoreEntry]:
        """Return each package's entry by its key. One that is lacking is unpacked as it arrives."""
        homes = {package.key: self._home(package, to_link) for package in packages}
        entries = self._find_all({p.key: homes[p.key].unpacked(p) for p in packages})

        def add(package: Package, unpack: Unpack) -> StoreEntry:
            return self._add(homes[package.key], lambda store: store.unpacked(package), unpack)

        def from_archive(package: Package, archive: Path) -> StoreEntry:
            return add(package, partial(_unpack, package, archive))

        for package in packages:
            if package.key not in entries and (kept := self._without_archive(package)):
                entries[package.key] = add(package, partial(Intake.copy, other=kept))
        if lacking := [package for package in packages if package.key not in entries]:
            from envbuild.fetch.packages import fetch_and_then

            entries |= fetch_and_then(self._fetcher, self._plan.lock, lacking, from_archive)
        return entries

    def unpack_built(self, source: Package, sha256: str, unpack: Unpack) -> StoreEntry:
        """Return the entry of a wheel that was built. It lies in its source's, and goes with it."""

        def place(store: Cache) -> Path:
            return store.unpacked(source) / f"built-{sha256[:32]}"

        home = self._home(source, to_link=not self._plan.options.copy, place=place)
        return self._find(place(home)) or self._add(home, place, unpack)

    def tidy(self) -> None:
        """Remove what was unpacked for this install alone."""
        remove(self._private.root)

    def modes_of(self, entry: StoreEntry) -> Modes:
        """Return the modes of the store that an entry lies in."""
        is_the_roots = self._root_store and self._root_store.holds(entry.directory)
        return self._modes if is_the_roots else self._usual_modes

    def _home(
        self, package: Package, to_link: bool, place: Callable[[Cache], Path] | None = None
    ) -> Cache:
        """Choose the store for a package. With none that can be linked to, it is copied."""
        if not (to_link and self._plan.options.root):
            return self._cache
        in_cache = place(self._cache) if place else self._cache.unpacked(package)
        if self._cache_suits and _is_ours_to_link(self._cache, in_cache):
            return self._cache
        return self._store_of_root or self._cache

    @cached_property
    def _modes(self) -> Modes:
        return Modes(self._plan.lock.stack.target.install)

    @cached_property
    def _cache_suits(self) -> bool:
        """Whether the cache has the target's modes, and lies where the prefix can link to it."""
        return self._modes.are_default and can_link(self._prefix.state, self._cache.root)

    @cached_property
    def _store_of_root(self) -> Cache | None:
        """The root's store for this user and these modes, which is made on first use."""
        modes, root = self._modes, self._plan.options.root
        assert root
        store = root_store(root, modes.gid, modes.executable)
        if not can_link(self._prefix.state, store.root if store.root.is_dir() else root):
            return None
        with suppress(FileExistsError):
            store.root.mkdir()
            modes.share(store.root)
            # Then all below it stays open to a group that may write here, for its `gc`.
            store.root.chmod(store.root.stat().st_mode | stat.S_ISGID)
        self._note_usage(store)
        self._root_store = store
        return store

    def _note_usage(self, store: Cache) -> None:
        note_usage(store, self._prefix.path, (each.key for each in self._plan.downloads))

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

        def compare(work: tuple[str, Sequence[tuple[str, str]]]) -> None:
            key, files = work
            try:
                for path, sha256 in files:
                    version = file_version(os.lstat(file := f"{entries[key].directory}/{path}"))
                    if self.hashes.get(version) == sha256 or hash_file(file) == sha256:
                        self.hashes[version] = sha256
                    else:
                        changed.add(key)
            except OSError:
                changed.add(key)

        batches = ((key, in_batches(entry.hashes)) for key, entry in entries.items())
        in_parallel(compare, [(key, batch) for key, some in batches for batch in some])
        return {key: entry for key, entry in entries.items() if key not in changed}

    def _without_archive(self, package: Package) -> StoreEntry | None:
        """Return the cache's entry of any format, if the archive that it came from is gone."""
        if self._plan.options.rebuild or self._cache.archive(package).exists():
            return None
        entry = read_entry(self._cache.unpacked(package))
        return (
            entry
            if entry is None or entry.is_outdated
            else self._with_their_hashes({"": entry}).get("")
        )

    def _add(self, home: Cache, place: Callable[[Cache], Path], unpack: Unpack) -> StoreEntry:
        """Make an entry at its `place` in a store, or in the private one if that is closed."""
        path = place(home if home.is_writable(place(home)) else self._private)
        if (path / NOTE).exists() and not self._plan.options.rebuild:
            self._fetcher.reporter.detail(f"{path} was changed, or is outdated: unpacking it again")
        modes = self._modes if home is self._root_store else self._usual_modes
        entry = make_entry(path, modes, unpack, partial(self._find, path))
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
