"""The ELF files of an environment, and the paths that lead to them.

A file is named by its path in the environment, or by its absolute path if it lies outside.
"""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any

from envbuild.elf.reader import DamagedElf, Elf, read_elf
from envbuild.verify.facts import Facts
from envbuild.verify.inventory import Inventory
from envbuild.verify.subject import Subject

_MOST_LINKS = 40
_DEAD_END = f"{os.devnull}/nothing"
_C_LIBRARY = re.compile(r"(.+?/)(usr/)?lib\w*/libc\.so\.6")


class Binaries:
    """The programs and libraries of an environment, each read once."""

    def __init__(self, subject: Subject, inventory: Inventory, facts: Facts) -> None:
        self._subject, self._inventory, self._facts = subject, inventory, facts
        self.root = os.path.realpath(subject.path)
        self._real: dict[str, str] = {"/": "/", "": "/"}
        self._read: dict[str, Elf | None] = {}
        # A compiler's sysroot is known by its C library. It is there to link against, not to load.
        found = map(_C_LIBRARY.fullmatch, [*inventory.files, *inventory.links])
        self.sysroots = tuple({match[1] for match in found if match})
        # Those for the target's architecture.
        self.native: dict[str, Elf] = {}
        # Those for another machine, and as None the damaged ones.
        self.unusable: dict[str, Elf | None] = {}
        for path, status in inventory.files.items():
            may_load = status.st_mode & 0o111 or ".so" in path or path.startswith("bin/")
            if may_load and not path.startswith(self.sysroots):
                self._classify(path)

    def _classify(self, path: str) -> None:
        try:
            plain = self._facts.recall("elf", path, lambda: _plain_elf(f"{self.root}/{path}"))
            elf = self._read[path] = Elf.from_plain(plain) if plain else None
        except DamagedElf:
            self.unusable[path] = None
        except OSError:
            pass  # The `files` check reports what cannot be read.
        else:
            if elf and elf.machine == self._subject.target.arch:
                self.native[path] = elf
            elif elf:
                self.unusable[path] = elf

    def read(self, file: str) -> Elf | None:
        """Return an ELF file's contents, or None for a damaged file or another kind."""
        if file not in self._read:
            self._read[file] = None
            with suppress(OSError, DamagedElf):
                self._read[file] = read_elf(os.path.join(self.root, file))
        return self._read[file]

    def follow(self, path: str) -> str | None:
        """Return the file that a path leads to, or None if there is none."""
        end = self.real_path(os.path.join(self.root, path))
        return end.removeprefix(f"{self.root}/") if os.path.isfile(end) else None

    def real_path(self, path: str, links: int = 0) -> str:
        """Resolve links as the target would, where an image's tree lies at its runtime prefix."""
        if path not in self._real:
            folder, _, name = path.rpartition("/")
            if path == self._subject.record.runtime_prefix:
                real = self.root
            elif name == ".." and not os.path.isdir(self.real_path(folder, links)):
                real = _DEAD_END
            else:
                real = os.path.normpath(os.path.join(self.real_path(folder, links), name))
                if links < _MOST_LINKS and os.path.islink(real):
                    target = os.path.join(os.path.dirname(real), os.readlink(real))
                    real = self.real_path(target, links + 1)
            self._real[path] = real
        return self._real[path]

    @cached_property
    def programs(self) -> dict[str, str]:
        """Each name in `bin` that leads to an ELF file, with that file."""
        paths = [*self.native, *self.unusable, *self._inventory.links]
        names = sorted(path for path in paths if os.path.dirname(path) == "bin")
        files = {name: self.follow(name) for name in names if not re.search(r"\.so\b", name)}
        return {
            name: file
            for name, file in files.items()
            if file and (file in self.native or file in self.unusable)
        }

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """The paths of the libraries of each name, whether or not a loader looks there."""
        places = defaultdict(list)
        links = (link for link in self._inventory.links if ".so" in link)
        for path in sorted([*self.native, *links]):
            if path in self.native or self.follow(path) in self.native:
                places[os.path.basename(path)].append(path)
        return dict(places)


def _plain_elf(file: str) -> dict[str, Any] | None:
    return elf.plain() if (elf := read_elf(file)) else None
