"""What the names, versions and requirements of wheels tell of the GPUs that they are built for."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envbuild.knowledge.accelerators import CPU_ONLY, XPU, Accelerator, Vendor
from envbuild.util.versions import minor_version, numbers


class WheelFramework(NamedTuple):
    """A framework as pip installs it.

    `core` matches the distributions that hold its compiled code, and `plugins` those that add GPUs
    to it. `asked_as` is the pip line that gives it a vendor's GPUs, where that is not its own name.
    """

    module: str
    core: str
    plugins: str
    asked_as: Mapping[Vendor, str]


WHEEL_FRAMEWORKS = (
    WheelFramework("torch", "torch", "intel-extension-for-pytorch", {}),
    WheelFramework(
        "jax",
        "jaxlib",
        r"jax-(cuda|rocm)\d+-plugin|intel-extension-for-openxla",
        {
            Vendor.NVIDIA: "jax[cuda{major}]",
            Vendor.AMD: "jax[rocm]",
            Vendor.INTEL: "intel-extension-for-openxla",
            Vendor.NONE: "jax[cpu]",
        },
    ),
    WheelFramework(
        "tensorflow",
        "(tensorflow|tf-nightly)(-cpu|-gpu|-rocm)?",
        "intel-extension-for-tensorflow",
        {
            Vendor.NVIDIA: "tensorflow[and-cuda]",
            Vendor.AMD: "tensorflow-rocm",
            Vendor.INTEL: "intel-extension-for-tensorflow[xpu]",
            Vendor.NONE: "tensorflow-cpu",
        },
    ),
)

# As in nvidia-cudnn-cu12, cupy-cuda12x, cupy-cuda102 and jax-cuda12-plugin.
_CUDA_IN_NAME = re.compile(r"-cu(?:da)?(1\d)[\dx]?(?:-|$)")
# As in jax-rocm60-plugin, jax-rocm7-pjrt, cupy-rocm-5-0 and pytorch-triton-rocm.
_ROCM_IN_NAME = re.compile(r"(?:^rocm-sdk|-rocm)(?:-?(\d)\d?)?(?:-|$)")
_XPU_IN_NAME = re.compile(r"-xpu$|^intel-sycl-rt$|^intel-extension-for-(openxla|tensorflow)$")
# As in 2.5.1+cu124, 0.4.7+cuda11.cudnn86, 2.1.2+pt27cu126, 2.8.0+rocm6.4 and 2.8.0+cpu.cxx11.abi.
_CUDA_IN_LOCAL = re.compile(r"cu(?:da)?(1\d|[89])(?:\.?(\d))?(?!\d)")
_ROCM_IN_LOCAL = re.compile(r"rocm(\d)\.?(\d)?")
# From CUDA 13 on, NVIDIA's wheels have no suffix. These are numbered as the toolkit is.
_NUMBERED_AS_TOOLKIT = re.compile(
    r"nvidia-(cuda-[a-z-]+|cublas|npp|nvfatbin|nvjitlink|nvjpeg|nvml-dev|nvptxcompiler|nvtx|nvvm)"
    r"|cuda-(toolkit|bindings|python)"
)
_RUNTIME = re.compile(r"nvidia-cuda-runtime(-cu\d+)?|cuda-toolkit|rocm-sdk-core")
# Libraries that gave up old GPUs within a major version of CUDA: the first release that did, and
# the oldest capability that it has code for.
_RAISED_FLOORS = {"nvidia-cudnn-cu12": ("9.11", "7.5")}


def wheel_framework(name: str) -> WheelFramework | None:
    """Return the framework whose compiled code this distribution holds."""
    return next((each for each in WHEEL_FRAMEWORKS if re.fullmatch(each.core, name)), None)


def tagged_for(version: str) -> Accelerator | None:
    """Return the accelerator that a local version names, as `+cu126` or `+cpu` do."""
    local = version.lower().partition("+")[2]
    for vendor, pattern in ((Vendor.NVIDIA, _CUDA_IN_LOCAL), (Vendor.AMD, _ROCM_IN_LOCAL)):
        if found := pattern.search(local):
            return Accelerator(vendor, ".".join(filter(None, found.groups())))
    return XPU if "xpu" in local else CPU_ONLY if "cpu" in local else None


def named_for(name: str, version: str) -> Accelerator | None:
    """Return the accelerator that a wheel's name or version shows, if it shows one."""
    if tagged := tagged_for(version):
        return tagged
    in_name = _CUDA_IN_NAME.search(name)
    if _RUNTIME.fullmatch(name) and version:
        vendor = Vendor.AMD if name.startswith("rocm") else Vendor.NVIDIA
        if not in_name or version.startswith(f"{in_name[1]}."):
            return Accelerator(vendor, minor_version(version))
    if in_name:
        return Accelerator(Vendor.NVIDIA, in_name[1])
    if _NUMBERED_AS_TOOLKIT.fullmatch(name) and (found := re.match(r"(1\d)\.", version)):
        return Accelerator(Vendor.NVIDIA, found[1])
    if found := _ROCM_IN_NAME.search(name):
        return Accelerator(Vendor.AMD, found[1] or "")
    return XPU if _XPU_IN_NAME.search(name) else None


def ruling_out(name: str, version: str) -> str:
    """Return a pip constraint against a CUDA wheel, and those of its name for the same CUDA."""
    if tagged_for(version):
        return f"{name}!={version}"
    return f"{name}<0" if _CUDA_IN_NAME.search(name) else f"{name}<{numbers(version)[0]}"


def first_release_without(name: str, gpu: str) -> str | None:
    """Return the release from which a library has no code for this NVIDIA GPU, if there is one."""
    release, oldest = _RAISED_FLOORS.get(name, (None, "0"))
    return release if numbers(gpu) < numbers(oldest) else None


def most_telling(shown: Iterable[Accelerator | None]) -> Accelerator | None:
    """Return the GPU that several wheels show: the newest major version, in the most detail."""
    gpus = [each for each in shown if each and each.is_gpu]
    return max(gpus, key=lambda each: (each.major or 0, numbers(each.version)), default=None)


def bundled_cuda(name: str, version: str, arch: str) -> Accelerator | None:
    """Return the CUDA of a framework's release from before its requirements showed that."""
    release = numbers(version)[:2]
    if arch != "x86_64" or "+" in version:
        return None
    if name == "torch" and (1, 5) <= release < (1, 13):
        return Accelerator(Vendor.NVIDIA, "10.2")
    if name in ("tensorflow", "tensorflow-gpu") and (2, 1) <= release < (2, 15):
        return Accelerator(Vendor.NVIDIA, "10.1" if release < (2, 4) else "11")
    return None
