"""What the names, versions and requirements of wheels tell of the GPUs that they are built for."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envbuild.knowledge.accelerators import CPU_ONLY, XPU, Accelerator, Vendor
from envbuild.util.versions import minor_version, numbers


class WheelFramework(NamedTuple):
    """A framework as pip installs it.

    `core` matches the distributions that hold its compiled code, and `plugins` those that add GPUs
    to it. `in_conda` matches conda's packages of it. `asked_as` is the pip line that gives it a
    vendor's GPUs, where that is not its own name.
    """

    module: str
    core: str
    plugins: str
    in_conda: str
    asked_as: Mapping[Vendor, str]


TORCH = WheelFramework(
    "torch", "torch", "intel-extension-for-pytorch", "(py|lib)torch(-base|-cpu|-gpu)?", {}
)
JAX = WheelFramework(
    "jax",
    "jaxlib",
    r"jax-(cuda\d+|rocm\d+|oneapi)-plugin|intel-extension-for-openxla",
    "jax(lib)?",
    {
        Vendor.NVIDIA: "jax[cuda{major}]",
        Vendor.AMD: "jax[rocm]",
        Vendor.INTEL: "jax[oneapi]",
        Vendor.NONE: "jax[cpu]",
    },
)
TENSORFLOW = WheelFramework(
    "tensorflow",
    "(tensorflow|tf-nightly)(-cpu|-gpu|-rocm)?",
    "intel-extension-for-tensorflow",
    "(lib)?tensorflow(-base|-cpu|-gpu|_cc|_framework)?",
    {
        Vendor.NVIDIA: "tensorflow[and-cuda]",
        Vendor.AMD: "tensorflow-rocm",
        Vendor.INTEL: "intel-extension-for-tensorflow[xpu]",
        Vendor.NONE: "tensorflow-cpu",
    },
)
WHEEL_FRAMEWORKS = (TORCH, JAX, TENSORFLOW)

# The bundled name of the index that has PyTorch's builds for each accelerator.
TORCH_INDEX = "pytorch"
TORCH_GPU_LIBRARIES = {
    "torch/lib/libtorch_cuda.so": Vendor.NVIDIA,
    "torch/lib/libtorch_hip.so": Vendor.AMD,
    "torch/lib/libtorch_xpu.so": Vendor.INTEL,
}
# Libraries that are released with PyTorch 2.N: their major version, and their minor one less N.
RELEASED_WITH_TORCH = {"torchaudio": (2, 0), "torchvision": (0, 15)}
# In bytes. PyTorch's wheels for CPUs are under 200 MB, and those with CUDA code over 400 MB.
SMALLEST_GPU_TORCH = 300_000_000

# As in nvidia-cudnn-cu12, cupy-cuda12x, cupy-cuda102 and jax-cuda12-plugin.
_CUDA_IN_NAME = re.compile(r"-cu(?:da)?(1\d)[\dx]?(?:-|$)")
# As in jax-rocm60-plugin, jax-rocm7-pjrt, cupy-rocm-5-0 and pytorch-triton-rocm.
_ROCM_IN_NAME = re.compile(r"(?:^rocm-sdk|-rocm)(?:-?(1\d|\d)\d?)?(?:-|$)")
_XPU_IN_NAME = re.compile(
    r"-xpu$|^jax-oneapi-|^intel-sycl-rt$|^intel-extension-for-(openxla|tensorflow)$"
)
# As in 2.5.1+cu124, 0.4.7+cuda11.cudnn86, 2.1.2+pt27cu126, 2.8.0+rocm6.4 and 2.8.0+cpu.cxx11.abi.
_CUDA_IN_LOCAL = re.compile(r"cu(?:da)?(1\d|[89])(?:\.?(\d))?(?!\d)")
_ROCM_IN_LOCAL = re.compile(r"rocm(1\d|\d)\.?(\d+)?")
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


def framework_in(package: str) -> WheelFramework | None:
    """Return the framework that a wheel or a conda package is part of."""
    for each in WHEEL_FRAMEWORKS:
        if re.fullmatch(f"{each.core}|{each.plugins}|{each.in_conda}", package):
            return each
    return None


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
    """Return a pip constraint against a library's releases for the same CUDA, or a later one."""
    return f"{name}<0" if _CUDA_IN_NAME.search(name) else f"{name}<{numbers(version)[0]}"


def first_release_without(name: str, gpu: str) -> str | None:
    """Return the release from which a library has no code for this NVIDIA GPU, if there is one."""
    release, oldest = _RAISED_FLOORS.get(name, (None, "0"))
    return release if numbers(gpu) < numbers(oldest) else None


def first_release_after(name: str, torch: str) -> str | None:
    """Return the first release of a library of PyTorch's that is built for a later PyTorch.

    Their metadata does not always say so.
    """
    release = numbers(torch)[:2]
    if name not in RELEASED_WITH_TORCH or release[:1] != (2,) or not release[1:]:
        return None
    major, offset = RELEASED_WITH_TORCH[name]
    return f"{major}.{release[1] + offset + 1}"


def most_telling(shown: Iterable[Accelerator | None]) -> Accelerator | None:
    """Return the GPU that several wheels show: the newest major version, in the most detail."""
    gpus = [each for each in shown if each and each.is_gpu]
    return max(gpus, key=lambda each: (each.major or 0, numbers(each.version)), default=None)


def plugin_in(framework: WheelFramework, versions: Mapping[str, str]) -> Accelerator | None:
    """Return the GPUs that a plugin among these distributions gives to the framework."""
    plugins = (name for name in versions if re.fullmatch(framework.plugins, name))
    return most_telling(named_for(name, versions[name]) for name in plugins)


def with_runtime_version(shown: Accelerator, versions: Mapping[str, str]) -> Accelerator:
    """Add the minor version that the runtime among these distributions has, if `shown` lacks it."""
    runtimes = (named_for(name, at) for name, at in versions.items() if _RUNTIME.fullmatch(name))
    alike = [
        x for x in runtimes if x and x.vendor is shown.vendor and shown.major in (None, x.major)
    ]
    return alike[0] if alike and "." not in shown.version else shown


def tensorflow_cuda(version: str) -> Accelerator:
    """Return the CUDA of TensorFlow for x86, in the releases that have no `and-cuda` extra."""
    release = numbers(version)[:2]
    if release < (2, 1):
        return CPU_ONLY
    return Accelerator(
        Vendor.NVIDIA, "10.1" if release < (2, 4) else "11" if release < (2, 15) else "12"
    )
