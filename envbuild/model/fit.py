"""Whether a variant can work on a target, judged before any solve."""

from envbuild.knowledge import opence
from envbuild.knowledge.accelerators import Accelerator, Vendor, maker_of
from envbuild.knowledge.gpus import CPU, cuda_has_dropped, describe_gpu, runs_natively
from envbuild.model.externals import external_cuda
from envbuild.model.target import Target
from envbuild.util.versions import agree, minor_version, numbers

_RHEL8_GLIBC = (2, 28)


def incompatibility(release: str | None, accelerator: Accelerator, target: Target) -> str | None:
    """Return why a variant cannot run on the target, or None if it can."""
    old_system = numbers(target.glibc) < _RHEL8_GLIBC
    has_glibc = f"{target.label} has glibc {target.glibc}"
    if release and old_system and opence.is_at_least(release, 1, 11):
        return f"Open-CE {release} needs RHEL 8 (glibc 2.28), and {has_glibc}"
    if is_for_other_gpus(accelerator, target):
        has = ", ".join(map(describe_gpu, target.gpus or ()))
        return (
            f"{accelerator} needs {maker_of(accelerator.vendor)} GPUs, and {target.label} has {has}"
        )
    if (cuda := accelerator.cuda) == CPU:
        return None
    if _is_beyond_driver(cuda, target) and not _is_compatible(cuda, str(target.cuda_driver)):
        return f"CUDA {cuda} is beyond the driver of {target.label} (CUDA {target.cuda_driver})"
    if _is_old_power(target) and numbers(cuda) >= (12,):
        return f"CUDA {cuda} on POWER needs RHEL 8 (glibc 2.28), and {has_glibc}"
    site = external_cuda(target.externals)
    if site and site.version and not _is_compatible(cuda, site.version):
        return (
            f"CUDA {cuda} does not suit CUDA {site.version}, "
            f"the external '{site.name}' of {target.label}"
        )
    built = opence.capabilities(release, cuda)
    for gpu in target.gpus or ():
        if cuda_has_dropped(cuda, gpu):
            return f"CUDA {cuda} no longer supports the {describe_gpu(gpu)} of {target.label}"
        if built and not any(runs_natively(level, gpu) for level in built):
            return (
                f"Open-CE {release} with CUDA {cuda} has no code for the "
                f"{describe_gpu(gpu)} of {target.label}"
            )
    return None


def is_for_other_gpus(accelerator: Accelerator, target: Target) -> bool:
    """Return whether the target has GPUs, and they are another vendor's."""
    return accelerator.is_gpu and target.vendor not in (None, Vendor.NONE, accelerator.vendor)


def way_to_gpus(target: Target) -> str:
    """Return the line that a recipe needs for the target's GPUs."""
    vendor = target.vendor or Vendor.NVIDIA
    return f"for {maker_of(vendor)} GPUs, add `{Accelerator(vendor).setting}` to the recipe"


def caution(accelerator: Accelerator, target: Target) -> str | None:
    """Return what may go wrong with a variant that does fit."""
    if accelerator.is_gpu and target.gpus == ():
        maker = maker_of(accelerator.vendor)
        return f"{target.label} has no {maker} GPU, so {accelerator} will go unused"
    if (cuda := accelerator.cuda) == CPU:
        return None
    doubts = []
    if _is_beyond_driver(cuda, target) and _is_compatible(cuda, str(target.cuda_driver)):
        doubts.append(
            f"CUDA {cuda} is newer than the driver of {target.label} (CUDA {target.cuda_driver}): "
            "native code runs, but PTX and newer driver features do not"
        )
    if is_disputed(cuda, target):
        doubts.append(
            f"CUDA {cuda} on POWER may need RHEL 8 (glibc 2.28), and {target.label} has glibc "
            f"{target.glibc}: the sources disagree, so run `envbuild verify` on a node"
        )
    site = external_cuda(target.externals)
    if site and site.version and not agree(minor_version(cuda), site.version):
        doubts.append(
            f"the external '{site.name}' is CUDA {site.version}, and the packages are built for "
            f"{cuda}: some builds, such as DeepSpeed's, refuse another minor version"
        )
    return "; ".join(doubts) or None


def is_disputed(cuda: str, target: Target) -> bool:
    """Return whether this is CUDA 11 for RHEL 7 on POWER, on which OSU and Open-CE disagree."""
    return _is_old_power(target) and numbers(cuda) >= (11,)


def _is_old_power(target: Target) -> bool:
    return target.arch == "ppc64le" and numbers(target.glibc) < _RHEL8_GLIBC


def _is_compatible(cuda: str, other: str) -> bool:
    """Return whether two CUDA versions stand in for each other, as within a major from 11 on."""
    return 11 <= numbers(cuda)[0] == numbers(other)[0] or agree(minor_version(cuda), other)


def _is_beyond_driver(cuda: str, target: Target) -> bool:
    driver = target.cuda_driver
    return driver is not None and (*numbers(cuda), 0)[:2] > (*numbers(driver), 0)[:2]
