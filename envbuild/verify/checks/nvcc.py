"""The `nvcc` check: on a GPU, DeepSpeed runs nvcc when it is imported, and to build its kernels.

It is static, because the host that checks seldom has a GPU, and its own nvcc proves nothing.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from envbuild.activation.stored import search_path
from envbuild.model.externals import External, external_cuda
from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import WHERE_IT_IS
from envbuild.verify.results import Result, Status
from envbuild.verify.subject import Subject

_DECLARE = "add cuda-nvcc to the recipe, or give the target an external of the variant's CUDA"


def check_nvcc(inspection: Inspection) -> Iterator[Result]:
    status, message, remedy = _verdict(inspection.subject)
    is_lacking = status is Status.WARNING
    yield Result("nvcc", status, message, remedy, "bin/nvcc", "deepspeed", unproven=is_lacking)


def _verdict(subject: Subject) -> tuple[Status, str, str]:
    if _has_nvcc(str(subject.path)):
        return Status.PASSED, "DeepSpeed has the environment's nvcc", ""
    if external := external_cuda(subject.externals):
        return _of_external(external)
    for home in search_path(subject.prefix, "CUDA_HOME") if subject.lock else ():
        if _has_nvcc(home):
            return Status.PASSED, f"DeepSpeed has {home}/bin/nvcc", ""
    message = (
        "DeepSpeed needs nvcc on a GPU, and neither the environment nor an external has it: "
        "a job fails unless its user has loaded a CUDA toolkit"
    )
    return Status.WARNING, message, _DECLARE


def _of_external(external: External) -> tuple[Status, str, str]:
    label = f"the external {external.name} ({external.prefix or external.module})"
    if external.prefix and _has_nvcc(external.prefix):
        return Status.PASSED, f"DeepSpeed has the nvcc of {label}", ""
    if external.bin_dirs and os.path.isdir(external.prefix or ""):
        remedy = "give the external the prefix of a whole CUDA toolkit"
        return Status.FAILED, f"DeepSpeed needs nvcc, and {label} has no bin/nvcc", remedy
    message = f"this host cannot see {label}, which must give DeepSpeed its nvcc"
    return Status.SKIPPED, message, WHERE_IT_IS


def _has_nvcc(home: str) -> bool:
    """conda-forge's nvcc_linux-64 holds only a script around the nvcc of another toolkit."""
    with suppress(OSError), open(f"{home}/bin/nvcc", "rb") as file:
        start = file.read(4096)
        is_wrapper = start.startswith(b"#!") and b"CUDA_HOME" in start
        return os.access(file.name, os.X_OK) and not is_wrapper
    return False


def _applies(subject: Subject) -> bool:
    has_gpus = subject.cuda is not None and subject.target.gpus != ()
    return has_gpus and "deepspeed" in subject.framework_modules


CHECK = Check(check_nvcc, _applies, rank=55)
