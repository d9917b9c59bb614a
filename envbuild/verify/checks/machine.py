"""The `machine` check: each ELF file is whole, and built for the target's architecture."""

from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result


def check_machine(inspection: Inspection) -> list[Result]:
    binaries = inspection.binaries
    return binaries.machines() if binaries.native or binaries.unusable else []


CHECK = Check(check_machine, rank=20)
