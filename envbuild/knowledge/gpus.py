"""NVIDIA GPUs and CUDA: the code that each GPU runs, and the CUDA that a wheel is built for."""

import re
from typing import NamedTuple

from envbuild.util.versions import numbers

# The `cuda` of a variant that uses no GPU.
CPU = "none"

GPU_CAPABILITIES = {
    "k80": "3.7",
    "p100": "6.0",
    "p40": "6.1",
    "v100": "7.0",
    "t4": "7.5",
    "a100": "8.0",
    "a30": "8.0",
    "a10": "8.6",
    "a40": "8.6",
    "l4": "8.9",
    "l40": "8.9",
    "l40s": "8.9",
    "h100": "9.0",
    "h200": "9.0",
    "gh200": "9.0",
    "b200": "10.0",
}
# The oldest capability that each major version of CUDA supports.
_OLDEST_CAPABILITY = {9: "3.0", 11: "3.5", 12: "5.0", 13: "7.5"}
# Elsewhere PTX x.y came with CUDA (x + 4).y.
_CUDA_OF_PTX = {
    (6, 0): "9.0",
    (6, 1): "9.1",
    (6, 2): "9.2",
    (6, 3): "10.0",
    (6, 4): "10.1",
    (6, 5): "10.2",
    (8, 6): "12.7",
    (8, 7): "12.8",
    (8, 8): "12.9",
}

# How a wheel shows its CUDA release.
# As in nvidia-cudnn-cu12, cupy-cuda12x, cupy-cuda102 and jax-cuda12-plugin.
_IN_NAME = re.compile(r"-cu(?:da)?(1\d)[\dx]?(?:-|$)")
# As in torch 2.5.1+cu124 and jaxlib 0.4.7+cuda11.cudnn86.
_IN_LOCAL_VERSION = re.compile(r"\+(?:.*\.)?(?:\w*?)cu(?:da)?(1\d)")
# From CUDA 13 on, NVIDIA's wheels have no suffix. These are numbered as the toolkit is.
_NUMBERED_AS_TOOLKIT = re.compile(
    r"nvidia-(cuda-[a-z-]+|cublas|npp|nvfatbin|nvjitlink|nvjpeg|nvml-dev|nvptxcompiler|nvtx|nvvm)"
    r"|cuda-(toolkit|bindings|python)"
)


def capability(gpu: str) -> str | None:
    """Return the compute capability, such as "7.0", of "v100", "sm_70" or "Tesla V100-SXM2"."""
    gpu = gpu.lower()
    if number := re.fullmatch(r"(?:sm_?)?([1-9]\d?)\.?(\d)", gpu):
        return f"{number[1]}.{number[2]}"
    words = re.findall(r"[a-z]+\d+s?", gpu)
    return next((GPU_CAPABILITIES[word] for word in words if word in GPU_CAPABILITIES), None)


def runs_natively(built_for: str, gpu: str) -> bool:
    """Return whether a GPU runs the machine code that was built for a capability.

    It must have the same major capability, and an equal or later minor one.
    """
    return numbers(built_for)[0] == numbers(gpu)[0] and numbers(built_for) <= numbers(gpu)


def describe_gpu(capability: str) -> str:
    """Return a capability as messages show it, such as "V100 (sm_70)"."""
    name = next((name for name, level in GPU_CAPABILITIES.items() if level == capability), "GPU")
    return f"{name.upper()} (sm_{capability.replace('.', '')})"


def cuda_has_dropped(cuda: str, gpu: str) -> bool:
    """Return whether this version of CUDA no longer supports GPUs of this capability."""
    floors = [oldest for major, oldest in _OLDEST_CAPABILITY.items() if major <= numbers(cuda)[0]]
    return bool(floors) and numbers(gpu) < numbers(floors[-1])


def driver_for_ptx(isa: tuple[int, int]) -> str:
    """Return the CUDA version of the oldest driver that compiles this version of PTX."""
    return _CUDA_OF_PTX.get(isa, f"{isa[0] + 4}.{isa[1]}" if isa[0] > 6 else "8.0")


class CudaUse(NamedTuple):
    """The major CUDA release that a wheel is built for.

    `otherwise` is a pip constraint that rules out this wheel and those like it.
    """

    major: int
    otherwise: str


def cuda_use(name: str, version: str) -> CudaUse | None:
    """Return the CUDA release that a wheel's name or version shows, if it shows one."""
    if found := _IN_NAME.search(name):
        return CudaUse(int(found[1]), f"{name}<0")
    if found := _IN_LOCAL_VERSION.search(version):
        return CudaUse(int(found[1]), f"{name}!={version}")
    if _NUMBERED_AS_TOOLKIT.fullmatch(name) and (found := re.match(r"(1\d)\.", version)):
        return CudaUse(int(found[1]), f"{name}<{found[1]}")
    return None
