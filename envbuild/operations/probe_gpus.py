"""Finding this host's GPUs, from what the kernel and the vendors' tools say."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.knowledge.accelerators import Vendor, maker_of
from envbuild.knowledge.gpu_devices import AMD_INTEGRATED, PciDevice, intel_gpu_named
from envbuild.knowledge.gpus import GPU_ARCHITECTURES, architecture_of, model_in, vendor_of
from envbuild.report import Reporter
from envbuild.util.processes import run_program

# Each of AMD's tools, and where its output has a GPU's name. rocminfo names the CPUs too.
_AMD_TOOLS = {
    "amd-smi static --asic": r"market[_ ]name:(.*)",
    "rocminfo": r"marketing name:(.*instinct.*)",
    "rocm-smi --showproductname": r"card series:(.*)",
}


class _Sighting(NamedTuple):
    """What one source tells of a vendor's GPUs. Either part may be empty."""

    names: Sequence[str] = ()
    architectures: Sequence[str] = ()


class HostGpus(NamedTuple):
    """One vendor's GPUs: `known` as a target lists them, and the others as they were reported."""

    vendor: Vendor
    known: list[str]
    unknown: list[str]


def find_gpus(reporter: Reporter, sysfs: Path = Path("/sys")) -> HostGpus:
    """Return the GPUs that a target for this host should list, and warn of those left out.

    Of several vendors' GPUs, a data centre's models come before others, which may serve a screen.
    """
    devices = list(_pci_devices(sysfs))
    sources = {
        Vendor.NVIDIA: _nvidia_sightings(),
        Vendor.AMD: _amd_sightings(sysfs),
        Vendor.INTEL: _intel_sightings(),
    }
    found = [_gpus_of(vendor, sightings, devices) for vendor, sightings in sources.items()]
    found = [each for each in found if each.known or each.unknown]
    found.sort(key=lambda each: (GPU_ARCHITECTURES.keys().isdisjoint(each.known), not each.known))
    chosen, *others = found or [HostGpus(Vendor.NONE, [], [])]
    for name in chosen.unknown:
        reporter.warning(f"add the model or the architecture of '{name}' to `gpus` by hand")
    for other in others:
        reporter.warning(
            f"a target has one vendor's GPUs, so this one leaves out {maker_of(other.vendor)}'s: "
            f"{', '.join(other.known + other.unknown)}"
        )
    return chosen


def _gpus_of(vendor: Vendor, sightings: Iterator[_Sighting], devices: list[PciDevice]) -> HostGpus:
    """Return a vendor's GPUs by the first source that can name any.

    The PCI bus comes last. It also shows GPUs that have no driver, or that Slurm keeps from a job.
    """
    unknown: list[str] = []
    has_integrated = False
    for sighting in sightings:
        found = _named(vendor, sighting)
        if found.known:
            return found
        unknown = unknown or found.unknown
        has_integrated |= bool(sighting.architectures)
    found = _named(vendor, _Sighting([each.name for each in devices if each.gpu_vendor is vendor]))
    if found.known:
        return found
    return HostGpus(vendor, [], [] if has_integrated else unknown or found.unknown)


def _named(vendor: Vendor, sighting: _Sighting) -> HostGpus:
    """Name each GPU by its model where that is a known one, and else by its architecture."""
    entries = {name: _entry_for(vendor, name) for name in sighting.names}
    models = list(dict.fromkeys(filter(None, entries.values())))
    if not sighting.architectures:
        return HostGpus(vendor, models, [name for name, entry in entries.items() if not entry])
    known = []
    for architecture in dict.fromkeys(sighting.architectures):
        if not AMD_INTEGRATED.fullmatch(architecture):
            own = [model for model in models if architecture_of(model) == architecture]
            known += own or [architecture]
    return HostGpus(vendor, known, [])


def _entry_for(vendor: Vendor, name: str) -> str | None:
    """Return what `gpus` calls a vendor's GPU of this name, such as `gh200`."""
    architecture = architecture_of(name)
    if architecture is None or vendor_of(architecture) is not vendor:
        return None
    return model_in(name) or architecture


def _nvidia_sightings() -> Iterator[_Sighting]:
    """Ask nvidia-smi. An old driver tells the names, and not the compute capabilities."""
    names = _output_of("nvidia-smi --query-gpu=name --format=csv,noheader")
    capabilities = _output_of("nvidia-smi --query-gpu=compute_cap --format=csv,noheader")
    yield _Sighting(_found(r"^(.*)$", names), _found(r"^\s*(\d+\.\d)\s*$", capabilities))


def _amd_sightings(sysfs: Path) -> Iterator[_Sighting]:
    yield _kfd_topology(sysfs)
    for command, name in _AMD_TOOLS.items():
        said = _output_of(command)
        architectures = filter(architecture_of, re.findall(r"\bgfx[\da-f]+\b", said))
        yield _Sighting(_found(name, said), list(architectures))


def _kfd_topology(sysfs: Path) -> _Sighting:
    """Read the nodes of AMD's compute driver. Those with no SIMD unit are CPUs."""
    names, architectures = [], []
    for file in sorted(sysfs.glob("class/kfd/kfd/topology/nodes/*/properties")):
        facts = {key: int(value) for key, value in re.findall(r"(\w+) (\d+)", _text_of(file))}
        if not facts.get("simd_count"):
            continue
        names.append(PciDevice(facts.get("vendor_id", 0), facts.get("device_id", 0)).name)
        # 90010 is gfx90a. An old kernel does not tell.
        version = facts.get("gfx_target_version", 0)
        architecture = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        if architecture_of(architecture):
            architectures.append(architecture)
    return _Sighting(names, architectures)


def _intel_sightings() -> Iterator[_Sighting]:
    names = _found(r"device name:([^|\n]*)", _output_of("xpu-smi discovery"))
    yield _Sighting(list(filter(None, map(intel_gpu_named, names))))


def _pci_devices(sysfs: Path) -> Iterator[PciDevice]:
    for folder in sorted(sysfs.glob("bus/pci/devices/*")):
        with suppress(ValueError):
            vendor, device, kind = (
                int(_text_of(folder / name), 16) for name in ("vendor", "device", "class")
            )
            yield PciDevice(vendor, device, kind >> 8, folder.name)


def _found(pattern: str, text: str) -> list[str]:
    return [each.strip() for each in re.findall(pattern, text, re.I | re.M) if each.strip()]


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""


def _output_of(command: str) -> str:
    """Return what a tool prints, or nothing if it is absent or fails."""
    with suppress(OSError):
        done = run_program(command.split(), timeout=30)
        return done.stdout if done.succeeded else ""
    return ""
