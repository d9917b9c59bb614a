"""The `cuda` check: the target's GPUs and driver must be able to run each file's GPU code."""

from collections.abc import Iterator

from envbuild.errors import counted
from envbuild.knowledge.gpus import cuda_has_dropped, describe_gpu, driver_for_ptx
from envbuild.util.versions import numbers
from envbuild.verify.check import Check, Inspection
from envbuild.verify.fatbin import GpuCode
from envbuild.verify.linkage import UNREACHED
from envbuild.verify.results import Result, Status, or_passed
from envbuild.verify.subject import Subject


def check_cuda(inspection: Inspection) -> list[Result]:
    target, findings = inspection.subject.target, list(_dropped(inspection.subject))
    with_code = {p: elf.gpu_code for p, elf in inspection.binaries.native.items() if elf.gpu_code}
    if not with_code or target.gpus == ():
        return findings
    files = counted(len(with_code), "CUDA file")
    if target.gpus is None:
        message = f"{files} not judged: {target.label} names no GPUs"
        return [Result("cuda", Status.SKIPPED, message, "use a target that lists its `gpus`")]
    for path in sorted(with_code):
        for gpu in target.gpus:
            if finding := _finding(inspection, path, gpu, with_code):
                is_in_use = inspection.linkage.is_in_use(path)
                findings.append(finding if is_in_use else finding.as_note(UNREACHED))
    summary = f"{files} with native code for the {', '.join(map(describe_gpu, target.gpus))}"
    return or_passed("cuda", findings, summary)


def _dropped(subject: Subject) -> Iterator[Result]:
    for gpu in subject.target.gpus or ():
        if subject.cuda and cuda_has_dropped(subject.cuda, gpu):
            message = f"CUDA {subject.cuda} no longer supports the {describe_gpu(gpu)}"
            yield Result("cuda", Status.FAILED, message, "choose an older CUDA variant")


def _finding(
    inspection: Inspection, path: str, gpu: str, with_code: dict[str, set[GpuCode]]
) -> Result | None:
    linkage, name = inspection.linkage, describe_gpu(gpu)
    remedy = f"choose a version or CUDA variant that is built for the {name}"
    usable = [code for code in with_code[path] if code.serves(gpu)]
    if any(not code.is_ptx for code in usable):
        return None
    if usable:
        needed = driver_for_ptx(min(code.isa for code in usable))
        driver = inspection.subject.target.cuda_driver
        if driver and numbers(needed) > (*numbers(driver), 0)[:2]:
            fault = (
                f"has only PTX for the {name}, from CUDA {needed}, "
                f"which a driver for CUDA {driver} cannot compile"
            )
            return linkage.finding("cuda", path, fault, f"{remedy}, or update the driver")
        fault = f"has only PTX for the {name}, which the driver must compile at first use"
        return linkage.finding("cuda", path, fault, remedy, Status.WARNING)
    has = ", ".join(dict.fromkeys(map(str, sorted(with_code[path]))))
    fault = f"has no code for the {name}: it has {has}"
    # A library for newer GPUs alone, linked by one that was built for this GPU, serves features
    # that this GPU lacks. cuSPARSELt under PyTorch on a V100 is the usual case.
    if all(numbers(gpu) < divmod(code.number, 10) for code in with_code[path]):
        for user in sorted(linkage.needed_by.get(path, ())):
            if any(code.serves(gpu) for code in with_code.get(user, ())):
                fault += f". {user} links it and has such code, so only some features may fail"
                return linkage.finding("cuda", path, fault, remedy, Status.WARNING)
    return linkage.finding("cuda", path, fault, remedy)


CHECK = Check(check_cuda, rank=50)
