"""What the static checks have read from packages' files, kept with each package in its store.

A fact lies under its file's sha256, and the file is hashed on each run, so no edit can hide behind
one.
"""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.fetch.cache import Cache
from envbuild.util.files import FileVersion, file_version, write_file
from envbuild.verify.inventory import Inventory
from envbuild.verify.subject import Subject
from envbuild.version import VERSION

# Raise the first number when a reader would now say something else. Each Python parses its own way.
_FILE = "facts-2-{}-py{}.{}".format(VERSION, *sys.version_info)


class Known(NamedTuple):
    """What spares the checks some reading: the stores, and the hashes of files just read."""

    stores: Sequence[Cache] = ()
    hashes: Mapping[FileVersion, str] = {}


NOTHING_KNOWN = Known()


class Facts:
    """The facts about one environment's files. `hashes` are those files' own, by path."""

    def __init__(
        self,
        subject: Subject,
        inventory: Inventory,
        hashes: Mapping[str, str | OSError],
        stores: Sequence[Cache],
    ) -> None:
        self._subject, self._inventory = subject, inventory
        self._hashes, self._stores = hashes, stores
        self._files: dict[tuple[str, bool], Path | None] = {}
        self._kept: dict[Path, dict[str, Any]] = {}
        self._grown: set[Path] = set()

    def recall(self, question: str, path: str, read: Callable[[], Any]) -> Any:
        """Return a fact about a file, from the store or else from `read`. JSON must hold it."""
        sha256 = self._hashes.get(path)
        claims = (claim for claim in self._inventory.claims.get(path, ()) if claim.is_verbatim)
        owner = next((claim.owner for claim in claims if claim.sha256 == sha256), None)
        if owner is None or not (file := self._file_of(owner, path)):
            return read()
        facts, key = self._kept[file], f"{sha256} {question}"
        if key not in facts:
            fact = read()
            # A checked import may have rewritten the file since it was hashed.
            if self._version_of(path) != file_version(self._inventory.files[path]):
                return fact
            facts[key] = fact
            self._grown.add(file)
        return facts[key]

    def save(self) -> None:
        """Keep the new facts. This only saves time, so a store that is closed is passed over."""
        for file in self._grown:
            text = json.dumps(self._kept[file]).encode()
            with suppress(OSError):
                file.unlink(missing_ok=True)  # Replacing it would wait for the disk.
                write_file(file, hashlib.sha256(text).digest() + text)

    def _version_of(self, path: str) -> FileVersion | None:
        with suppress(OSError):
            return file_version(os.lstat(f"{self._subject.path}/{path}"))
        return None

    def _file_of(self, owner: str, path: str) -> Path | None:
        """Return the file with a package's facts, and read it. None if no store has the package."""
        lock, is_pip = self._subject.lock, path in self._subject.record.pip_files
        if (owner, is_pip) not in self._files:
            package = (lock.pip if is_pip else lock.conda).get(owner) if lock else None
            # The lock does not say which wheel a source gave, so its facts lie with its builds.
            place = Cache.builds if package and package.needs_build else Cache.unpacked
            entries = (place(store, package) for store in self._stores) if package else ()
            file = next((entry / _FILE for entry in entries if os.path.isdir(entry)), None)
            self._files[owner, is_pip] = file
            if file:
                self._kept[file] = _read(file)
        return self._files[owner, is_pip]


def _read(file: Path) -> dict[str, Any]:
    """Return the facts in a file, or none if it is absent or does not match its leading hash."""
    with suppress(OSError):
        content = file.read_bytes()
        if hashlib.sha256(text := content[32:]).digest() == content[:32]:
            return dict(json.loads(text))
    return {}
