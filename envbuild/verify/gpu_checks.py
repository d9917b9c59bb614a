"""The static checks of GPU code: `cuda` for NVIDIA's, and `rocm` for AMD's.

Each file must have code for the target's GPUs, and each framework for the variant's vendor.
"""

import os
from collections import defaultdict
from collections.abc import Iterator

from envbuild.elf.gpu_code import GpuCode, list_code
from envbuild.errors import counted
from envbuild.knowledge.accelerators import Accelerator, Vendor
from envbuild.knowledge.gpu_libraries import CARRIED_LIBRARY, GPU_RUNTIMES, OPERATOR_LIBRARIES
from envbuild.knowledge.gpu_wheels import framework_in, wheel_framework
from envbuild.knowledge.gpus import cuda_has_dropped, describe_gpu, driver_for_ptx
from envbuild.util.versions import numbers
from envbuild.verify.inspection import Inspection
from envbuild.verify.linkage import UNREACHED
from envbuild.verify.results import ON_A_NODE, Result, Status, or_passed

# nvcc builds a source file for this where it is told nothing, so it shows no intent.
_NVCC_DEFAULT = "5.2"


def check_cuda(inspection: Inspection) -> list[Result]:
    """Check that the target's GPUs and driver can run the environment's CUDA code."""
    return _GpuCheck(inspection, Vendor.NVIDIA).results()


def check_rocm(inspection: Inspection) -> list[Result]:
    """Check that the target's GPUs can run the environment's ROCm code."""
    return _GpuCheck(inspection, Vendor.AMD).results()


