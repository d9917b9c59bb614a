"""AvailableBuild wheels to the CUDA driver of the target."""

from typing import NamedTuple

from envbuild.errors import abridge
from envbuild.knowledge.gpu_wheels import named_for, ruling_out
from envbuild.knowledge.gpus import CPU
from envbuild.lock.model import Lock
from envbuild.model.stack import Stack
from envbuild.util.versions import numbers


class CudaUse(NamedTuple):
    major: int
    otherwise: str


def cuda_use(name: str, version: str) -> CudaUse | None:
    shown = named_for(name, version)
    is_cuda = shown and shown.cuda != CPU
    return CudaUse(shown.major or 0, ruling_out(name, version)) if shown and is_cuda else None


def is_enforced(stack: Stack) -> bool:
    """Return whether wheels must suit the driver.

    A CPU variant works without the driver, and a driver that is not stated may be a new one.
    """
    return stack.cuda != CPU and stack.target.cuda_driver is not None


def beyond_driver(stack: Stack, name: str, version: str) -> CudaUse | None:
    """Return a release's use of CUDA if the driver is too old for it.

    A driver runs every minor version of its own major one.
    """
    newest, use = stack.target.cuda_driver or stack.cuda, cuda_use(name, version)
    return use if use and newest != CPU and use.major > numbers(newest)[0] else None


def describe(stack: Stack, releases: dict[str, CudaUse]) -> str:
    """Say which releases need a newer driver than the stack has."""
    target = stack.target
    known = (
        f"{target.label} has one for CUDA {target.cuda_driver}"
        if target.cuda_driver
        else f"this variant is for CUDA {stack.cuda}"
    )
    major = max(use.major for use in releases.values())
    return f"CUDA {major} ({abridge(releases, 3)}) needs a newer driver, and {known}"


def driver_fault(lock: Lock) -> str | None:
    """Say which locked wheels need a newer driver, if any do."""
    found = {
        str(package): use
        for package in lock.pip.values()
        if (use := beyond_driver(lock.stack, package.name, package.version))
    }
    return describe(lock.stack, found) if found else None
