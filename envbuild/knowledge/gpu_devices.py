"""Telling GPUs that compute from chips that only serve a screen, by their PCI ids and names."""

import re
from typing import NamedTuple

from envbuild.knowledge.accelerators import Vendor, maker_of

# The architectures of the graphics inside AMD's desktop and laptop CPUs.
AMD_INTEGRATED = re.compile(r"gfx(801|810|90[29c]|103[3567]|1103|115[023])")

_VENDORS = {0x10DE: Vendor.NVIDIA, 0x1002: Vendor.AMD, 0x8086: Vendor.INTEL}
_VGA, _3D, _OTHER_DISPLAY, _ACCELERATOR = 0x0300, 0x0302, 0x0380, 0x1200
# The classes that each vendor's GPUs have. AMD's VGA may be a BMC's, and Intel's accelerators are
# FPGAs and NPUs.
_GPU_CLASSES = {
    Vendor.NVIDIA: (_VGA, _3D),
    Vendor.AMD: (_OTHER_DISPLAY, _ACCELERATOR),
    Vendor.INTEL: (_VGA, _3D, _OTHER_DISPLAY),
}
_INTEL_INTEGRATED_ADDRESS = "0000:00:02."
# The device ids of each model or architecture. The first that has an id names it.
_DEVICE_IDS = {
    Vendor.AMD: {
        "mi50": (0x66A1,),
        "mi100": (0x738C, 0x738E),
        "mi250x": (0x7408, 0x740C),
        "mi210": (0x740F,),
        "mi300a": (0x74A0,),
        "mi300x": (0x74A1, 0x74B5),
        "mi325x": (0x74A5,),
        "mi350x": (0x75A0, 0x75B0),
        "mi355x": (0x75A3,),
    },
    Vendor.INTEL: {
        "max1550": (0x0BD5, 0x0BD6),
        "max1350": (0x0BD7, 0x0BD8),
        "max1100": (0x0BD9, 0x0BDA, 0x0BDB),
        "pvc": (0x0B69, 0x0B6E, *range(0x0BD0, 0x0BE6)),
        "dg2": tuple(range(0x5690, 0x56C3)),
        "bmg": tuple(range(0xE202, 0xE224)),
    },
}
_INTEL_FAMILIES = {
    r"Max\b(?! 1(550|350|100))": "pvc",
    r"Flex|Arc.* A\d": "dg2",
    r"Arc.* B\d": "bmg",
}
_INTEL_INTEGRATED = re.compile(
    r"HD Graphics|Iris|(Arc\(TM\)|Intel\(R\)) (\d+[TV] )?(Graphics$|GPU)"
)


class PciDevice(NamedTuple):
    vendor_id: int
    device_id: int
    kind: int = 0  # Its class and subclass.
    address: str = ""

    @property
    def gpu_vendor(self) -> Vendor | None:
        """Whose GPU it is, or None if it is no GPU that computes."""
        vendor = _VENDORS.get(self.vendor_id)
        if vendor is Vendor.INTEL and self.address.startswith(_INTEL_INTEGRATED_ADDRESS):
            return None
        return vendor if vendor and self.kind in _GPU_CLASSES[vendor] else None

    @property
    def name(self) -> str:
        """Its model or architecture, or else its vendor and id."""
        vendor = _VENDORS.get(self.vendor_id, Vendor.NONE)
        for name, ids in _DEVICE_IDS.get(vendor, {}).items():
            if self.device_id in ids:
                return name
        return f"{maker_of(vendor)} device 0x{self.device_id:04x}"


def intel_gpu_named(name: str) -> str | None:
    """Return the architecture for a family's name from xpu-smi, and any other name as it is.

    Return None for the graphics inside a CPU.
    """
    if _INTEL_INTEGRATED.search(name):
        return None
    return next((own for family, own in _INTEL_FAMILIES.items() if re.search(family, name)), name)
