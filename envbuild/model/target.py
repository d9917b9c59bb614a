"""A target: the nodes that an environment is for."""

import re
from dataclasses import dataclass

from envbuild.errors import suggest
from envbuild.knowledge.gpus import GPU_CAPABILITIES, capability
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.externals import External, read_externals
from envbuild.model.image import ImageSettings, read_image
from envbuild.model.install import InstallSettings, read_install
from envbuild.model.keys import Effect, key
from envbuild.model.locations import read_absolute_path
from envbuild.model.slurm import SlurmDefaults, read_slurm
from envbuild.util.nodes import Node
from envbuild.util.versions import numbers

DEFAULT_GLIBC = "2.28"


def _cpu(node: Node) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]*", node.word()):
        raise node.error(f"'{node.text()}' is not a CPU name", "use gcc's name, such as power9")
    return node.word()


def _driver(node: Node) -> str:
    version = node.version("12.2")
    if numbers(version)[0] > 99:
        raise node.error(
            f"{version} is the driver's own version",
            "give the 'CUDA Version' that nvidia-smi prints, such as 12.2",
        )
    return version


def _gpus(node: Node) -> tuple[str, ...]:
    found = set()
    for gpu in node.items():
        if (level := capability(gpu.word())) is None:
            hint = suggest(gpu.word(), GPU_CAPABILITIES)
            raise gpu.error(f"unknown GPU '{gpu.text()}'", f"{hint} (or a capability, as in 8.0)")
        found.add(level)
    return tuple(sorted(found, key=numbers))


@dataclass(frozen=True, kw_only=True)
class Target:
    """`gpus` holds compute capabilities: empty for no NVIDIA GPU, None for not stated."""

    arch: str
    name: str | None = None
    cpu: str | None = key(None, _cpu)
    glibc: str = key(DEFAULT_GLIBC, lambda node: node.version(DEFAULT_GLIBC))
    cuda_driver: str | None = key(None, _driver)
    gpus: tuple[str, ...] | None = key(None, _gpus)
    scratch: str | None = key(None, read_absolute_path)
    oneapi_root: str | None = key(None, read_absolute_path)
    install: InstallSettings = key(InstallSettings(), read_install)
    # In a stack, only those that its recipe uses.
    externals: tuple[External, ...] = key((), read_externals)
    slurm: SlurmDefaults = key(SlurmDefaults(), read_slurm, effect=Effect.DESCRIBES)
    # A stack has this merged into its own `image`.
    image: ImageSettings = key(ImageSettings(), read_paths=read_image, effect=Effect.RELOCKS)

    @property
    def subdir(self) -> str:
        return SUBDIRS[self.arch]

    @property
    def label(self) -> str:
        return self.name or self.subdir
