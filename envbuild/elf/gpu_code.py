"""The kinds of GPU code that an ELF file can hold, and the GPUs that run each."""

from collections.abc import Iterable
from typing import NamedTuple

from envbuild.knowledge.accelerators import Vendor
from envbuild.knowledge.gpus import runs_natively, vendor_of
from envbuild.util.versions import numbers

SPIRV = "amdgcnspirv"
# The GPUs that run each of LLVM's generic targets.
_GENERIC_TARGETS = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx940 gfx941 gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    "gfx12-generic": "gfx1200 gfx1201",
}
# AMD's GPUs start with XNACK off, and with ECC on if they have it.
_UNUSUAL_MODES = ("xnack+", "sramecc-")


class GpuCode(NamedTuple):
    """Code for one architecture, such as "7.0", "gfx90a" or "gfx9-4-generic".

    `is_ptx` marks code that is compiled at first use: NVIDIA's PTX, or AMD's SPIR-V. NVIDIA's
    `suffix` "a" ties code to one capability, as in sm_90a, and "f" to one major version. AMD's
    lists target features, as in gfx90a:xnack-.
    """

    is_ptx: bool
    architecture: str
    suffix: str = ""
    # The version of the PTX language, which a driver must know to compile it.
    isa: tuple[int, int] = (0, 0)

    @property
    def vendor(self) -> Vendor:
        return Vendor.AMD if self.architecture == SPIRV else vendor_of(self.architecture)

    @property
    def unusual_modes(self) -> list[str]:
        """The features that it needs, and that an AMD GPU has only if it is set up for them."""
        return [mode for mode in _UNUSUAL_MODES if mode in self.suffix]

    def serves(self, gpu: str) -> bool:
        """Return whether a GPU of this architecture, which may be any vendor's, can run it."""
        if vendor_of(gpu) is not self.vendor:
            return False
        if self.vendor is Vendor.AMD:
            return self.is_ptx or gpu in self._amd_gpus
        if self.suffix == "a":
            return self.architecture == gpu
        if self.is_ptx and not self.suffix:
            return numbers(self.architecture) <= numbers(gpu)
        return runs_natively(self.architecture, gpu)

    def predates(self, gpu: str) -> bool:
        """Return whether it is for a forerunner of a GPU of the same vendor.

        AMD has two lines, which its numbers keep apart: gfx9 computes, and the later ones draw.
        """
        if self.vendor is Vendor.NVIDIA:
            return numbers(self.architecture) < numbers(gpu)
        return any(len(own) == len(gpu) and own < gpu for own in self._amd_gpus)

    @property
    def _amd_gpus(self) -> list[str]:
        return _GENERIC_TARGETS.get(self.architecture, self.architecture).split()

    def __str__(self) -> str:
        if self.vendor is Vendor.AMD:
            return self.architecture + self.suffix
        kind = "compute" if self.is_ptx else "sm"
        return f"{kind}_{self.architecture.replace('.', '')}{self.suffix}"


def list_code(codes: Iterable[GpuCode]) -> str:
    """Return the kinds of code for a message: native code first, and the oldest first."""
    ordered = sorted(codes, key=lambda code: (code.is_ptx, len(code.architecture), code))
    return ", ".join(dict.fromkeys(map(str, ordered)))
