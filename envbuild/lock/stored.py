"""A lock as its two files: conda-lock.yml, and stack.json for what that format cannot hold."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from envbuild.config.stack import Stack, variant_name
from envbuild.errors import BadInput, Place
from envbuild.lock import condalock
from envbuild.lock.model import Lock, Package
from envbuild.util.files import json_text, read_versioned_json, safe_name, stays_inside
from envbuild.util.text import LOCK_LIMIT, read_text

FORMAT = 1
PACKAGES_FILE = "conda-lock.yml"
STACK_FILE = "stack.json"
SCRIPT_FILES = tuple(
    f"{verb}.{shell}" for verb in ("activate", "deactivate") for shell in ("sh", "csh", "fish")
)
_DETAILS = ("channel", "size", "license", "build_number", "constrains", "timestamp")


class StoredLock:
    """The package list is parsed on first use, so a command with nothing to do never pays."""

    def __init__(self, text: str, document: dict[str, Any], directory: Path | None = None) -> None:
        self.text = text
        self.document = document
        self.directory = directory
        with self._reading():
            self.stack = Stack.from_json(document["stack"])
            self.source: str | None = document["source"]
            self.portable: bool = document["portable"]
            self.variant = safe_name(document["variant"], "variant", self._place)
            safe_name(self.stack.name, "recipe", self._place)
            if self.stack.target.cpu:
                safe_name(self.stack.target.cpu, "CPU", self._place)

    @classmethod
    def read(cls, directory: Path) -> "StoredLock":
        text = read_text(directory / PACKAGES_FILE, LOCK_LIMIT)
        return cls(text, read_versioned_json(directory / STACK_FILE, FORMAT), directory)

    @classmethod
    def of(cls, lock: Lock) -> "StoredLock":
        text = condalock.render(lock)
        python = lock.stack.python
        if python is None and "python" in lock.conda:
            python = ".".join(lock.conda["python"].version.split(".")[:2])
        document = {
            "format": FORMAT,
            "variant": variant_name(lock.stack.target, python, lock.stack.cuda),
            "stack": lock.stack.to_json(),
            "source": lock.source,
            "portable": lock.portable,
            "channels": [[name, url] for name, url in lock.channels.items()],
            "implied": lock.implied,
            "provided": lock.provided,
            "packages": {package.filename: _details(package) for package in lock.packages},
            "build_tools": {k: [p._asdict() for p in v] for k, v in lock.build_tools.items()},
            "lock_sha256": _sha256(text),
        }
        stored = cls(text, document)
        stored.lock = lock
        return stored

    @property
    def files(self) -> dict[str, str]:
        return {PACKAGES_FILE: self.text, STACK_FILE: json_text(self.document)}

    @property
    def sha256(self) -> str:
        return _sha256(self.text)

    @property
    def is_intact(self) -> bool:
        """Whether the package list is still the one that envbuild wrote and checked."""
        return self.document.get("lock_sha256") == self.sha256

    @property
    def is_torn(self) -> bool:
        """Whether the two files were written for different recipes."""
        return self.stack.fingerprint not in self.text

    @cached_property
    def lock(self) -> Lock:
        file = str((self.directory or Path()) / PACKAGES_FILE)
        packages = condalock.CondaLockFile(self.text, file).packages(self.stack.target.subdir)
        with self._reading():
            channels = dict(self.document["channels"])
            for name in channels:
                if "://" not in name and not stays_inside(name):
                    raise ValueError(f"'{name}' is not the name of a channel")
            return Lock(
                stack=self.stack,
                packages=tuple(self._detailed(package, channels) for package in packages),
                source=self.source,
                portable=self.portable,
                channels=channels,
                implied=tuple(self.document["implied"]),
                provided={name: (by, at) for name, (by, at) in self.document["provided"].items()},
                build_tools={
                    name: tuple(self._tool(tool) for tool in tools)
                    for name, tools in self.document["build_tools"].items()
                },
            )

    def _detailed(self, package: Package, channels: dict[str, str]) -> Package:
        details = self.document["packages"].get(package.filename, {})
        package = package._replace(**{key: details[key] for key in _DETAILS if key in details})
        if package.manager == "conda":
            base = package.url.rsplit("/", 2)[0]
            if channels.get(package.channel) != base:  # The entry was edited by hand.
                name = next((name for name, url in channels.items() if url == base), base)
                package = package._replace(channel=name)
        return package._replace(constrains=tuple(package.constrains))

    def _tool(self, fields: dict[str, Any]) -> Package:
        return condalock.checked(Package(**fields)._replace(constrains=()), self._place)

    @property
    def _place(self) -> Place:
        return Place(str((self.directory or Path()) / STACK_FILE))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise BadInput(
                f"it is damaged ({type(error).__name__}: {error})",
                place=self._place,
                hint="restore it from version control, or run `envbuild lock --update`",
            ) from None


def _details(package: Package) -> dict[str, Any]:
    blank = Package._field_defaults
    return {key: value for key in _DETAILS if (value := getattr(package, key)) != blank[key]}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
