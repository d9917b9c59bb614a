"""What a framework's wheel is built for: by its local version, its requirements, and its files.

The files are read by range requests, and only small ones. The rest is left to `create`'s checks.
"""

import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from packaging.requirements import Requirement

from envbuild.elf.gpu_code import GpuCode, list_code
from envbuild.elf.reader import DamagedElf, read_elf
from envbuild.fetch.core_metadata import look_into_wheel
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.packages import announce, fetch_package
from envbuild.knowledge.accelerators import CPU_ONLY, Accelerator, Vendor
from envbuild.knowledge.gpu_wheels import (
    SMALLEST_GPU_TORCH,
    TENSORFLOW,
    TORCH,
    TORCH_GPU_LIBRARIES,
    most_telling,
    named_for,
    plugin_in,
    tensorflow_cuda,
    wheel_framework,
)
from envbuild.lock.model import Lock
from envbuild.model.externals import external_cuda
from envbuild.model.requirements import canonical_name
from envbuild.solve.pip.files import InspectedFile
from envbuild.solve.pip.request import PipRequest
from envbuild.util.versions import minor_version

_MOST_READ = 8 << 20
_MOST_UNPACKED = 64 << 20
# PyTorch's build writes what it was told into these.
_TORCH_VERSIONS = "torch/version.py"
_TORCH_SETTINGS = "torch/include/ATen/cuda/CUDAConfig.h"


class WheelBuild(NamedTuple):
    """What a wheel is built for. `accelerator` is None where nothing tells.

    `lacks` are the target's GPUs for which it has no code, and `has` lists the code that it has.
    """

    accelerator: Accelerator | None
    lacks: tuple[str, ...] = ()
    has: str = ""


def stated_build(request: PipRequest, item: InspectedFile) -> WheelBuild:
    """Return what a framework's name, version and requirements tell. They may tell nothing."""
    name, version = item.package.name, item.package.version
    if shown := CPU_ONLY if name.endswith("-cpu") else named_for(name, version):
        return WheelBuild(shown)
    if item.package.needs_build:
        return WheelBuild(None)
    if wheel_framework(name) is TORCH:
        return WheelBuild(most_telling(_required(request, item, extra="")))
    if "+" in version:  # A site's or a vendor's own build, which `create` judges.
        return WheelBuild(None)
    if wheel_framework(name) is TENSORFLOW and request.lock.stack.target.arch == "x86_64":
        required = most_telling(_required(request, item, extra="and-cuda"))
        return WheelBuild(required or tensorflow_cuda(version))
    return WheelBuild(CPU_ONLY)


def _required(request: PipRequest, item: InspectedFile, extra: str) -> Iterator[Accelerator | None]:
    for need in readable_requirements(item.metadata.get_all("Requires-Dist", [])):
        if request.applies(need, extra):
            yield named_for(canonical_name(need.name), _lowest_version(need))


def _lowest_version(need: Requirement) -> str:
    floors = (each.version for each in need.specifier if each.operator in ("==", "~=", ">="))
    return next(floors, "")


def examined_build(fetcher: Fetcher, request: PipRequest, item: InspectedFile) -> WheelBuild:
    """Return a framework's build, from its files too where they can tell more."""
    package, lock = item.package, request.lock
    target = lock.stack.target
    stated = stated_build(request, item).accelerator
    has_code_to_judge = stated and stated.is_gpu and stated.vendor is target.vendor
    is_torch = wheel_framework(package.name) is TORCH and not package.needs_build
    if not is_torch or (stated and not has_code_to_judge):
        return WheelBuild(stated)
    gpus = target.gpus or ()

    def read(wheel: zipfile.ZipFile) -> list[str]:
        code = _torch_code(wheel) if gpus else set()
        lacks = [gpu for gpu in gpus if code and not any(each.serves(gpu) for each in code)]
        return [_torch_accelerator(wheel).name, list_code(code), *lacks]

    look = partial(look_into_wheel, fetcher, lock, package, f"build for {list(gpus)}", read)
    facts, is_small = look(), (package.size or 0) < SMALLEST_GPU_TORCH
    is_in_doubt = facts is None and stated is None and is_small
    if is_in_doubt and lock.stack.accelerator.is_gpu and not fetcher.offline:
        announce(fetcher, lock, [package], "to tell if it uses GPUs, as the server gives no range")
        fetch_package(fetcher, lock, package)
        facts = look()
    if facts is None:
        return WheelBuild(stated or (CPU_ONLY if is_small else None))
    name, has, *lacks = facts
    return WheelBuild(stated or Accelerator.parse(name), tuple(lacks), has)


def _torch_accelerator(wheel: zipfile.ZipFile) -> Accelerator:
    versions = _text(wheel, _TORCH_VERSIONS)
    for vendor, word in ((Vendor.NVIDIA, "cuda"), (Vendor.AMD, "hip")):
        if found := re.search(rf"""(?m)^{word}\b.*= ['"](\d+\.\d+)""", versions):
            return Accelerator(vendor, minor_version(found[1]))
    vendors = (vendor for path, vendor in TORCH_GPU_LIBRARIES.items() if path in wheel.NameToInfo)
    return Accelerator(next(vendors, Vendor.NONE))


def _torch_code(wheel: zipfile.ZipFile) -> set[GpuCode]:
    """Return the GPU code that PyTorch says it has, or else that its GPU library holds."""
    flags = re.findall(r"code=(sm|compute)_(\d+)(\d)([af]?)", _text(wheel, _TORCH_SETTINGS))
    code = {
        GpuCode(kind == "compute", f"{major}.{minor}", suffix)
        for kind, major, minor, suffix in flags
    }
    for path in () if code else TORCH_GPU_LIBRARIES:
        if _is_small(wheel, path):
            with tempfile.NamedTemporaryFile() as copy:
                copy.write(wheel.read(path))
                copy.flush()
                try:
                    code |= elf.gpu_code if (elf := read_elf(copy.name)) else set()
                except DamagedElf:  # `create` reports it.
                    return set()
    return code


def _is_small(wheel: zipfile.ZipFile, path: str) -> bool:
    member = wheel.NameToInfo.get(path)
    return bool(member and member.compress_size < _MOST_READ and member.file_size < _MOST_UNPACKED)


def _text(wheel: zipfile.ZipFile, path: str) -> str:
    return wheel.read(path).decode(errors="replace") if _is_small(wheel, path) else ""


def in_company(name: str, own: WheelBuild, versions: Mapping[str, str], lock: Lock) -> WheelBuild:
    """Return what a framework computes on beside the pip packages `versions`, and `lock`'s conda.

    A plugin gives a CPU build its GPUs. TensorFlow's CUDA build falls back to CPUs without cuDNN.
    """
    framework, accelerator = wheel_framework(name), own.accelerator
    if framework is TENSORFLOW and accelerator and accelerator.vendor is Vendor.NVIDIA:
        has_cudnn = "cudnn" in lock.conda or any(n.startswith("nvidia-cudnn") for n in versions)
        if not (has_cudnn or external_cuda(lock.stack.target.externals)):
            own = WheelBuild(CPU_ONLY)
    plugin = plugin_in(framework, versions) if framework else None
    return WheelBuild(plugin) if plugin and not (own.accelerator or CPU_ONLY).is_gpu else own
