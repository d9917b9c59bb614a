"""The checks of ELF files: `machine`, `libraries`, `symbols` and `cuda`.

All judge by the environment and the target. What this host has installed counts for nothing.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from envbuild.errors import abridge, counted
from envbuild.knowledge import system_libraries
from envbuild.knowledge.gpus import describe_gpu
from envbuild.util.files import walk
from envbuild.util.versions import numbers
from envbuild.verify.elf import DamagedElf, Elf, read_elf
from envbuild.verify.inventory import Inventory
from envbuild.verify.results import Result, Status, or_passed
from envbuild.verify.subject import Subject

_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI)_([\d.]+)")
_VERSION_ALIASES = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_HOROVOD_BINDING = re.compile(r"/horovod/(tensorflow|torch|mxnet)/")
# A package that serves several machines says which one each file is for.
_NAMES_A_MACHINE = re.compile(
    r"x86|amd64|i[36]86|ia32|aarch64|arm(64|v\d|hf)|ppc|powerpc|s390|riscv|(lib|bin|linux|/)32/"
)


class Binaries:
    def __init__(self, subject: Subject, inventory: Inventory) -> None:
        self._subject, self._inventory = subject, inventory
        self._target = subject.target
        self.native: dict[str, Elf] = {}
        self.unusable: dict[str, Elf | None] = {}
        for path, status in inventory.files.items():
            may_load = status.st_mode & 0o111 or ".so" in path or path.startswith("bin/")
            if may_load and not system_libraries.NEVER_LOADED.match(path):
                with suppress(OSError):  # The `files` check reports what cannot be read.
                    self._read(path)

    def _read(self, path: str) -> None:
        try:
            elf = read_elf(f"{self._subject.path}/{path}")
        except DamagedElf:
            self.unusable[path] = None
            return
        if elf and elf.machine == self._target.arch:
            self.native[path] = elf
        elif elf:
            self.unusable[path] = elf

    def _finding(
        self, check: str, path: str, fault: str, remedy: str, status: Status = Status.FAILED
    ) -> Result:
        owner = self._inventory.owner(path)
        message = f"{path} of {owner} {fault}" if owner else f"{path} {fault}"
        finding = Result(check, status, message, remedy, path, owner)
        if system_libraries.OPTIONAL.match(path):
            return finding.as_note("it is an optional plugin")
        binding = _HOROVOD_BINDING.search(path)
        if binding and not self._subject.in_site_packages(binding[1]):
            return finding.as_note(f"it serves {binding[1]}, which is not installed")
        return finding

    def machines(self) -> list[Result]:
        arch, findings = self._target.arch, []
        for path, elf in sorted(self.unusable.items()):
            fault = f"is built for {elf.machine}, not {arch}" if elf else "is a damaged ELF file"
            finding = self._finding("machine", path, fault, f"choose a sound build for {arch}")
            is_spare = path.count("/") > 1 and _NAMES_A_MACHINE.search(path.split(".cpython-")[0])
            if elf and is_spare and finding.status == Status.FAILED:
                finding = finding.as_note("its name says so")
            findings.append(finding)
        return or_passed("machine", findings, f"{counted(len(self.native), 'ELF file')} for {arch}")

    def libraries(self) -> list[Result]:
        provided, findings = self._provided_libraries(), []
        for path, elf in sorted(self.native.items()):
            absent = [
                name
                for name in elf.needed
                if name not in provided
                and not system_libraries.SYSTEM.match(name)
                and not self._is_named_by_path(name, path)
            ]
            if not absent:
                continue
            finding = self._finding(
                "libraries",
                path,
                f"needs {abridge(absent)}, which neither the environment nor the system provides",
                "add the package that has it to the recipe, or waive this if every node has it",
            )
            if finding.status == Status.FAILED and all(map(system_libraries.DESKTOP.match, absent)):
                finding = finding.as_note("only a graphical program loads it")
            findings.append(finding)
        summary = f"the libraries needed by {counted(len(self.native), 'ELF file')} are provided"
        return or_passed("libraries", findings, summary)

    def _provided_libraries(self) -> set[str]:
        paths = [*self.native]
        paths += [link for link in self._inventory.links if ".so" in link and self._follow(link)]
        names = {
            os.path.basename(path)
            for path in paths
            if not system_libraries.NEVER_LOADED.match(path)
        }
        for folder in map(Path, set(self._subject.record.oneapi.values())):
            if not folder.is_relative_to(self._subject.record.runtime_prefix):
                with suppress(OSError):  # The `paths` check reports a directory that is gone.
                    names.update(e.name for _, e in walk(folder) if ".so" in e.name and e.is_file())
        return names

    def _follow(self, path: str) -> Elf | None:
        """The usable ELF file that a path ends at. A link out of the environment ends at none."""
        root = os.path.realpath(self._subject.path)
        end = os.path.realpath(f"{root}/{path}")
        if not end.startswith(f"{root}/"):
            end = os.path.realpath(self._subject.locate(end))
        return self.native.get(os.path.relpath(end, root))

    def _is_named_by_path(self, needed: str, by: str) -> bool:
        if "/" not in needed:
            return False
        path = re.sub(r"\$\{?ORIGIN\}?", lambda _: os.path.dirname(by) or ".", needed)
        if path.startswith("/"):
            if system_libraries.SYSTEM.match(os.path.basename(path)) and path.startswith(
                ("/lib", "/usr/")
            ):
                return True
            path = os.path.relpath(self._subject.locate(path), self._subject.path)
        return self._follow(path) is not None

    def symbols(self) -> list[Result]:
        target, findings = self._target, []
        own = self._follow("lib/libstdc++.so.6")
        limits = (
            _newest(own.defined_versions)
            if own
            else system_libraries.system_libstdcxx(target.glibc)
        )
        limits = limits | {"GLIBC": target.glibc}
        for path, elf in sorted(self.native.items()):
            for family, version in sorted(_newest(elf.needed_versions).items()):
                limit = limits.get(family, "0")
                if numbers(version) <= numbers(limit):
                    continue
                if family == "GLIBC":
                    has = f"{target.label} has glibc {limit}"
                    remedy = "pin an older build, or state the nodes' glibc in targets.yaml"
                else:
                    whose = "the environment" if own else f"a system with glibc {target.glibc}"
                    has = f"the libstdc++ of {whose} ends at {family}_{limit}"
                    remedy = "add a newer libstdcxx-ng to the recipe"
                fault = f"needs {family}_{version}, and {has}"
                findings.append(self._finding("symbols", path, fault, remedy))
        return or_passed("symbols", findings, f"symbol versions suit glibc {target.glibc}")

    def cuda(self) -> list[Result]:
        gpus, findings = self._target.gpus, []
        with_code = {path: elf.gpu_code for path, elf in self.native.items() if elf.gpu_code}
        if not with_code or gpus == ():
            return []
        files = counted(len(with_code), "CUDA file")
        if gpus is None:
            message = f"{files} not judged: {self._target.label} names no GPUs"
            return [Result("cuda", Status.SKIPPED, message, "use a target that lists its `gpus`")]
        for path, codes in sorted(with_code.items()):
            has = ", ".join(map(str, sorted(codes)))
            for gpu in gpus:
                usable = [code for code in codes if code.serves(gpu)]
                if all(code.is_ptx for code in usable):
                    findings.append(self._gpu_finding(path, describe_gpu(gpu), has, bool(usable)))
        summary = f"{files} with native code for the {', '.join(map(describe_gpu, gpus))}"
        return or_passed("cuda", findings, summary)

    def _gpu_finding(self, path: str, gpu: str, has: str, through_ptx: bool) -> Result:
        remedy = f"choose a version or CUDA variant that is built for the {gpu}"
        if not through_ptx:
            return self._finding("cuda", path, f"has no code for the {gpu}: it has {has}", remedy)
        fault = f"has only PTX for the {gpu}, which the driver must compile at first use"
        return self._finding("cuda", path, fault, remedy, Status.WARNING)


def _newest(versions: Iterable[str]) -> dict[str, str]:
    """The newest symbol version of each family that matters, such as {"GLIBC": "2.17"}."""
    matches = (_VERSION.fullmatch(_VERSION_ALIASES.get(name, name)) for name in versions)
    pairs = [(match[1], match[2]) for match in matches if match]
    return dict(sorted(pairs, key=lambda pair: numbers(pair[1])))
