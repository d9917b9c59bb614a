"""The options by which a container gets each vendor's GPUs."""

from typing import NamedTuple

from envbuild.knowledge.accelerators import Vendor


class GpuOptions(NamedTuple):
    """Apptainer's `flags` are harmless on a node with no GPU. Its `binds` must exist there."""

    flags: tuple[str, ...] = ()
    binds: tuple[str, ...] = ()
    podman: str = ""


# Without `keep-groups`, a rootless container loses the group that may open the devices.
GPU_OPTIONS = {
    Vendor.NVIDIA: GpuOptions(flags=("--nv",), podman="--gpus all"),
    Vendor.AMD: GpuOptions(
        flags=("--rocm",), podman="--device /dev/kfd --device /dev/dri --group-add keep-groups"
    ),
    Vendor.INTEL: GpuOptions(
        binds=("/dev/dri",), podman="--device /dev/dri --group-add keep-groups"
    ),
    Vendor.NONE: GpuOptions(),
}
