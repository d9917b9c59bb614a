"""The files in an environment, and the packages that claim them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from envbuild.activation.scripts import PTH_FILE
from envbuild.errors import BadInput, Place
from envbuild.prefix import STATE_DIRECTORY
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.util.files import FileVersion, file_version, hash_file, stays_inside, walk
from envbuild.util.overlaps import read_record
from envbuild.verify.subject import Subject

BASE = "the base"
POST_LINK = "a post-link script"
_OURS = (f"{STATE_DIRECTORY}/", "activate.", "deactivate.")
# What conda, micromamba and pixi keep in a prefix for themselves.
_BOOKKEEPING = (*_OURS, "conda-meta/", ".messages.txt", "CACHEDIR.TAG", "__clobbers__/")
# The files to hash are dealt into this many batches, so that the threads end together.
_BATCHES = 256


class FileClaim(NamedTuple):
    """What one package says of a file that it installed.

    `sha256` is None where none is on record. A link's `leads_to` is empty where unknown.
    """

    owner: str
    sha256: str | None
    is_link: bool = False
    leads_to: tuple[str, ...] = ()
    # The file is as its package has it, and so the same in every prefix.
    is_verbatim: bool = False


class Inventory:
    """The `files` and `links` that an environment has, and the `claims` that its records make.

    Paths are relative to the prefix. Directories, bytecode and bookkeeping are left out.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.files: dict[str, os.stat_result] = {}
        self.links: set[str] = set()
        for path, entry in walk(subject.path):
            if not _counts(path) or entry.is_dir(follow_symlinks=False):
                continue
            if entry.is_symlink():
                self.links.add(path)
            elif entry.is_file():
                self.files[path] = entry.stat()
        # Where packages overlap, a file has several claims and may match any of them.
        self.claims: dict[str, list[FileClaim]] = defaultdict(list)
        for record in subject.packages.values():
            for path, claim in self._conda_claims(record):
                self._add(path, claim)
        self._add_recorded_changes()
        if subject.lock is None:
            self._add_pip_installs()

    def owner(self, path: str) -> str:
        """Return the package that installed a file, or "" if none did."""
        return self.claims[path][0].owner if path in self.claims else ""

    def platform_tags(self, path: str) -> set[str]:
        """Return the platform tags of a file's wheel. A noarch conda package has the tag `any`."""
        owner = self.owner(path)
        if owner in self._subject.packages and path not in self._subject.record.pip_files:
            return {"any"} if self._subject.packages[owner].get("noarch") else set()
        return self._wheel_tags.get(owner, set())

    @cached_property
    def _wheel_tags(self) -> dict[str, set[str]]:
        tags = {}
        for path in self.claims:
            if path.endswith(".dist-info/WHEEL"):
                with suppress(OSError):
                    text = (self._subject.path / path).read_text(errors="replace")
                    tags[self.owner(path)] = set(re.findall(r"^Tag: \S+-(\S+)", text, re.M))
        return tags

    def distributions(self) -> Iterator[tuple[str, str, dict[str, str]]]:
        """Yield each Python distribution: its RECORD's path, its name, and its files' hashes."""
        for folder in self._subject.site_packages:
            base = str(folder.relative_to(self._subject.path))
            for record in sorted(folder.glob("*.dist-info/RECORD")):
                name = record.parent.name.partition("-")[0]
                path = f"{base}/{record.parent.name}/RECORD"
                try:
                    files = read_record(str(record), base)
                except OSError as error:
                    message = f"cannot read it: {error.strerror}"
                    raise BadInput(message, place=Place(str(record))) from None
                yield path, name, files

    def _add(self, path: str, claim: FileClaim) -> None:
        if not _counts(path) or not stays_inside(path):
            return
        if path not in self.files and path not in self.links:
            path = self._through_linked_directories(path)
        self.claims[path].append(claim)

    def _through_linked_directories(self, path: str) -> str:
        """Return a claimed path as the walk found it, if a directory above it is a link."""
        root = os.path.realpath(self._subject.path)
        folder, name = os.path.split(f"{root}/{path}")
        real = os.path.relpath(os.path.join(os.path.realpath(folder), name), root)
        return real if real in self.files or real in self.links else path

    def _conda_claims(self, record: dict[str, Any]) -> Iterator[tuple[str, FileClaim]]:
        owner = record["name"]
        entries = (record.get("paths_data") or {}).get("paths")
        entries = entries or [{"_path": path} for path in record.get("files", ())]
        by_content = defaultdict(list)
        for entry in entries:
            if entry.get("path_type") == "hardlink" and entry.get("size_in_bytes"):
                by_content[entry.get("sha256")].append(entry.get("original_path") or entry["_path"])
        for entry in entries:
            path, kind = entry["_path"], entry.get("path_type")
            if record.get("noarch"):
                path = self._noarch_destination(path)
            if kind == "softlink":
                # A link's hash is that of the file it led to when the package was built.
                leads_to = tuple(by_content.get(entry.get("sha256"), ()))
                yield path, FileClaim(owner, entry.get("sha256"), True, leads_to)
            elif kind != "directory":
                unchanged = None if entry.get("prefix_placeholder") else entry.get("sha256")
                sha256 = entry.get("sha256_in_prefix") or unchanged
                yield path, FileClaim(owner, sha256, is_verbatim=bool(unchanged))

    def _noarch_destination(self, path: str) -> str:
        """Return where a noarch file lies. conda records it under its name in the archive."""
        top, _, rest = path.partition("/")
        if path in self.files or top not in ("site-packages", "python-scripts"):
            return path
        if top == "python-scripts":
            return f"bin/{rest}"
        folders = self._subject.site_packages
        return f"{folders[0].relative_to(self._subject.path)}/{rest}" if folders else path

    def _add_recorded_changes(self) -> None:
        """Add the claims of envbuild's own record: scripts' changes, a layer's links and wheels."""
        record = self._subject.record
        for path, sha256 in record.post_link_changes.items():
            is_ours = path.endswith(("/EXTERNALLY-MANAGED", f"/{PTH_FILE}")) or path == "pip.conf"
            owner = "envbuild" if is_ours else self.owner(path) or POST_LINK
            self.claims.pop(path, None)
            if sha256 is not None:
                self._add(path, FileClaim(owner, sha256, path in self.links))
        for path in record.base_files:
            self._add(path, FileClaim(BASE, None))
        for path, (wheel, sha256) in record.pip_files.items():
            self._add(path, FileClaim(wheel, sha256, is_verbatim=True))

    def _add_pip_installs(self) -> None:
        """Add the claims of RECORD files, which are all that another tool's prefix has for pip."""
        for record_path, name, files in self.distributions():
            if record_path not in self.claims:
                for path in files.keys() - self.claims.keys():
                    self._add(path, FileClaim(name, files[path] or None))


