"""A target: the nodes that an environment is for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from envbuild.errors import suggest
from envbuild.knowledge.cpus import arch_of
from envbuild.knowledge.gpus import GPU_CAPABILITIES, capability
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.externals import External, read_externals
from envbuild.model.image import ImageSettings, read_image
from envbuild.model.install import InstallSettings, read_install
from envbuild.model.keys import Effect, key
from envbuild.model.locations import read_absolute_path
from envbuild.model.recipe_values import read_cuda_version
from envbuild.model.slurm import SlurmDefaults, read_slurm
from envbuild.util.nodes import Node
from envbuild.util.urls import VARIABLE
from envbuild.util.versions import numbers

DEFAULT_GLIBC = "2.28"
# The systems whose own version people give for their glibc's.
_SYSTEMS = {
    "7": ("RHEL", "2.17"),
    "8": ("RHEL", "2.28"),
    "9": ("RHEL", "2.34"),
    "10": ("RHEL", "2.39"),
    "20.04": ("Ubuntu", "2.31"),
    "22.04": ("Ubuntu", "2.35"),
    "24.04": ("Ubuntu", "2.39"),
}
# A model or a capability. A board's number, as in A100-PG509, and a memory size are neither.
_GPU = re.compile(r"(?<![a-z\d.])(?:sm_?\d+|(?!pg)[a-z]{1,3}\d\d+s?|[tl]4|\d\d?\.\d(?![\w.]))")


def _cpu(node: Node) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]*", node.word()):
        raise node.error(f"'{node.text()}' is not a CPU name", "use gcc's name, such as power9")
    return node.word()


def refuse_foreign_cpu(node: Node, arch: str) -> None:
    if (own := arch_of(node.word())) not in (None, arch):
        raise node.error(
            f"{node.word()} is a CPU of {own}, and the target's arch is {arch}",
            f"did you mean `arch: {own}`? `envbuild probe` on a node prints both",
        )


def _glibc(node: Node) -> str:
    version = node.version(DEFAULT_GLIBC)
    major, minor, *_ = (*numbers(version), 0)
    if (major == 2 and minor >= 5) or minor == 99:  # No system ends in .99, so that is no slip.
        return version
    if system := _SYSTEMS.get(version) or _SYSTEMS.get(str(major)):
        meant = f"{system[0]} {version} has glibc {system[1]}; "
    elif found := re.fullmatch(r"2(\d\d)|2\.([1-4])", version):
        meant = f'did you mean "2.{found[1] or found[2] + "0"}"? '
    else:
        meant = f"write it like {DEFAULT_GLIBC}; "
    raise node.error(
        f"{version} is not a version of glibc", f"{meant}`ldd --version` on a node prints it"
    )


def _gpus(node: Node) -> tuple[str, ...]:
    return tuple(sorted({level for gpu in node.words() for level in _levels(gpu)}, key=numbers))


def _levels(node: Node) -> Iterator[str]:
    """One entry may name several GPUs, as in `v100/a100`, among words such as `Tesla`."""
    for name in _GPU.findall(node.word()) or [node.word()]:
        if (level := capability(name)) is None:
            hint = suggest(name, GPU_CAPABILITIES)
            raise node.error(f"unknown GPU '{name}'", f"{hint} (or a capability, as in 8.0)")
        yield level


def _scratch(node: Node) -> str:
    if "${" in VARIABLE.sub("", path := read_absolute_path(node)):
        raise node.error("only ${NAME} is expanded here", "write it like /local/${SLURM_JOB_ID}")
    return path


@dataclass(frozen=True, kw_only=True)
class Target:
    """`gpus` holds compute capabilities: empty for no NVIDIA GPU, None for not stated."""

    arch: str
    name: str | None = None
    cpu: str | None = key(None, _cpu)
    glibc: str = key(DEFAULT_GLIBC, _glibc)
    cuda_driver: str | None = key(None, lambda node: read_cuda_version(node, "12.2"))
    gpus: tuple[str, ...] | None = key(None, _gpus)
    scratch: str | None = key(None, _scratch)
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
