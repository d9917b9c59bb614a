"""A target: the nodes that an environment is for, and how it is installed and run on them.

The readers come first, since `Target`, at the end, names them in its keys.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from envbuild.errors import suggest
from envbuild.knowledge.accelerators import Vendor, maker_of
from envbuild.knowledge.gpus import (
    GPU_ARCHITECTURES,
    architecture_of,
    joined_model_numbers,
    vendor_of,
)
from envbuild.knowledge.platforms import LARGE_PAGE, SUBDIRS, arch_of
from envbuild.model.conditions import read_cuda_version
from envbuild.model.externals import External, read_externals
from envbuild.model.image import ImageSettings, read_image
from envbuild.model.keys import Effect, key
from envbuild.model.locations import read_absolute_path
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
# A model or an architecture. A board's number, as in A100-PG509, and a memory size are neither.
_GPU = re.compile(
    r"(?<![a-z\d.])(?:sm_?\d+|gfx\w+|mi\d+[ax]?|(?!pg)[a-z]{1,3}\d\d+s?|[tl]4|\d\d?\.\d(?![\w.]))"
)

_INSTALL_FORMATS = ("directory", "squashfs")
NO_USAGE = "none"

_SLURM_NAME = r"\w[\w.+@-]*"
_SLURM_SIZE = (r"\d+(?i:[kmgt]b?)?", "60G")
_SLURM_COUNT = (r"[1-9]\d*", "8")
# What each option of Slurm's looks like, and an example.
SLURM_OPTION_FORMS = {
    "account": (_SLURM_NAME, "ml"),
    "qos": (_SLURM_NAME, "normal"),
    "partition": (rf"{_SLURM_NAME}(,{_SLURM_NAME})*", "gpu"),
    "gpu_type": (_SLURM_NAME, "a100"),
    "time": (r"(\d+-)?\d+(:\d+){0,2}|(?i:unlimited|infinite)", "30, 2:00:00 or 1-12"),
    "array": (r"\d+(-\d+(:\d+)?)?(,\d+(-\d+(:\d+)?)?)*(%\d+)?", "0-9, 1,3,5 or 0-99%4"),
    "mpi": (r"\w+", "pmi2, pmix or none"),
    "mem": _SLURM_SIZE,
    "mem_per_gpu": _SLURM_SIZE,
    "cpus_per_task": _SLURM_COUNT,
    "cpus_per_gpu": _SLURM_COUNT,
}


def _read_cpu(node: Node) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]*", node.word()):
        raise node.error(f"'{node.text()}' is not a CPU name", "use gcc's name, such as power9")
    return node.word()


def refuse_foreign_cpu(node: Node, arch: str) -> None:
    """Refuse a `cpu` that belongs to another architecture than the target's."""
    if (own := arch_of(node.word())) not in (None, arch):
        raise node.error(
            f"{node.word()} is a CPU of {own}, and the target's arch is {arch}",
            f"did you mean `arch: {own}`? `envbuild probe` on a node prints both",
        )


def _read_glibc(node: Node) -> str:
    """Read a version of glibc, and refuse a likely slip such as 228, or RHEL's own 8.6."""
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


def _read_page_size(node: Node) -> int:
    """Read a size in bytes, as `getconf PAGESIZE` prints it, or in KiB."""
    found = re.fullmatch(r"(\d{1,6}) ?(k|kb|kib)?", node.word(), re.A)
    size = int(found[1]) * (1024 if found[2] else 1) if found else 0
    if size not in (4096, 16384, LARGE_PAGE):
        raise node.error(
            f"'{node.text()}' is not a page size",
            "write 4096, 16384 or 65536; `getconf PAGESIZE` on a node prints it",
        )
    return size


def _read_gpus(node: Node) -> tuple[str, ...]:
    found: set[str] = set()
    for entry in node.words():
        found.update(_architectures(entry))
    if len(makers := sorted({maker_of(vendor_of(gpu)) for gpu in found})) > 1:
        raise node.error(
            f"it has GPUs of {' and '.join(makers)}, and no build serves both",
            "give each kind of node a target of its own",
        )
    return tuple(sorted(found, key=lambda gpu: (numbers(gpu), gpu)))


def _architectures(node: Node) -> Iterator[str]:
    """Yield the architecture of each GPU in an entry such as `Tesla V100/A100`."""
    for name in _GPU.findall(joined_model_numbers(node.word())) or [node.word()]:
        if (architecture := architecture_of(name)) is None:
            hint = suggest(name, GPU_ARCHITECTURES)
            raise node.error(
                f"unknown GPU '{name}'", f"{hint} (or an architecture, as in 8.0, gfx90a or pvc)"
            )
        yield architecture


