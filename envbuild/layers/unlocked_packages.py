"""What a layer's owner put in it with pip or in any other way, and is in no lock."""

import base64
import csv
import os
import re
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from envbuild.install.frozen import FROZEN
from envbuild.model.requirements import canonical_name
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.util.files import hash_file, walk

_DERIVED = re.compile(r"(.*/)?__pycache__(/[^/]+\.(pyc(\.\d+)?|nb[ic]))?", re.S)
# What a layer has of its base as a file, and not as a link.
_MADE_FROM_THE_BASE = re.compile(r"bin/[^/]+|pyvenv\.cfg|share/jupyter/kernels/.*/kernel\.json")


class InstalledDistribution(NamedTuple):
    """A Python distribution in a generation.

    `files` maps its paths, from the generation, to the sha256 in its RECORD or to "".
    """

    name: str
    version: str
    site_packages: str
    files: dict[str, str]

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


class UnlockedFiles:
    """Tells the owner's files in a finished generation from those that envbuild wrote."""

    def __init__(self, generation: Prefix) -> None:
        self._prefix, self._root = generation, generation.path
        self._installed_at = (generation.state / "files").stat().st_mtime_ns
        self._files: set[str] = set()
        self._empty: set[str] = set()
        for path, entry in walk(self._root):
            if path.partition("/")[0] == STATE_DIRECTORY:
                continue
            self._empty.discard(os.path.dirname(path))
            if _DERIVED.fullmatch(path):
                continue
            if entry.is_dir(follow_symlinks=False):
                self._empty.add(path)
            elif entry.is_symlink() or entry.is_file():  # A socket or a pipe holds nothing.
                self._files.add(path)

    @cached_property
    def packages(self) -> list[InstalledDistribution]:
        """The packages that a plain `pip install` added, or put in place of locked ones."""
        found = distributions_in(self._root)
        return [each for record, each in found if not self._is_as_installed(record)]

    @cached_property
    def files(self) -> list[str]:
        """The owner's other files and links: new ones, and edits to envbuild's."""
        loose = self._files.difference(*(package.files for package in self.packages))
        return sorted(path for path in loose if not self._is_as_installed(path))

    @cached_property
    def empty_directories(self) -> list[str]:
        """The empty directories in the owner's own trees. git, for one, needs its empty `refs`."""
        ours: set[str] = set()
        for path in self._installed:
            ours.update(map(str, Path(path).parents[:-1]))
        return sorted(path for path in self._empty - ours if os.path.dirname(path) not in ours)

    def is_locked(self, path: str) -> bool:
        """Whether the path belongs to one of the lock's packages, or to envbuild itself."""
        return path in self._installed and path not in self._base_files

    def edited_files(self, package: InstalledDistribution) -> list[str]:
        """Return a package's files that installing it again would not bring back."""
        return [
            path
            for path, sha256 in package.files.items()
            if sha256
            and path in self._files
            and not holds_the_prefix(path)
            and not self._is_as_installed(path)
            and not self._has_hash(path, sha256)
        ]

    def files_of(self, package: InstalledDistribution) -> list[str]:
        """Return a package's files that are present, and that envbuild did not write."""
        return [p for p in package.files if p in self._files and not self._is_as_installed(p)]

    @cached_property
    def _base_files(self) -> set[str]:
        return set(self._prefix.record.base_files) - {"pyvenv.cfg"}

    @cached_property
    def _installed(self) -> dict[str, str | None]:
        """Each path that envbuild wrote, to its sha256 where one is on record."""
        prefix, record = self._prefix, self._prefix.record
        found: dict[str, str | None] = dict.fromkeys([FROZEN, "conda-meta/history"])
        for conda in prefix.conda_records():
            if conda.get("name") in prefix.stored_lock.lock.conda:
                found[f"conda-meta/{conda['name']}-{conda['version']}-{conda['build']}.json"] = None
                for entry in conda["paths_data"]["paths"]:
                    sha256 = entry.get("sha256_in_prefix") or entry.get("sha256")
                    found[self._behind_links(entry["_path"])] = sha256
        found |= {self._behind_links(path): each[1] for path, each in record.pip_files.items()}
        found |= {path: each for path, each in record.post_link_changes.items() if each is not None}
        return found | record.activation_files | dict.fromkeys(record.base_files)

    def _behind_links(self, path: str) -> str:
        """Return a file's real path. A package may name it through another package's link."""
        if path in self._files:
            return path
        folder, name = os.path.split(self._root / path)
        return os.path.relpath(f"{os.path.realpath(folder)}/{name}", os.path.realpath(self._root))

    def _is_as_installed(self, path: str) -> bool:
        """Whether envbuild wrote this path, and nothing has changed it since."""
        if path not in self._installed:
            return False
        file = self._root / path
        facts, sha256 = file.lstat(), self._installed[path]
        if facts.st_ctime_ns < self._installed_at:  # No program can set this time back.
            return True
        is_old = facts.st_mtime_ns <= self._installed_at
        if path in self._base_files:
            if file.is_symlink():
                return os.readlink(file) == f"{self._prefix.record.base}/{path}"
            return is_old and bool(_MADE_FROM_THE_BASE.fullmatch(path))
        return self._has_hash(path, sha256) if sha256 and not file.is_symlink() else is_old

    def _has_hash(self, path: str, sha256: str) -> bool:
        try:
            return hash_file(self._root / path) == sha256
        except OSError:
            return False


def holds_the_prefix(path: str) -> bool:
    """Whether installers write the environment's path into such a file."""
    return bool(
        re.fullmatch(
            r"bin/[^/]+|share/jupyter/kernels/.*\.json|.*\.dist-info/direct_url\.json"
            r"|lib/[^/]+/site-packages/([^/]+\.(pth|egg-link)|_[^/]+\.py)",
            path,
        )
    )


def stranded_packages(earlier: Prefix, successor: Prefix, current: Prefix) -> list[str]:
    """Return what pip put in `earlier` after `successor` replaced it, and `current` lacks.

    That happens in a shell that was not activated again.
    """
    replaced_at = successor.record_file.stat().st_mtime
    present = {each.name for _, each in distributions_in(current.path)}
    return [
        str(each)
        for record, each in distributions_in(earlier.path)
        if each.name not in present and (earlier.path / record).lstat().st_mtime > replaced_at
    ]


def distributions_in(generation: Path) -> Iterator[tuple[str, InstalledDistribution]]:
    """Yield each Python distribution of a generation, with the path of its RECORD."""
    for record in sorted(generation.glob("lib/*/site-packages/*.dist-info/RECORD")):
        if record.parents[2].is_symlink():  # As `lib/python3.1`, which leads to `lib/python3.11`.
            continue
        found, home = PathDistribution(record.parent), record.parents[1].relative_to(generation)
        try:
            listed = {
                os.path.normpath(home / str(file)): _hex(file.hash.value) if file.hash else ""
                for file in found.files or []
            }
        except (csv.Error, TypeError, ValueError):  # Its files then count as loose ones.
            listed = {}
        files = {path: sha256 for path, sha256 in listed.items() if not path.startswith("..")}
        name = canonical_name(found.metadata["Name"] or "")
        yield (
            str(record.relative_to(generation)),
            InstalledDistribution(name, found.version, str(home), files),
        )


def _hex(digest: str) -> str:
    return base64.urlsafe_b64decode(f"{digest}==").hex()
