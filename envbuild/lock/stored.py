"""A lock as its two files: conda-lock.yml, and stack.json for what that format cannot hold."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput, Place
from envbuild.lock import condalock, schema
from envbuild.lock.model import Lock, Package
from envbuild.model.names import VariantName
from envbuild.util import git
from envbuild.util.credentials import note_urls
from envbuild.util.files import json_text, safe_name
from envbuild.util.records import parse_versioned_json, reading
from envbuild.util.text import LOCK_LIMIT, read_text
from envbuild.util.versions import minor_version

PACKAGES_FILE = "conda-lock.yml"
STACK_FILE = "stack.json"
SCRIPT_FILES = tuple(
    f"{verb}.{shell}" for verb in ("activate", "deactivate") for shell in ("sh", "csh", "fish")
)
# What the scripts source. Locks of earlier releases have none.
ENGINE_FILES = ("engine.sh", "capture.bash")
LOCK_FILES = (PACKAGES_FILE, STACK_FILE, *SCRIPT_FILES, *ENGINE_FILES)
_REPAIR_HINT = "restore it from version control, or run `envbuild lock --update`"


class Unmerged(BadInput):
    """A lock's file still has git's conflict markers."""

    def __init__(self, file: Path) -> None:
        hint = "run `envbuild lock`, which keeps the changes of both sides"
        super().__init__("it holds a merge conflict", place=Place(str(file)), hint=hint)
        self.directory = file.parent


class NotCheckedOut(BadInput):
    """A lock's file is a Git LFS pointer."""

    def __init__(self, file: Path) -> None:
        hint = "run `git lfs pull`"
        super().__init__("it is only a Git LFS pointer", place=Place(str(file)), hint=hint)


class StoredLock:
    """A lock's two files, and what they say.

    The package list is parsed when `lock` is first used, so a command with nothing to do skips
    that.
    """

    def __init__(self, text: str, document: dict[str, Any], directory: Path | None = None) -> None:
        self.text = text
        self.document = document
        self.directory = directory
        # Read from another tool's file, which has packages and no settings.
        self.is_adopted = False  # Set while it stands for another tool's file, and never stored.
        self._place = Place(str((directory or Path()) / STACK_FILE))
        with reading(self._place, _REPAIR_HINT):
            header = schema.read_header(document)
        self.stack, self.variant = header.stack, header.variant
        self.source, self.portable = header.source, header.portable
        self.package_count = header.package_count
        self._written_sha256 = header.lock_sha256
        note_urls(" ".join([text, *self.stack.pip.texts, str(self.stack.indexes)]))
        safe_name(self.variant.text, "variant", self._place)
        safe_name(self.stack.name, "recipe", self._place)
        if self.stack.target.cpu:
            safe_name(self.stack.target.cpu, "CPU", self._place)

    @classmethod
    def read(cls, directory: Path) -> "StoredLock":
        packages = read_text(directory / PACKAGES_FILE, LOCK_LIMIT)
        stack = read_text(directory / STACK_FILE, LOCK_LIMIT)
        return cls.parse(packages, stack, directory)

    @classmethod
    def parse(cls, packages: str, stack: str, directory: Path) -> "StoredLock":
        """Read a lock from the text of its two files."""
        for name, text in ((PACKAGES_FILE, packages), (STACK_FILE, stack)):
            if git.is_lfs_pointer(text):
                raise NotCheckedOut(directory / name)
            if git.has_conflict(text):
                raise Unmerged(directory / name)
        place = Place(str(directory / STACK_FILE))
        return cls(packages, parse_versioned_json(stack, schema.FORMAT, place), directory)

    @classmethod
    def of(cls, lock: Lock, directory: Path | None = None) -> "StoredLock":
        """Return the stored form of a lock, and write nothing."""
        text = condalock.render(lock)
        python = lock.stack.python
        if python is None and "python" in lock.conda:
            python = minor_version(lock.conda["python"].version)
        variant = VariantName(lock.stack.target.label, python, lock.stack.accelerator)
        stored = cls(text, schema.write_document(lock, variant, _sha256(text)), directory)
        stored.lock = lock
        return stored

    @cached_property
    def files(self) -> dict[str, str]:
        """The text of each file, by its name."""
        return {PACKAGES_FILE: self.text, STACK_FILE: json_text(self.document)}

    @property
    def python(self) -> str | None:
        """The Python that the variant is named after, whoever chose it."""
        return self.variant.python

    @property
    def sha256(self) -> str:
        """The hash of conda-lock.yml."""
        return _sha256(self.text)

    @cached_property
    def fingerprint(self) -> str:
        return schema.fingerprint(self.stack)

    @property
    def is_intact(self) -> bool:
        """Whether the package list is still the one that envbuild wrote and checked."""
        return self._written_sha256 == self.sha256

    @property
    def is_torn(self) -> bool:
        """Whether the two files were written for different stacks, as after a partial merge."""
        return self.fingerprint not in self.text

    @property
    def unrecorded(self) -> list[Package]:
        """The packages that stack.json does not know, since an edit or a merge brought them."""
        if self.is_intact:
            return []
        recorded = schema.recorded_files(self.document)
        return [package for package in self.lock.packages if package.filename not in recorded]

    @cached_property
    def lock(self) -> Lock:
        file = str((self.directory or Path()) / PACKAGES_FILE)
        packages = condalock.CondaLockFile(self.text, file).packages(self.stack.target.subdir)
        with reading(self._place, _REPAIR_HINT):
            lock = schema.read_lock(self.document, self.stack, packages)
        for tools in lock.build_tools.values():
            for tool in tools:
                condalock.check_package(tool, self._place)
        return lock


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
