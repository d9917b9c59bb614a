"""Accelerators: what a variant, or one build of a package, computes on."""

import re
from typing import NamedTuple

from envbuild.util.enums import StrEnum
from envbuild.util.versions import minor_version


class Vendor(StrEnum):
    """Whose GPUs are meant, as `when: {gpu: ...}` spells it."""

    NVIDIA = "nvidia"
    AMD = "amd"
    INTEL = "intel"
    NONE = "none"


class _Toolkit(NamedTuple):
    key: str  # In recipes, options and the names of variants.
    title: str
    maker: str


_TOOLKITS = {
    Vendor.NVIDIA: _Toolkit("cuda", "CUDA", "NVIDIA"),
    Vendor.AMD: _Toolkit("rocm", "ROCm", "AMD"),
    Vendor.INTEL: _Toolkit("xpu", "XPU", "Intel"),
    Vendor.NONE: _Toolkit("cpu", "CPU", "no"),
}
# The end of a variant's name.
ACCELERATOR_NAME = r"cpu|xpu|(?:cuda|rocm)[\d.]+"


class Accelerator(NamedTuple):
    """CUDA or ROCm with its version, Intel's XPU, or the CPU alone.

    A wheel may tell only the major version, or none.
    """

    vendor: Vendor = Vendor.NONE
    version: str = ""

    @classmethod
    def parse(cls, name: str) -> "Accelerator":
        """Return the accelerator that has this name, such as `rocm6.4`."""
        key = re.sub(r"[\d.]+$", "", name)
        vendor = next(vendor for vendor, toolkit in _TOOLKITS.items() if toolkit.key == key)
        return cls(vendor, name.removeprefix(key))

    @classmethod
    def of_cuda(cls, cuda: str) -> "Accelerator":
        """Return the accelerator for a value of `cuda`: a version, or `none`."""
        return cls() if cuda == Vendor.NONE else cls(Vendor.NVIDIA, cuda)

    @property
    def is_gpu(self) -> bool:
        return self.vendor is not Vendor.NONE

    @property
    def cuda(self) -> str:
        """Its CUDA version, or `none` if it is not CUDA."""
        return self.version if self.vendor is Vendor.NVIDIA else Vendor.NONE.value

    @property
    def major(self) -> int | None:
        return int(self.version.partition(".")[0]) if self.version else None

    @property
    def key(self) -> str:
        """The recipe's key for its kind: `cuda`, `rocm` or `xpu`. The CPU has `cpu`."""
        return _TOOLKITS[self.vendor].key

    @property
    def name(self) -> str:
        """What a variant's name ends in, such as `cuda12.8`."""
        return self.key + self.version

    @property
    def wheel_tag(self) -> str:
        """PyTorch's name for it, in local versions and its index's directories, such as `cu128`."""
        if self.vendor is Vendor.NVIDIA:
            return "cu" + minor_version(self.version).replace(".", "")
        return self.name

    @property
    def setting(self) -> str:
        """The line of a recipe that asks for it."""
        if self.vendor in (Vendor.NVIDIA, Vendor.AMD):
            return f'{self.key}: "{self.version or "VERSION"}"'
        return "xpu: true" if self.is_gpu else "cuda: none"

    @property
    def option(self) -> str:
        """The option that chooses it."""
        if self.vendor is Vendor.INTEL:
            return "--xpu"
        return f"--{self.key} {self.version}" if self.is_gpu else "--cuda none"

    def __str__(self) -> str:
        return f"{_TOOLKITS[self.vendor].title} {self.version}".rstrip()


CPU_ONLY = Accelerator()
XPU = Accelerator(Vendor.INTEL)


def maker_of(vendor: Vendor) -> str:
    """Return the vendor's name for a message, as in "has no AMD GPU"."""
    return _TOOLKITS[vendor].maker
