"""A lock as its two files: conda-lock.yml, and stack.json for what that format cannot hold."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

from envbuild.errors import Place
from envbuild.lock import condalock, schema
from envbuild.lock.model import Lock
from envbuild.model.stack import variant_name
from envbuild.util.files import json_text, read_versioned_json, safe_name
from envbuild.util.records import reading
from envbuild.util.text import LOCK_LIMIT, read_text
from envbuild.util.versions import minor_version

PACKAGES_FILE = "conda-lock.yml"
STACK_FILE = "stack.json"
SCRIPT_FILES = tuple(
    f"{verb}.{shell}" for verb in ("activate", "deactivate") for shell in ("sh", "csh", "fish")
)
_REPAIR_HINT = "restore it from version control, or run `envbuild lock --update`"


class StoredLock:
    """The package list is parsed on first use, so a command with nothing to do never pays."""

    def __init__(self, text: str, document: dict[str, Any], directory: Path | None = None) -> None:
        self.text = text
        self.document = document
        self.directory = directory
        self._place = Place(str((directory or Path()) / STACK_FILE))
        with reading(self._place, _REPAIR_HINT):
            header = schema.read_header(document)
            self.variant = safe_name(header.variant, "variant", self._place)
        self.stack, self.source, self.portable = header.stack, header.source, header.portable
        self.package_count = header.package_count
        self._written_sha256 = header.lock_sha256
        safe_name(self.stack.name, "recipe", self._place)
        if self.stack.target.cpu:
            safe_name(self.stack.target.cpu, "CPU", self._place)

    @classmethod
    def read(cls, directory: Path) -> "StoredLock":
        text = read_text(directory / PACKAGES_FILE, LOCK_LIMIT)
        return cls(text, read_versioned_json(directory / STACK_FILE, schema.FORMAT), directory)

    @classmethod
    def of(cls, lock: Lock) -> "StoredLock":
        text = condalock.render(lock)
        python = lock.stack.python
        if python is None and "python" in lock.conda:
            python = minor_version(lock.conda["python"].version)
        variant = variant_name(lock.stack.target, python, lock.stack.cuda)
        stored = cls(text, schema.write_document(lock, variant, _sha256(text)))
        stored.lock = lock
        return stored

    @property
    def files(self) -> dict[str, str]:
        return {PACKAGES_FILE: self.text, STACK_FILE: json_text(self.document)}

    @property
    def sha256(self) -> str:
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
        """Whether the two files were written for different recipes."""
        return self.fingerprint not in self.text

    @cached_property
    def lock(self) -> Lock:
        file = str((self.directory or Path()) / PACKAGES_FILE)
        packages = condalock.CondaLockFile(self.text, file).packages(self.stack.target.subdir)
        with reading(self._place, _REPAIR_HINT):
            lock = schema.read_lock(self.document, self.stack, packages)
        for tools in lock.build_tools.values():
            for tool in tools:
                condalock.checked(tool, self._place)
        return lock


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
