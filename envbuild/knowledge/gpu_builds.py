"""How source code is built for each vendor's GPUs."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuild.knowledge.accelerators import Vendor
from envbuild.knowledge.gpus import vendor_of


class GpuToolchain(NamedTuple):
    # The variable that has a build compile its GPU code although it sees no GPU.
    switch: str
    compiler: str
    # The variables that name a toolkit, in whose `bin` builds look for the compiler.
    homes: tuple[str, ...]
    how_to_supply: str
    # The suffixes of kernels' sources, and of compiled kernels that are files of their own.
    sources: tuple[str, ...]
    objects: tuple[str, ...]
    # A name that only a program or library with such code holds.
    mark: str


TOOLCHAINS = {
    Vendor.NVIDIA: GpuToolchain(
        switch="FORCE_CUDA",
        compiler="nvcc",
        homes=("CUDA_HOME", "CUDA_PATH"),
        how_to_supply="add conda's cuda-nvcc and cuda-libraries-dev, or use an external CUDA",
        sources=(".cu",),
        objects=(".cubin", ".fatbin", ".ptx"),
        mark=".nv_fatbin",
    ),
    # PyTorch's extensions translate their CUDA sources for ROCm, under CUDA's switch.
    Vendor.AMD: GpuToolchain(
        switch="FORCE_CUDA",
        compiler="hipcc",
        homes=("ROCM_HOME", "ROCM_PATH"),
        how_to_supply="use the site's ROCm as an external",
        sources=(".hip", ".cu"),
        objects=(".hsaco", ".co"),
        mark=".hip_fatbin",
    ),
    Vendor.INTEL: GpuToolchain(
        switch="FORCE_XPU",
        compiler="icpx",
        homes=("CMPLR_ROOT",),
        how_to_supply="name `compiler` under `activation.oneapi`",
        sources=(".sycl",),
        objects=(".spv",),
        mark="__sycl_register_lib",
    ),
}
# The variables that list the GPUs to build for, each with what stands between its entries.
_ARCHITECTURE_LISTS = {
    Vendor.NVIDIA: {"TORCH_CUDA_ARCH_LIST": ";", "CUDAARCHS": ";"},
    Vendor.AMD: {"PYTORCH_ROCM_ARCH": ";", "GPU_ARCHS": ";", "HCC_AMDGPU_TARGET": ","},
    Vendor.INTEL: {"TORCH_XPU_ARCH_LIST": ","},
}


def architecture_variables(vendor: Vendor, gpus: Sequence[str] | None) -> dict[str, str]:
    """Return the variables that have compilers build for those of the GPUs that are a vendor's."""
    own = [gpu for gpu in gpus or () if vendor_of(gpu) is vendor]
    if not own:
        return {}
    lists = {name: between.join(own) for name, between in _ARCHITECTURE_LISTS[vendor].items()}
    if "CUDAARCHS" in lists:  # CMake writes 8.0 as 80.
        lists["CUDAARCHS"] = lists["CUDAARCHS"].replace(".", "")
    return lists
