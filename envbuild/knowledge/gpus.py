"""GPU models and their architectures, and the code that each runs.

An architecture is written as NVIDIA's compute capability ("7.0"), AMD's LLVM target ("gfx90a"), or
Intel's device name ("pvc").
"""

import re

from envbuild.knowledge.accelerators import Vendor
from envbuild.util.versions import numbers

# The `cuda` of a variant that does not use CUDA.
CPU = "none"

# Messages call an architecture after its first model.
GPU_ARCHITECTURES = {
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
    "gb200": "10.0",
    "b300": "10.3",
    "gb300": "10.3",
    "mi50": "gfx906",
    "mi60": "gfx906",
    "mi100": "gfx908",
    "mi250x": "gfx90a",
    "mi250": "gfx90a",
    "mi210": "gfx90a",
    "mi300": "gfx942",
    "mi300a": "gfx942",
    "mi300x": "gfx942",
    "mi325x": "gfx942",
    "mi350x": "gfx950",
    "mi355x": "gfx950",
    "max1550": "pvc",
    "max1350": "pvc",
    "max1100": "pvc",
}
# Other GPUs are given by their architecture. Intel's are the device names of its compiler, ocloc.
_NVIDIA_ARCHITECTURE = re.compile(r"(?:sm_?)?([1-9]\d?)\.?(\d)")
_AMD_ARCHITECTURE = re.compile(r"gfx(?:[6-9]|1\d)\d[\da-f]")
_INTEL_ARCHITECTURES = ("pvc", "dg2", "bmg")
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


def architecture_of(gpu: str) -> str | None:
    """Return the architecture of a GPU, as of "v100", "sm_70", "Tesla V100-SXM2" or "gfx90a"."""
    gpu = gpu.lower()
    if number := _NVIDIA_ARCHITECTURE.fullmatch(gpu):
        return f"{number[1]}.{number[2]}"
    if _AMD_ARCHITECTURE.fullmatch(gpu) or gpu in _INTEL_ARCHITECTURES:
        return gpu
    return GPU_ARCHITECTURES.get(model_in(gpu) or "")


def model_in(name: str) -> str | None:
    """Return the known model that a GPU's name holds, as "v100" for "Tesla V100-SXM2"."""
    words = re.findall(r"[a-z]+\d+[sax]?", joined_model_numbers(name.lower()))
    return next((word for word in words if word in GPU_ARCHITECTURES), None)


def joined_model_numbers(text: str) -> str:
    """Write "max 1550" and "mi-250x" each as one word."""
    return re.sub(r"\b(max|mi)[ _-](?=\d)", r"\1", text)


def vendor_of(architecture: str) -> Vendor:
    if architecture in _INTEL_ARCHITECTURES:
        return Vendor.INTEL
    return Vendor.AMD if architecture.startswith("gfx") else Vendor.NVIDIA


def runs_natively(built_for: str, gpu: str) -> bool:
    """Return whether a GPU runs the machine code that was built for a capability.

    It must have the same major capability, and an equal or later minor one.
    """
    return numbers(built_for)[0] == numbers(gpu)[0] and numbers(built_for) <= numbers(gpu)


def describe_gpu(architecture: str) -> str:
    """Return an architecture as messages show it, such as "V100 (sm_70)" or "MI300 (gfx942)"."""
    name = next((name for name, own in GPU_ARCHITECTURES.items() if own == architecture), "GPU")
    is_nvidia = vendor_of(architecture) is Vendor.NVIDIA
    return (
        f"{name.upper()} ({'sm_' + architecture.replace('.', '') if is_nvidia else architecture})"
    )


def cuda_has_dropped(cuda: str, gpu: str) -> bool:
    """Return whether this version of CUDA no longer supports GPUs of this capability."""
    floors = [oldest for major, oldest in _OLDEST_CAPABILITY.items() if major <= numbers(cuda)[0]]
    return bool(floors) and numbers(gpu) < numbers(floors[-1])


def driver_for_ptx(isa: tuple[int, int]) -> str:
    """Return the CUDA version of the oldest driver that compiles this version of PTX."""
    return _CUDA_OF_PTX.get(isa, f"{isa[0] + 4}.{isa[1]}" if isa[0] > 6 else "8.0")
