"""The `cuda` check: GPU code suits the target."""

from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result


def check_cuda(inspection: Inspection) -> list[Result]:
    binaries = inspection.binaries
    return binaries.cuda() if binaries.native else []


CHECK = Check(check_cuda, rank=50)
