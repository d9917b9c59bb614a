"""NVIDIA GPUs: their names, and the code that each runs."""

import re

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


def capability(gpu: str) -> str | None:
    """The compute capability, such as "7.0", of "v100", "7.0", "sm_70" or "Tesla V100-SXM2"."""
    gpu = gpu.lower()
    if number := re.fullmatch(r"(?:sm_?)?([1-9]\d?)\.?(\d)", gpu):
        return f"{number[1]}.{number[2]}"
    words = re.findall(r"[a-z]+\d+s?", gpu)
    return next((GPU_CAPABILITIES[word] for word in words if word in GPU_CAPABILITIES), None)


def runs_natively(built_for: str, gpu: str) -> bool:
    """Machine code runs on GPUs of the same major capability and an equal or later minor one."""
    return numbers(built_for)[0] == numbers(gpu)[0] and numbers(built_for) <= numbers(gpu)


def describe_gpu(capability: str) -> str:
    name = next((name for name, level in GPU_CAPABILITIES.items() if level == capability), "GPU")
    return f"{name.upper()} (sm_{capability.replace('.', '')})"
