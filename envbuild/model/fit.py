"""Whether a variant can work on a target, judged before any solve."""

from envbuild.knowledge import opence
from envbuild.knowledge.gpus import CPU, describe_gpu, runs_natively
from envbuild.model.target import Target
from envbuild.util.versions import numbers

_RHEL8_GLIBC = (2, 28)


def incompatibility(release: str | None, cuda: str, target: Target) -> str | None:
    """Why the variant cannot run on the target, or None."""
    old_system = numbers(target.glibc) < _RHEL8_GLIBC
    has_glibc = f"{target.label} has glibc {target.glibc}"
    if release and old_system and opence.is_at_least(release, 1, 11):
        return f"Open-CE {release} needs RHEL 8 (glibc 2.28), and {has_glibc}"
    if cuda == CPU:
        return None
    # From CUDA 11 on, a driver runs every minor version of its own major one.
    if _is_beyond_driver(cuda, target) and not _shares_major(cuda, target):
        return f"CUDA {cuda} is beyond the driver of {target.label} (CUDA {target.cuda_driver})"
    if target.arch == "ppc64le" and old_system and numbers(cuda) >= (11,):
        return f"CUDA {cuda} on POWER needs RHEL 8 (glibc 2.28), and {has_glibc}"
    build = opence.build_of(release, cuda)
    if build and build.capabilities:
        for gpu in target.gpus or ():
            if not any(runs_natively(built, gpu) for built in build.capabilities):
                return (
                    f"Open-CE {release} with CUDA {cuda} has no code for the "
                    f"{describe_gpu(gpu)} of {target.label}"
                )
    return None


def caution(cuda: str, target: Target) -> str | None:
    """What may go wrong with a variant that does fit."""
    if cuda != CPU and target.gpus == ():
        return f"{target.label} has no NVIDIA GPU, so CUDA {cuda} will go unused"
    if cuda != CPU and _is_beyond_driver(cuda, target):
        return (
            f"CUDA {cuda} is newer than the driver of {target.label} (CUDA {target.cuda_driver}): "
            "native code runs, but PTX and newer driver features do not"
        )
    return None


def _is_beyond_driver(cuda: str, target: Target) -> bool:
    driver = target.cuda_driver
    return driver is not None and (*numbers(cuda), 0)[:2] > (*numbers(driver), 0)[:2]


def _shares_major(cuda: str, target: Target) -> bool:
    return 11 <= numbers(cuda)[0] == numbers(target.cuda_driver or "0")[0]