def hash_claimed_files(
    subject: Subject, inventory: Inventory, reporter: Reporter, known: Mapping[FileVersion, str]
) -> dict[str, str | OSError]:
    """Return the sha256 of each file that a package claims, or the error in reading it.

    A file whose hash is `known` is not read.
    """
    hashes: dict[str, str | OSError] = {}
    sizes = {}
    for path in inventory.files.keys() & inventory.claims.keys():
        if sha256 := known.get(file_version(inventory.files[path])):
            hashes[path] = sha256
        else:
            sizes[path] = inventory.files[path].st_size
    largest_first = sorted(sizes, key=lambda path: -sizes[path])
    # More threads than cores, since a shared filesystem keeps each one waiting.
    threads = min(2 * host.cores(), 16)
    batches = [largest_first[first::_BATCHES] for first in range(_BATCHES)]

    def hash_batch(paths: list[str]) -> int:
        for path in paths:
            try:
                hashes[path] = hash_file(f"{subject.path}/{path}")
            except OSError as error:
                hashes[path] = error
        return sum(sizes[path] for path in paths)

    with (
        reporter.progress("Checking files", sum(sizes.values()), in_bytes=True) as advance,
        ThreadPoolExecutor(threads) as pool,
    ):
        for size in pool.map(hash_batch, batches):
            advance(size)
    return hashes


def _counts(path: str) -> bool:
    # Besides Python, JIT compilers such as numba keep their caches in `__pycache__`.
    return not (path.endswith(".pyc") or "/__pycache__/" in path) and not path.startswith(
        _BOOKKEEPING
    )
