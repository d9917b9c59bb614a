"""A directory of conda channels and a Python index that locks are added to.

Its ledger lists every file, and the indexes are written from the ledger. Files arrive first, then
the ledger, then the indexes, so at any moment an index names only files that are whole.
Files leave in the opposite order, and the ledger lists them as outgoing until they are gone.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from envbuild.config.channels import MIRROR_STATE, RELEASE, Channels, index_entry, plain_name
from envbuild.errors import BadInput, DownloadFailed, Place
from envbuild.lock.model import Lock, Package
from envbuild.mirror.indexes import (
    PYPI_INDEX,
    channels_text,
    index_pages,
    listing_indexes,
    repodata,
)
from envbuild.model.indexes import matching, pinned_index
from envbuild.outputs import check_outside_environments, check_unused_directory, writing_to
from envbuild.report import Reporter
from envbuild.util.directory_lock import DirectoryLock, directory_lock
from envbuild.util.files import (
    hash_file,
    json_text,
    read_versioned_json,
    replacing,
    safe_name,
    stays_inside,
    sweep,
    write_file,
)
from envbuild.util.rattler_async import read_member
from envbuild.util.urls import Location

FORMAT = 1
CHANNELS_FILE = "channels.yaml"


def path_in_mirror(package: Package) -> str:
    """Return the path of a package's file, relative to the mirror."""
    if package.manager == "pip":
        return f"{PYPI_INDEX}/{package.name}/{package.filename}"
    return f"{_folder(package.channel)}/{package.subdir}/{package.filename}"


def _folder(channel: str) -> str:
    return "/".join(safe_name(part, "channel") for part in plain_name(channel).split("/"))


@contextmanager
def opened_mirror(directory: Path, reporter: Reporter) -> Iterator["Mirror"]:
    """Open or make a mirror, and hold its lock. Only writers take turns; readers do not wait."""
    state = directory / MIRROR_STATE
    check_outside_environments(directory)
    try:
        check_unused_directory(directory, "a mirror")
    except BadInput:
        if not state.is_dir():  # Asked second, since another process may be making it now.
            raise
    with ExitStack() as stack:
        with writing_to(directory):
            state.mkdir(parents=True, exist_ok=True)
            claim = stack.enter_context(
                directory_lock(
                    state / "claim", lambda owner: reporter.notice(f"waiting for {owner}")
                )
            )
        yield Mirror(directory, claim)


