"""Checking that a container's base fits an environment, before anything is built on it.

The base is judged by its files alone, so this works on any architecture.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from envbuild.elf.reader import DamagedElf, Elf, read_elf
from envbuild.errors import abridge
from envbuild.image import sif
from envbuild.image.base import (
    LOCAL_IMAGE,
    BaseImage,
    check_stated_architecture,
    misfit,
    stated_architecture,
)
from envbuild.image.build_context import Builder, copy_extra_files
from envbuild.image.contents import ExtraFile
from envbuild.knowledge.system_libraries import DISPLAY, GPU_DRIVERS, newest_versions
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util.versions import numbers
from envbuild.verify.inspection import Inspection
from envbuild.verify.loader import LibrarySource
from envbuild.verify.results import waiver_for
from envbuild.verify.subject import Subject

_ADD_LIBRARIES = "install them with the recipe's `image.run`, or choose another base"
_MAX_LINK_HOPS = 40
_GNU_TRIPLES = {"x86_64": "x86_64", "ppc64le": "powerpc64le", "aarch64": "aarch64"}


class BaseCheck:
    """Unpacks a base, and refuses it if it does not fit.

    With no builder, only a local base can be read, and `image.run` cannot be tried. `files` is None
    where the base could not be read.
    """

    def __init__(
        self, reporter: Reporter, stack: Stack, base: BaseImage, builder: Builder | None, work: Path
    ) -> None:
        self._reporter, self._stack, self._base = reporter, stack, base
        self._builder, self._work = builder, work
        check_stated_architecture(base, stated_architecture(base), stack.target)
        root = self._unpack()
        self.files = BaseFiles(root, stack.target) if root else None

    def check_platform(self) -> None:
        """Refuse a base with the wrong architecture or glibc. This needs no install."""
        if not self.files:
            self._reporter.notice(f"the base {self._base.name} is not checked without --build")
        elif faults := self.files.platform_faults():
            raise misfit(self._base, faults)

    def check_libraries(self, prefix: Prefix, extra: list[ExtraFile]) -> None:
        """Refuse a base that lacks a library, even with the files and commands of `image`."""
        if not self.files:
            return
        needs, settings = system_needs(prefix), self._stack.image
        faults = self.files.library_faults(needs)
        if (faults or not self.files.has_bash) and (settings.run or extra):
            if not self._builder:
                self._reporter.notice("whether `image` gives the base what it lacks is not checked")
                return
            self._reporter.notice("trying the base with the files and commands of `image`")
            copy_extra_files(directory := self._directory("prepared"), extra)
            root = self._builder.unpack_base(directory, extra, settings.run)
            self.files = BaseFiles(root, self._stack.target)
            faults = self.files.library_faults(needs)
        if faults:
            raise misfit(self._base, faults, _ADD_LIBRARIES)
        if absent := [name for name in sorted(needs.optional) if not self.files.library(name)]:
            self._reporter.notice(
                f"the base lacks {abridge(absent)}, which only optional files need"
            )

    def _unpack(self) -> Path | None:
        path = self._base.path if self._base.transport == LOCAL_IMAGE else None
        if path and path.is_dir():
            return path
        if path and sif.is_sif(path) and sif.can_extract():
            sif.extract(path, root := self._directory("base") / "root", [])
            return root
        if self._builder:
            self._reporter.notice(f"reading the base {self._base.name}")
            return self._builder.unpack_base(self._directory("base"), [], ())
        return None

    def _directory(self, name: str) -> Path:
        (self._work / name).mkdir()
        return self._work / name


class SystemNeeds(NamedTuple):
    """What an environment takes from the system, apart from GPU drivers and externals.

    Each library maps to one file that needs it.
    """

    # Needed by a program in `bin`, or by a checked import.
    libraries: dict[str, str]
    glibc: str | None
    # The newest GLIBCXX and CXXABI that are asked of the system's libstdc++.
    versions: dict[str, str]
    # Needed by other files, by waived ones, or by a program only to open a window.
    optional: dict[str, str]


def system_needs(prefix: Prefix) -> SystemNeeds:
    """Work out what an installed environment takes from the system that it runs on."""
    subject = Subject(prefix)
    inspection = Inspection(subject, Reporter())
    linkage = inspection.linkage
    libraries: dict[str, str] = {}
    optional: dict[str, str] = {}
    versions: set[str] = set()
    for path, elf in sorted(inspection.binaries.native.items()):
        for need, entries in linkage.needs[path].items():
            name = os.path.basename(need.name)
            if need.source is not LibrarySource.SYSTEM or GPU_DRIVERS.match(name):
                continue
            # Every Python brings Tk's `wish`, and few images are meant to open a window.
            is_needed = any(entry.is_import or not DISPLAY.match(name) for entry in entries)
            is_waived = waiver_for("libraries", path, subject.checks.waive)
            (libraries if is_needed and not is_waived else optional).setdefault(name, path)
            if linkage.is_in_use(path) and not waiver_for("symbols", path, subject.checks.waive):
                versions |= elf.versions_from.get(need.name, set())
    newest = newest_versions(versions)
    optional = {name: path for name, path in optional.items() if name not in libraries}
    return SystemNeeds(libraries, newest.pop("GLIBC", None), newest, optional)


class BaseFiles:
    """A base that lies unpacked at `root`, for a target."""

    def __init__(self, root: Path, target: Target) -> None:
        self._root = root
        self._target = target

    def locate(self, path: str) -> Path:
        """Return where a path of the base lies. Links are followed inside it, never out of it."""
        reached: list[str] = []
        pending, hops = path.split("/"), 0
        while pending and hops <= _MAX_LINK_HOPS:
            part = pending.pop(0)
            here = self._root.joinpath(*reached, part)
            if part == "..":
                reached[-1:] = []
            elif part in ("", "."):
                continue
            elif os.path.islink(here):
                link = os.readlink(here)
                reached = [] if link.startswith("/") else reached
                pending[:0] = link.split("/")
                hops += 1
            else:
                reached.append(part)
        return self._root.joinpath(*reached)

    @property
    def has_bash(self) -> bool:
        folders = ("/bin", "/usr/bin", "/usr/local/bin")
        return any(os.path.isfile(self.locate(f"{folder}/bash")) for folder in folders)

    def holds_files_at(self, path: str) -> bool:
        folder = self.locate(path)
        return os.path.isdir(folder) and bool(os.listdir(folder))

    def platform_faults(self) -> list[str]:
        """Return the faults that no command in the base can mend."""
        target, shell = self._target, _read(self.locate("/bin/sh"))
        if shell and shell.machine != target.arch:
            return [f"it is for {shell.machine}, and the lock is for {target.arch}"]
        if not os.path.isfile(self.locate("/bin/sh")):
            return ["it has no /bin/sh"]
        if not (glibc := self._glibc()):
            return [f"it has no glibc for {target.arch}"]
        if numbers(glibc) < numbers(target.glibc):
            return [f"it has glibc {glibc}, and the lock is for glibc {target.glibc}"]
        return []

    def library_faults(self, needs: SystemNeeds) -> list[str]:
        """Return the libraries and the symbol versions that the base lacks, in words."""
        faults = [
            f"it lacks {name}, which {needed_by} needs"
            for name, needed_by in sorted(needs.libraries.items())
            if not self.library(name)
        ]
        if found := self.library("libstdc++.so.6"):
            faults += [
                f"its libstdc++ lacks {family}_{version}"
                for family, version in sorted(needs.versions.items())
                if f"{family}_{version}" not in found[1].defined_versions
            ]
        return faults

    def library(self, name: str) -> tuple[Path, Elf] | None:
        """Find a library for the target's architecture where the base's loader would."""
        for folder in self._library_folders:
            file = self.locate(f"{folder}/{name}")
            if (elf := _read(file)) and elf.machine == self._target.arch:
                return file, elf
        return None

    def _glibc(self) -> str | None:
        """Return glibc's version: from its banner, since some releases add no symbol version."""
        if not (found := self.library("libc.so.6")):
            return None
        if banner := re.search(rb"release version (\d+\.\d+)", found[0].read_bytes()):
            return banner[1].decode()
        versions = re.findall(r"GLIBC_(\d[\d.]*)", " ".join(found[1].defined_versions))
        return max(versions, key=numbers, default=None)

    @cached_property
    def _library_folders(self) -> list[str]:
        triple = f"{_GNU_TRIPLES[self._target.arch]}-linux-gnu"
        usual = [
            f"{top}/{lib}" for top in ("", "/usr") for lib in ("lib64", f"lib/{triple}", "lib")
        ]
        return [*usual, *self._configured_folders()]

    def _configured_folders(self) -> Iterator[str]:
        names = sorted(file.name for file in self.locate("/etc/ld.so.conf.d").glob("*.conf"))
        for path in ("/etc/ld.so.conf", *(f"/etc/ld.so.conf.d/{name}" for name in names)):
            with suppress(OSError):
                text = self.locate(path).read_text(errors="replace")
                yield from re.findall(r"^\s*(/[^\s#]+)", text, re.M)


def _read(file: Path) -> Elf | None:
    with suppress(OSError, DamagedElf):
        return read_elf(str(file)) if file.is_file() else None
    return None
