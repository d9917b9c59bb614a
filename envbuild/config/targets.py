"""`targets.yaml`: the nodes that an environment is for."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envbuild.errors import suggest
from envbuild.knowledge.gpus import GPU_CAPABILITIES, capability
from envbuild.knowledge.platforms import SUBDIRS, parse_arch
from envbuild.util import nodes
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node
from envbuild.util.versions import numbers

_KEYS = ["arch", "cpu", "glibc", "cuda_driver", "gpus", "scratch", "oneapi_root", "install"]


@dataclass(frozen=True, kw_only=True)
class InstallSettings:
    group: str | None = None
    umask: str = "022"
    read_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Target:
    """`gpus` holds compute capabilities: empty for no NVIDIA GPU, None for not stated."""

    arch: str
    name: str | None = None
    cpu: str | None = None
    glibc: str = "2.28"
    cuda_driver: str | None = None
    gpus: tuple[str, ...] | None = None
    scratch: str | None = None
    oneapi_root: str | None = None
    install: InstallSettings = InstallSettings()

    @property
    def subdir(self) -> str:
        return SUBDIRS[self.arch]

    @property
    def label(self) -> str:
        return self.name or self.subdir

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Target":
        gpus = None if stored["gpus"] is None else tuple(stored["gpus"])
        nested: dict[str, Any] = {"gpus": gpus, "install": InstallSettings(**stored["install"])}
        target = cls(**stored | nested)
        if target.arch not in SUBDIRS or not re.fullmatch("[0-7]{3}", target.install.umask):
            raise ValueError("the target's architecture or umask is unknown")
        return target


def load_targets(paths: list[Path]) -> dict[str, Target]:
    targets = {}
    for path in paths:
        top = nodes.load(path).document(["targets"])
        for name, node in top["targets"].mapping().items() if "targets" in top else ():
            targets[name] = _target(safe_name(name, "target", node.place), node)
    return targets


def _target(name: str, node: Node) -> Target:
    fields = node.fields(_KEYS)
    if "arch" not in fields:
        raise node.error("the target has no 'arch'", "`envbuild probe` on a node prints its entry")
    values: dict[str, Any] = {"arch": parse_arch(fields["arch"].text(), fields["arch"].place)}
    readers = {
        "cpu": _cpu,
        "glibc": lambda value: value.version("2.28"),
        "cuda_driver": _driver,
        "gpus": _gpus,
        "scratch": _absolute_path,
        "oneapi_root": _absolute_path,
        "install": _install,
    }
    values |= {key: read(fields[key]) for key, read in readers.items() if key in fields}
    return Target(name=name, **values)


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


def _absolute_path(node: Node) -> str:
    text = node.text().strip()
    if not text.startswith(("/", "${")) or not text.isprintable() or ".." in text.split("/"):
        raise node.error(f"'{text}' is not an absolute path without '..'")
    return text


def _install(node: Node) -> InstallSettings:
    fields = node.fields(["group", "umask", "read_only"])
    umask = fields["umask"].word() if "umask" in fields else "022"
    if not re.fullmatch(r"0?0[0-7]{2}", umask):
        raise fields["umask"].error(f"'{umask}' is not a usable umask", 'write it like "022"')
    return InstallSettings(
        group=fields["group"].text().strip() if "group" in fields else None,
        umask=umask[-3:],
        read_only="read_only" in fields and fields["read_only"].flag(),
    )
