"""`when`: the variants to which an entry of `dependencies`, `pip` or `build` is limited."""

import re
from collections.abc import Callable

from envbuild.knowledge.accelerators import Vendor
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.keys import unique
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node
from envbuild.util.versions import numbers

# Each fact about a variant, with the values that it may have. An empty one holds for all.
When = dict[str, tuple[str, ...]]


def read_arches(node: Node) -> tuple[str, ...]:
    return unique(parse_arch(item.text(), item.place) for item in node.words())


def read_pythons(node: Node) -> tuple[str, ...]:
    return unique(map(_python, node.words()))


def _python(node: Node) -> str:
    if found := re.fullmatch(r"([23])(\d+)", version := node.version("3.10")):
        raise node.error(f"there is no Python {version}", f"did you mean {found[1]}.{found[2]}?")
    return version


def read_cudas(node: Node) -> tuple[str, ...]:
    return unique(map(_cuda, node.words())) or (CPU,)


def _cuda(node: Node) -> str:
    if node.word() in (CPU, "cpu"):
        return CPU
    return read_cuda_version(node, "11.8, or none")


def read_cuda_version(node: Node, example: str) -> str:
    """Read a CUDA version, and refuse a wheel's tag or a driver's version, as 118 or 535.104."""
    version = node.version(example)
    if found := re.fullmatch(r"(1\d|[789])(\d)0?", version):
        raise node.error(f"there is no CUDA {version}", f"did you mean {found[1]}.{found[2]}?")
    if numbers(version)[0] > 99:
        raise node.error(
            f"{version} is the driver's own version",
            "give the 'CUDA Version' that nvidia-smi prints, such as 12.2",
        )
    return version


def read_rocms(node: Node) -> tuple[str, ...]:
    return unique(map(_rocm, node.words()))


def _rocm(node: Node) -> str:
    if found := re.fullmatch(r"([3-9])(\d)", version := node.version("6.4")):
        raise node.error(f"there is no ROCm {version}", f"did you mean {found[1]}.{found[2]}?")
    return version


def _read_vendors(node: Node) -> tuple[str, ...]:
    names = [vendor.value for vendor in Vendor]
    return unique(item.choice(names, "kind of GPU") for item in node.words())


def _read_targets(node: Node) -> tuple[str, ...]:
    return unique(safe_name(item.text().strip(), "target", item.place) for item in node.words())


_READERS: dict[str, Callable[[Node], tuple[str, ...]]] = {
    "arch": read_arches,
    "python": read_pythons,
    "cuda": read_cudas,
    "rocm": read_rocms,
    "gpu": _read_vendors,
    "target": _read_targets,
}


def read_when(node: Node | None) -> When:
    stated = node.fields(_READERS) if node else {}
    return {fact: _READERS[fact](values) for fact, values in stated.items()}


def split_entry(node: Node, example: str) -> tuple[Node, When]:
    """Return the spec and the condition of an entry: a spec alone, or `{spec: ..., when: ...}`."""
    if not isinstance(node.value, dict):
        return node, {}
    fields = node.fields(["spec", "when"])
    if "spec" not in fields:
        raise node.error("the entry has no 'spec'", f"write {example}")
    return fields["spec"], read_when(fields.get("when"))


def allows(when: When, fact: str, value: str | None) -> bool:
    """Return whether a fact's value is among those allowed. A version stands for its series."""
    if fact == "target":
        return value in when[fact]
    return any(f"{value}.".startswith(f"{allowed}.") for allowed in when[fact])