class Mirror:
    """A mirror that is open for changes. Clients see them once `publish` has run.

    Threads may call `holds`, `copy_in` and `enter`, each for another file.
    """

    def __init__(self, directory: Path, claim: DirectoryLock) -> None:
        self.directory = directory
        self._claim = claim
        self._ledger = directory / MIRROR_STATE / "ledger.json"
        self._channels: dict[str, Any] = {}
        self._subdirs: set[str] = set()
        self._pinned: set[str] = set()
        self._files: dict[str, Any] = {}
        self._outgoing: set[str] = set()
        if self._ledger.exists():
            self._read_ledger()
        elif (directory / CHANNELS_FILE).exists():
            raise self._damaged("it is missing")

    def add_channels(self, lock: Lock, known: Channels) -> None:
        """List the lock's channels and pinned Python indexes.

        Even a channel that gave the lock nothing needs indexes, or a new solve fails.
        """
        self._pinned |= set(map(index_entry, lock.stack.indexes.values()))
        used = {package.channel: package.channel for package in lock.conda.values()}
        for reference, locked_url in (used | lock.channels).items():
            folder = _folder(reference)
            self._subdirs |= {f"{folder}/{lock.stack.target.subdir}", f"{folder}/noarch"}
            name, _, release = folder.partition("/")
            if "://" not in reference and name in known.entries:
                url, platforms = known.entries[name].url, known.entries[name].platforms
            else:
                url, platforms = _without_release(locked_url, release), ()
            self._channels[name] = {
                "url": url.recorded if url else None,
                "platforms": list(platforms),
            }

    def forget_replaced(self, packages: Sequence[Package]) -> None:
        """Drop the files whose names `packages` need for other bytes."""
        for package in packages:
            entry = self._files.get(path := path_in_mirror(package))
            if entry and package.key not in (entry["key"], entry["sha256"]):
                del self._files[path]

    def keep_only(self, locks: Sequence[Lock], known: Channels) -> int:
        """Drop what none of `locks` needs, and return the number of files.

        `publish` removes them.
        """
        before = {*self._files, *self._indexes()}
        needed = {path_in_mirror(package) for lock in locks for package in lock.downloads}
        dropped = len(self._files.keys() - needed)
        self._files = {path: entry for path, entry in self._files.items() if path in needed}
        self._channels, self._pinned = {}, set()
        self._subdirs = {
            p.rpartition("/")[0] for p, each in self._files.items() if "record" in each
        }
        for lock in locks:
            self.add_channels(lock, known)
        for entry in self._files.values():
            if "record" not in entry:
                entry["indexes"] = []
        for lock in locks:
            self.list_on_indexes(lock)
        self._outgoing |= before - {*self._files, *self._indexes()}
        return dropped

    def refuse_clashes(self, packages: Sequence[Package]) -> None:
        """Refuse a package whose name the mirror, or another package, has for other bytes.

        The locks that were mirrored earlier depend on their files.
        """
        keys = {path: {entry["key"], entry["sha256"]} for path, entry in self._files.items()}
        for package in packages:
            path = path_in_mirror(package)
            if package.key not in keys.setdefault(path, {package.key}):
                raise BadInput(
                    f"two locks need different files under the one name {path}",
                    hint="its channel replaced the file, or two indexes differ: mirror each lock "
                    "into its own directory",
                )

    def holds(self, package: Package) -> bool:
        """Return whether the package's file is there and matches its hash."""
        path = path_in_mirror(package)
        expected = package.sha256 or self._files.get(path, {}).get("sha256")
        return (self.directory / path).is_file() and hash_file(self.directory / path) == expected

    def copy_in(self, package: Package, source: Path) -> None:
        """Copy a file in. It is no link, so that damage to the cache or the mirror stays there."""
        path = path_in_mirror(package)
        with writing_to(self.directory), replacing(self.directory / path) as scratch:
            shutil.copyfile(source, scratch)
            if package.sha256 and hash_file(scratch) != package.sha256:
                raise DownloadFailed(f"the copy of {package.filename} does not match its hash")
        # Other locks may need the file where it is listed, so that outlasts a repair.
        if package.manager == "conda" or package.sha256 != self._files.get(path, {}).get("sha256"):
            self._files.pop(path, None)

    def enter(self, package: Package) -> None:
        """Add a file that the mirror holds to the ledger, unless it is there."""
        path = path_in_mirror(package)
        file = self.directory / path
        if path not in self._files:
            entry: dict[str, Any] = {
                "key": package.key,
                "sha256": package.sha256 or hash_file(file),
            }
            if package.manager == "pip":
                entry["indexes"] = []
            else:
                entry["record"] = _index_json(file) | {
                    "sha256": entry["sha256"],
                    "md5": hash_file(file, "md5"),
                    "size": file.stat().st_size,
                }
            self._files[path] = entry

    def patch_record(self, package: Package, depends: list[str]) -> None:
        """Make the record of a conda package in the ledger say what its lock says."""
        path = path_in_mirror(package)
        self._subdirs.add(path.rpartition("/")[0])
        self._files[path]["record"] |= _as_locked(package, depends)
        if package.index_subdir:
            self._files[path]["origin"] = Location(package.url.rpartition("/")[0]).recorded

    def list_on_indexes(self, lock: Lock) -> None:
        """Put each pip package on the index, and within the date, that a new solve will ask for."""
        stack = lock.stack
        for package in (package for package in lock.downloads if package.manager == "pip"):
            entry = self._files[path_in_mirror(package)]
            pinned = pinned_index(stack.indexes, package.name)
            entry["indexes"] = sorted({*listing_indexes(entry), index_entry(pinned or "")})
            if stack.exclude_newer and not matching(stack.exclude_newer_except, package.name):
                dates = (stack.exclude_newer, entry.get("not_after"))
                entry["not_after"] = min(filter(None, dates))

    def publish(self) -> None:
        """Write the ledger and the indexes, and then remove the files that were dropped."""
        self._claim.confirm()
        texts = self._indexes()
        self._outgoing -= {*self._files, *texts}
        with writing_to(self.directory):
            self._write_ledger()
            for path, text in texts.items():
                file = self.directory / path
                # An unchanged index keeps its time, for rsync and for clients' caches.
                if not file.is_file() or file.read_bytes() != text.encode():
                    write_file(file, text)
            if self._outgoing:
                self._remove_outgoing()
                self._write_ledger()
        for folder in {(self.directory / path).parent for path in (*texts, *self._files)}:
            sweep(folder)
        sweep(self._ledger.parent)

    def _indexes(self) -> dict[str, str]:
        """Return the text of every index file, by its path."""
        indexes = repodata(self._subdirs, self._files)
        texts = {path: json_text(index) for path, index in indexes.items()}
        texts |= index_pages(self._files, self._pinned)
        return texts | {CHANNELS_FILE: channels_text(self._channels, self._pinned)}

    def _remove_outgoing(self) -> None:
        """Remove the dropped files, indexes first.

        A folder stays if it holds a file that the ledger never listed.
        """
        for path in sorted(self._outgoing, key=lambda path: not path.endswith((".json", ".html"))):
            (self.directory / path).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in list(Path(path).parents)[:-1]:
                    (self.directory / folder).rmdir()
        self._outgoing = set()

    def _write_ledger(self) -> None:
        ledger = {
            "format": FORMAT,
            "channels": self._channels,
            "subdirs": sorted(self._subdirs),
            "files": self._files,
        }
        outgoing = {"outgoing": sorted(self._outgoing)} if self._outgoing else {}
        pinned = {"pinned": sorted(self._pinned)} if self._pinned else {}
        write_file(self._ledger, json_text(ledger | outgoing | pinned))

    def _read_ledger(self) -> None:
        ledger = read_versioned_json(self._ledger, FORMAT)
        try:
            self._channels, self._files = dict(ledger["channels"]), dict(ledger["files"])
            self._subdirs, self._outgoing = set(ledger["subdirs"]), set(ledger.get("outgoing", ()))
            self._pinned = set(ledger.get("pinned", ()))
            paths = (*self._pinned, *self._subdirs, *self._files, *self._outgoing)
            is_sound = all(map(stays_inside, paths)) and all(
                {"key", "sha256"} <= set(entry) for entry in self._files.values()
            )
        except (KeyError, TypeError, ValueError, AttributeError):
            is_sound = False
        if not is_sound:
            raise self._damaged("it is damaged")

    def _damaged(self, message: str) -> BadInput:
        hint = "restore it, or mirror the locks into a new directory"
        return BadInput(message, place=Place(str(self._ledger)), hint=hint)


