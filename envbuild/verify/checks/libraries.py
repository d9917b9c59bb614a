"""The `libraries` check: each needed library is provided."""

from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result


def check_libraries(inspection: Inspection) -> list[Result]:
    binaries = inspection.binaries
    return binaries.libraries() if binaries.native else []


CHECK = Check(check_libraries, rank=30)