class _GpuCheck:
    """The check of one vendor's code. It has the name of that vendor's key in a recipe."""

    def __init__(self, inspection: Inspection, vendor: Vendor) -> None:
        self._inspection, self._subject, self._vendor = inspection, inspection.subject, vendor
        self._toolkit = Accelerator(vendor)
        self._name = self._toolkit.key
        target = self._subject.target
        self._gpus = target.gpus if target.gpus and target.vendor is vendor else ()
        # The files with this vendor's code.
        self._code: dict[str, set[GpuCode]] = {}
        for path, elf in sorted(inspection.binaries.native.items()):
            if own := {code for code in elf.gpu_code if code.vendor is vendor}:
                self._code[path] = own

    def results(self) -> list[Result]:
        target = self._subject.target
        findings = [*self._dropped_gpus(), *self._frameworks_without_code()]
        files = counted(len(self._code), f"{self._toolkit} file")
        if self._code and target.gpus is None:
            message = f"{files} not judged: {target.label} names no GPUs"
            remedy = "use a target that lists its `gpus`"
            return [*findings, Result(self._name, Status.SKIPPED, message, remedy)]
        if not (self._code and self._gpus):
            return findings
        for path in self._code:
            for gpu in self._gpus:
                if finding := self._judge_file(path, gpu):
                    is_in_use = self._inspection.is_in_use(path)
                    findings.append(finding if is_in_use else finding.as_note(UNREACHED))
        summary = f"{files} with native code for the {', '.join(map(describe_gpu, self._gpus))}"
        return or_passed(self._name, findings, summary)

    def _dropped_gpus(self) -> Iterator[Result]:
        """Yield a failure for each of the target's GPUs that the CUDA version has dropped."""
        cuda = self._subject.accelerator
        if cuda.vendor is self._vendor is Vendor.NVIDIA:
            for gpu in self._gpus:
                if cuda_has_dropped(cuda.version, gpu):
                    message = f"{cuda} no longer supports the {describe_gpu(gpu)}"
                    yield Result(self._name, Status.FAILED, message, "choose an older CUDA variant")

    def _frameworks_without_code(self) -> Iterator[Result]:
        """Yield a finding for each framework's wheel that is not a build for the variant."""
        subject = self._subject
        if subject.accelerator.vendor is not self._vendor:
            return
        files = defaultdict(list)
        for path in sorted(self._inspection.binaries.native):
            if path in subject.record.pip_files:
                files[subject.record.pip_files[path][0]].append(path)
        for wheel, paths in files.items():
            framework = wheel_framework(wheel)
            if not framework or not self._code.keys().isdisjoint(paths):
                continue
            finding = self._judge_wheel(wheel, framework.module, paths)
            if finding and not subject.may_be_for_cpus(framework):
                yield finding

    def _judge_wheel(self, wheel: str, module: str, paths: list[str]) -> Result | None:
        """Return the finding for a framework's ELF files, of which none has this vendor's code."""
        native, variant = self._inspection.binaries.native, self._subject.accelerator
        pattern = OPERATOR_LIBRARIES.get(module)
        operators = [path for path in paths if pattern and pattern.match(os.path.basename(path))]
        needed = (name for path in paths for name in native[path].needed)
        if foreign := [path for path in paths if native[path].gpu_code]:
            other = Accelerator(min(native[foreign[0]].gpu_code).vendor)
            path, kind = foreign[0], f"a {other} build"
        elif not operators:
            return None
        elif any(map(GPU_RUNTIMES[self._vendor].match, needed)):
            # AMD's newer builds keep their kernels in a separate archive for each GPU.
            message = f"{wheel} is a {self._toolkit} build whose GPU code is not in its libraries"
            return Result(self._name, Status.SKIPPED, message, ON_A_NODE, operators[0], wheel)
        else:
            path, kind = operators[0], "a CPU build"
        message = (
            f"{wheel} is {kind}, and the variant is for {variant}: "
            f"none of its files has {self._toolkit} code"
        )
        remedy = f"take {wheel} from an index that has a build for {variant}"
        return Result(self._name, Status.FAILED, message, remedy, path, wheel)

    def _judge_file(self, path: str, gpu: str) -> Result | None:
        """Return the finding for a file on one GPU, or None if it has native code for it."""
        name, status = describe_gpu(gpu), Status.WARNING
        remedy = f"choose a version or {self._toolkit} variant that is built for the {name}"
        usable = [code for code in self._code[path] if code.serves(gpu)]
        native = [code for code in usable if not code.is_ptx]
        if any(not code.unusual_modes for code in native):
            return None
        if native:
            modes = " and ".join(min(native).unusual_modes)
            fault = f"has code for the {name} only in the mode {modes}, which is not the default"
            if "xnack+" in modes:
                remedy += ", or set HSA_XNACK=1 in the recipe's `activation.env`"
        elif not usable:
            fault = f"has no code for the {name}: it has {list_code(self._code[path])}"
            status = Status.FAILED
        elif self._vendor is Vendor.AMD:
            fault = f"has only SPIR-V for the {name}, which ROCm must compile at first use"
        elif obstacle := self._why_driver_cannot_compile(usable):
            fault, status = f"has only PTX for the {name}, {obstacle}", Status.FAILED
            remedy += ", or update the driver"
        else:
            fault = f"has only PTX for the {name}, which the driver must compile at first use"
        if status is Status.FAILED and (user := self._user_that_can_do_without(path, gpu)):
            fault += f". {user} links it and has such code, so only some features may fail"
            status = Status.WARNING
        return self._inspection.linkage.finding(self._name, path, fault, remedy, status)

    def _why_driver_cannot_compile(self, ptx: list[GpuCode]) -> str | None:
        needed = driver_for_ptx(min(code.isa for code in ptx))
        driver = self._subject.target.cuda_driver
        if driver and numbers(needed) > (*numbers(driver), 0)[:2]:
            return f"from CUDA {needed}, which a driver for CUDA {driver} cannot compile"
        return None

    def _user_that_can_do_without(self, path: str, gpu: str) -> str | None:
        """Return a file that links this library, and should work on a GPU that the library lacks.

        A library for newer GPUs alone, linked by one that was built for this GPU, serves features
        that this GPU lacks, as cuSPARSELt does under PyTorch on a V100. A framework's own code is
        never such an extra, whatever links it.
        """
        name, owner = os.path.basename(path), self._inspection.inventory.owner(path)
        has_operators = any(pattern.match(name) for pattern in OPERATOR_LIBRARIES.values())
        if has_operators or (framework_in(owner) and not CARRIED_LIBRARY.match(name)):
            return None
        intended = [code for code in self._code[path] if code.architecture != _NVCC_DEFAULT]
        if any(code.predates(gpu) for code in intended or self._code[path]):
            return None
        for user in sorted(self._inspection.linkage.needed_by.get(path, ())):
            if any(code.serves(gpu) for code in self._code.get(user, ())):
                return user
        return None