def _without_release(url: str, release: str) -> Location | None:
    """Return the URL for the entry of a channel that only the lock knows.

    A portable lock has none.
    """
    if url.startswith("${"):
        return None
    if release and url.endswith(release):
        return Location(url.removesuffix(release) + RELEASE)
    return Location(url)


def _index_json(archive: Path) -> dict[str, Any]:
    """Return the record that a package states, with the keys that py-rattler's own would drop."""
    try:
        if (text := read_member(archive, "info/index.json")) is None:
            raise ValueError("it has no info/index.json")
        return dict(json.loads(text))
    except (ValueError, TypeError) as why:
        raise BadInput(f"{archive.name} is not a conda package: {why}") from None


def _as_locked(package: Package, depends: list[str]) -> dict[str, Any]:
    """Return what the lock says of a package. Its channel may have patched the record."""
    lists = {"depends": depends, "constrains": list(package.constrains)}
    facts = {
        "subdir": package.subdir,
        "license": package.license,
        "timestamp": package.timestamp,
        "track_features": " ".join(package.track_features),
        "flags": list(package.flags),
        "python_site_packages_path": package.python_site_packages_path,
    }
    stated = {key: value for key, value in (lists | facts).items() if value}
    if package.size is None:  # In another tool's lock, an empty list only means "not stated".
        return stated
    return stated | lists | {"build_number": package.build_number}
