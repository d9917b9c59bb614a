"""The `machine` check: an ELF file must be whole, and built for the target's architecture."""

import os
import re

from envbuild.errors import counted
from envbuild.verify.check import Check, Inspection
from envbuild.verify.linkage import UNREACHED
from envbuild.verify.python_imports import EXTENSION
from envbuild.verify.results import Result, or_passed


def check_machine(inspection: Inspection) -> list[Result]:
    binaries, arch = inspection.binaries, inspection.subject.target.arch
    if not binaries.native and not binaries.unusable:
        return []
    findings = []
    for path, elf in sorted(binaries.unusable.items()):
        fault = f"is built for {elf.machine}, not {arch}" if elf else "is a damaged ELF file"
        finding = inspection.linkage.finding(
            "machine", path, fault, f"choose a sound build for {arch}"
        )
        findings.append(finding if _must_load(inspection, path) else finding.as_note(UNREACHED))
    return or_passed("machine", findings, f"{counted(len(binaries.native), 'ELF file')} for {arch}")


def _must_load(inspection: Inspection, path: str) -> bool:
    """Packages keep spare files for other machines, but not under these names."""
    if path in inspection.linkage.reached or re.fullmatch(r"lib/[^/]+\.so(\.\d+)*", path):
        return True
    extension = EXTENSION.fullmatch(os.path.basename(path))
    # A package for every platform may hold an accelerator for each of several.
    return bool(extension and extension["tag"]) and "any" not in inspection.inventory.platform_tags(
        path
    )


CHECK = Check(check_machine, rank=20)
