"""Whether a base fits an environment, judged by its files alone, so on any architecture."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envbuild.errors import Unsatisfiable, abridge
from envbuild.image.base import OCI_ARCHES, Base
from envbuild.model.target import Target
from envbuild.util.versions import numbers
from envbuild.verify.elf import DamagedElf, Elf, read_elf
from envbuild.verify.system_needs import SystemNeeds

_MAX_LINK_HOPS = 40
_GNU_TRIPLES = {"x86_64": "x86_64", "ppc64le": "powerpc64le", "aarch64": "aarch64"}


class BaseFiles:
    """A base that lies unpacked at `root`, for a target."""

    def __init__(self, root: Path, target: Target) -> None:
        self._root = root
        self._target = target

    def locate(self, path: str) -> Path:
        """Follow links as they would be followed inside the base, never out to this host."""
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
        """What no command in the base can mend."""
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
        for folder in self._library_folders:
            file = self.locate(f"{folder}/{name}")
            if (elf := _read(file)) and elf.machine == self._target.arch:
                return file, elf
        return None

    def _glibc(self) -> str | None:
        """Some releases add no symbol version, so the library's own banner comes first."""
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


def check_stated_architecture(base: Base, stated: str | None, target: Target) -> None:
    """`stated` is the architecture in an image's configuration, under its name there."""
    if stated and stated != OCI_ARCHES[target.arch]:
        arch = next((ours for ours, oci in OCI_ARCHES.items() if oci == stated), stated)
        raise misfit(base, [f"it is for {arch}, and the lock is for {target.arch}"])


def misfit(
    base: Base, faults: list[str], hint: str = "choose another with --base"
) -> Unsatisfiable:
    return Unsatisfiable(f"the base {base.name} does not fit: {abridge(faults, 5)}", hint=hint)
