"""The static checks for what a package needs and no lock can tell: `nvcc` and `built`.

A warning from either leaves a generation unproven.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distributions

from envbuild.activation.stored import search_path
from envbuild.knowledge.accelerators import Vendor
from envbuild.lock.model import Lock
from envbuild.model.externals import External, external_cuda
from envbuild.model.requirements import canonical_name
from envbuild.verify.inspection import Inspection
from envbuild.verify.results import WHERE_IT_IS, Result, Status, or_passed
from envbuild.verify.subject import Subject

_ADD_NVCC = "add cuda-nvcc to the recipe, or give the target an external of the variant's CUDA"


def check_nvcc(inspection: Inspection) -> list[Result]:
    """Check that DeepSpeed has an nvcc, which it runs on a GPU when imported, and for its kernels.

    It is static, because the host that checks seldom has a GPU, and its own nvcc proves nothing.
    """
    subject = inspection.subject
    is_cuda = subject.accelerator.vendor is Vendor.NVIDIA
    has_gpus = is_cuda and subject.target.vendor in (Vendor.NVIDIA, None)
    if not has_gpus or "deepspeed" not in subject.framework_modules:
        return []
    status, message, remedy = _find_nvcc(subject)
    is_lacking = status is Status.WARNING
    return [Result("nvcc", status, message, remedy, "bin/nvcc", "deepspeed", unproven=is_lacking)]


def _find_nvcc(subject: Subject) -> tuple[Status, str, str]:
    """Look for nvcc where a job would, and return the status, the message and the remedy."""
    if _has_nvcc(str(subject.path)):
        return Status.PASSED, "DeepSpeed has the environment's nvcc", ""
    if external := external_cuda(subject.externals):
        return _find_nvcc_in_external(external)
    for home in search_path(subject.prefix, "CUDA_HOME") if subject.lock else ():
        if _has_nvcc(home):
            return Status.PASSED, f"DeepSpeed has {home}/bin/nvcc", ""
    message = (
        "DeepSpeed needs nvcc on a GPU, and neither the environment nor an external has it: "
        "a job fails unless its user has loaded a CUDA toolkit"
    )
    return Status.WARNING, message, _ADD_NVCC


def _find_nvcc_in_external(external: External) -> tuple[Status, str, str]:
    label = f"the external {external.name} ({external.prefix or external.module})"
    if external.prefix and _has_nvcc(external.prefix):
        return Status.PASSED, f"DeepSpeed has the nvcc of {label}", ""
    if external.bin_dirs and os.path.isdir(external.prefix or ""):
        remedy = "give the external the prefix of a whole CUDA toolkit"
        return Status.FAILED, f"DeepSpeed needs nvcc, and {label} has no bin/nvcc", remedy
    message = f"this host cannot see {label}, which must give DeepSpeed its nvcc"
    return Status.SKIPPED, message, WHERE_IT_IS


def _has_nvcc(home: str) -> bool:
    """Return whether a directory has a real `bin/nvcc`.

    conda-forge's nvcc_linux-64 holds only a script around the nvcc of another toolkit.
    """
    with suppress(OSError), open(f"{home}/bin/nvcc", "rb") as file:
        start = file.read(4096)
        is_wrapper = start.startswith(b"#!") and b"CUDA_HOME" in start
        return os.access(file.name, os.X_OK) and not is_wrapper
    return False


def check_built(inspection: Inspection) -> list[Result]:
    """Check that each package that was built from source has what it says it needs.

    `lock` asks the source on another Python, or cannot ask it at all, so only the build knows.
    """
    subject, lock = inspection.subject, inspection.subject.lock
    if lock is None or not any(package.needs_build for package in lock.pip.values()):
        return []
    if subject.how_to_finish:  # Its sources are not built yet.
        return []
    findings = list(_missing_requirements(subject, lock))
    return or_passed("built", findings, "what was built from source has its dependencies")


def _missing_requirements(subject: Subject, lock: Lock) -> Iterator[Result]:
    from envbuild.fetch.metadata import readable_requirements
    from envbuild.fetch.target_python import target_markers

    found = distributions(path=list(map(str, subject.all_site_packages)))
    installed = {canonical_name(each.metadata["Name"] or ""): each for each in found}
    present = {*installed, *lock.pip, *lock.provided, *map(canonical_name, lock.conda)}
    markers = target_markers(lock.conda["python"].version, subject.target.arch) | {"extra": ""}
    built = [name for name in installed if name in lock.pip and lock.pip[name].needs_build]
    for name in built:
        for need in readable_requirements(installed[name].requires or []):
            applies = need.marker is None or need.marker.evaluate(markers)
            if applies and canonical_name(need.name) not in present:
                message = f"{name} needs {need.name}, which the environment lacks"
                remedy = f"list {need.name} under `pip`"
                yield Result(
                    "built", Status.WARNING, message, remedy, need.name, name, unproven=True
                )
