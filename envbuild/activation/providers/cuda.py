"""The prefix's CUDA, and the target's GPUs."""

from contextlib import suppress
from pathlib import Path

from envbuild.activation.model import Condition, Step, capture_step
from envbuild.activation.render.program import bash_command
from envbuild.activation.subject import Provider, Subject
from envbuild.knowledge.gpus import CPU

_NVCC = "bin/nvcc"
_NO_NVCC_ON_PATH = Condition("program", (("nvcc",),), negated=True)


def _steps(subject: Subject) -> list[Step]:
    lock = subject.stored.lock
    steps = subject.if_it_has([_NVCC], _own_compiler(subject))
    if lock.conda.keys() & {"cudatoolkit", "cuda-cudart"}:
        # These hold no compiler, so any toolkit that has one is the better home.
        steps.append(Step("default", "CUDA_HOME", subject.home, (_NO_NVCC_ON_PATH,)))
    if lock.stack.cuda != CPU and (gpus := lock.stack.target.gpus):
        steps.append(Step("set", "TORCH_CUDA_ARCH_LIST", (";".join(gpus),)))
    return steps


def _own_compiler(subject: Subject) -> list[Step]:
    if subject.path is None:
        return [capture_step(bash_command("offer_cuda_home", subject.home))]
    return [] if _is_wrapper(subject.path / _NVCC) else [Step("set", "CUDA_HOME", subject.home)]


def _is_wrapper(nvcc: Path) -> bool:
    """A script around $CUDA_HOME's nvcc would call itself if that were the prefix."""
    with suppress(OSError), nvcc.open("rb") as file:
        start = file.read(4096)
        return start.startswith(b"#!") and b"CUDA_HOME" in start
    return False


PROVIDER = Provider(80, _steps)
