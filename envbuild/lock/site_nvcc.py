"""Lending a target's external CUDA to a stack whose DeepSpeed would otherwise have no nvcc."""

from collections.abc import Callable
from dataclasses import replace

from envbuild.knowledge.gpus import CPU
from envbuild.lock.model import Lock
from envbuild.model.externals import External, external_cuda
from envbuild.model.fit import incompatibility
from envbuild.model.stack import Stack

# Not nvcc_linux-64, which is only a script around the nvcc of another toolkit.
_HOLD_NVCC = {"cuda-nvcc", "cuda-nvcc-tools", "cudatoolkit-dev"}


def with_site_nvcc(stack: Stack, cuda: External | None, lock: Callable[[], Lock]) -> Stack:
    """Return the stack as if it `uses` the target's `cuda`, if the packages of `lock` need that.

    The lock is asked for last, since most targets have no CUDA to lend.
    """
    used = tuple(each for each in stack.target.externals if each.name in stack.uses)
    if cuda is None or external_cuda(used):
        return stack
    lending = replace(stack.target, externals=(*used, cuda))
    is_lent = (
        stack.accelerator.cuda != CPU
        and stack.target.gpus != ()
        and "CUDA_HOME" not in dict(stack.activation.env)
        and not incompatibility(stack.opence, stack.accelerator, lending)
        and _lacks_nvcc(lock())
    )
    return replace(stack, target=lending if is_lent else replace(lending, externals=used))


def _lacks_nvcc(lock: Lock) -> bool:
    has_deepspeed = "deepspeed" in lock.frameworks or "deepspeed" in lock.pip
    return has_deepspeed and _HOLD_NVCC.isdisjoint(lock.conda)
