"""The `symbols` check: symbol versions suit the target."""

from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result


def check_symbols(inspection: Inspection) -> list[Result]:
    binaries = inspection.binaries
    return binaries.symbols() if binaries.native else []


CHECK = Check(check_symbols, rank=40)