def _read_scratch(node: Node) -> str:
    if "${" in VARIABLE.sub("", path := read_absolute_path(node)):
        raise node.error("only ${NAME} is expanded here", "write it like /local/${SLURM_JOB_ID}")
    return path


@dataclass(frozen=True, kw_only=True)
class InstallSettings:
    """A target's `install` key: the permissions and the form of its environments."""

    group: str | None = None
    umask: str = "022"
    read_only: bool = False
    format: str = "directory"
    # Where activation records who uses which generation: a path, NO_USAGE, or None for the root.
    usage: str | None = None

    @property
    def is_packed(self) -> bool:
        return self.format == "squashfs"

    @property
    def own_usage_directory(self) -> str | None:
        """The directory that `usage` names, if it names one."""
        return None if self.usage == NO_USAGE else self.usage


def _read_install(node: Node) -> InstallSettings:
    fields = node.fields(["group", "umask", "read_only", "format", "usage"])
    umask = fields["umask"].word() if "umask" in fields else "022"
    if not re.fullmatch(r"0?0[0-7]{2}", umask):
        raise fields["umask"].error(f"'{umask}' is not a usable umask", 'write it like "022"')
    return InstallSettings(
        group=fields["group"].text().strip() if "group" in fields else None,
        umask=umask[-3:],
        read_only="read_only" in fields and fields["read_only"].flag(),
        format=fields["format"].choice(_INSTALL_FORMATS, "format")
        if "format" in fields
        else _INSTALL_FORMATS[0],
        usage=_read_usage(fields["usage"]) if "usage" in fields else None,
    )


def _read_usage(node: Node) -> str:
    return NO_USAGE if node.word() in (NO_USAGE, "false", "no", "off") else read_absolute_path(node)


class SlurmDefaults(NamedTuple):
    """A target's `slurm` key. The `_per_gpu` defaults apply to a job that asks for GPUs."""

    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    time: str | None = None
    gpu_type: str | None = None
    cpus_per_task: str | None = None
    cpus_per_gpu: str | None = None
    mem: str | None = None
    mem_per_gpu: str | None = None
    sbatch: tuple[str, ...] = ()


def split_sbatch_option(text: str) -> tuple[str, str | None] | None:
    """Return the name and the value of one option of sbatch, or None if `text` is not one."""
    found = re.fullmatch(r"(--\w[\w-]*)(?:[= ](.+))?|(-\w) ?(.+)?", text.strip(), re.A)
    if not found or not text.isprintable():
        return None
    return found[1] or found[3], found[2] or found[4]


def _read_slurm(node: Node) -> SlurmDefaults:
    stated = node.fields(SlurmDefaults._fields)
    options = stated.pop("sbatch").items() if "sbatch" in stated else []
    for option in options:
        if split_sbatch_option(option.text()) is None:
            raise option.error("expected one option of sbatch", "write it like --constraint=nvlink")
    for name, value in stated.items():
        form, example = SLURM_OPTION_FORMS[name]
        if not re.fullmatch(form, value.text().strip(), re.A):
            raise value.error(f"'{value.text()}' is not valid here", f"write it like {example}")
    values = {name: value.text().strip() for name, value in stated.items()}
    return SlurmDefaults(sbatch=tuple(option.text() for option in options), **values)


@dataclass(frozen=True, kw_only=True)
class Target:
    """An entry of targets.yaml. One with no `name` stands for any host of its architecture.

    `gpus` holds architectures, all of one vendor. It is empty for no GPU, and None if not stated.
    """

    arch: str
    name: str | None = None
    cpu: str | None = key(None, _read_cpu)
    glibc: str = key(DEFAULT_GLIBC, _read_glibc)
    page_size: int | None = key(None, _read_page_size)
    cuda_driver: str | None = key(None, lambda node: read_cuda_version(node, "12.2"))
    gpus: tuple[str, ...] | None = key(None, _read_gpus)
    scratch: str | None = key(None, _read_scratch)
    oneapi_root: str | None = key(None, read_absolute_path)
    install: InstallSettings = key(InstallSettings(), _read_install)
    # In a stack, only those that its recipe uses.
    externals: tuple[External, ...] = key((), read_externals)
    slurm: SlurmDefaults = key(SlurmDefaults(), _read_slurm, effect=Effect.DESCRIBES)
    # A stack has this merged into its own `image`.
    image: ImageSettings = key(ImageSettings(), read_paths=read_image, effect=Effect.RELOCKS)

    @property
    def subdir(self) -> str:
        return SUBDIRS[self.arch]

    @property
    def vendor(self) -> Vendor | None:
        """Whose GPUs it has, or None if it does not say."""
        if self.gpus is None:
            return None
        return vendor_of(self.gpus[0]) if self.gpus else Vendor.NONE

    @property
    def label(self) -> str:
        """What the names of its variants start with."""
        return self.name or self.subdir
