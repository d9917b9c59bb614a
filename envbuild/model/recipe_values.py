"""Reading the values of the keys that say what a recipe installs."""

import re
from typing import NamedTuple

from envbuild.errors import Place
from envbuild.knowledge.frameworks import FRAMEWORKS
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.indexes import read_name_or_pattern
from envbuild.model.keys import Origin, unique
from envbuild.model.locations import read_channel_reference
from envbuild.model.requirements import Line, PipRequirements, canonical_name, parse_pip_lines
from envbuild.model.specs import CondaSpec
from envbuild.util import urls
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node
from envbuild.util.versions import numbers


class Dependency(NamedTuple):
    spec: CondaSpec
    place: Place
    when: dict[str, tuple[str, ...]]


def read_release(node: Node) -> str:
    return safe_name(node.word(), "release", node.place)


def read_channel_places(node: Node, origin: Origin) -> dict[str, Place]:
    return {read_channel_reference(item, origin.folder): item.place for item in node.items()}


def read_channels(node: Node, origin: Origin) -> tuple[str, ...]:
    return tuple(read_channel_places(node, origin))


def read_pip(node: Node, origin: Origin) -> PipRequirements:
    lines = (Line(item.text(), item.place) for item in node.items())
    return parse_pip_lines(lines, origin.folder, origin.workspace)


def read_dependencies(node: Node) -> tuple[Dependency, ...]:
    return tuple(map(_dependency, node.items()))


def read_sources(node: Node) -> tuple[str, ...]:
    if not node.items():
        raise node.error("the list is empty", f"name {' or '.join(SOURCES)}, or leave the key out")
    return unique(item.choice(SOURCES, "source") for item in node.words())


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
    """Refuses the forms that a wheel's tag and a driver have, such as 118 and 535.104."""
    version = node.version(example)
    if found := re.fullmatch(r"(1\d|[789])(\d)0?", version):
        raise node.error(f"there is no CUDA {version}", f"did you mean {found[1]}.{found[2]}?")
    if numbers(version)[0] > 99:
        raise node.error(
            f"{version} is the driver's own version",
            "give the 'CUDA Version' that nvidia-smi prints, such as 12.2",
        )
    return version


def frameworks_by_name(node: Node) -> Node:
    """The frameworks as a mapping, however they are listed. A name needs no colon there."""
    entries = {}
    for item in node.items():
        if isinstance(item.value, str):
            named = {word.text(): word._replace(value="") for word in item.words()}
        else:
            named = item.value if isinstance(item.value, dict) else item.mapping()
        for key, value in named.items():
            name = Node(key, value.place, node.key).choice(FRAMEWORKS, "framework")
            entries[name] = value._replace(cut_from="")
    return node._replace(value=entries)


def read_frameworks(node: Node) -> dict[str, str]:
    versions = {}
    for name, value in frameworks_by_name(node).mapping().items():
        versions[name] = "" if value.is_null else value.word()
        if not re.fullmatch(r"([0-9<>=!~*][\w.*,|<>=!~ +]*)?", versions[name], re.A):
            raise value.error(f"'{value.text()}' is not a version", "write it like 2.1.0")
    return versions


def read_exempt_names(node: Node) -> tuple[str, ...]:
    """The packages to which `exclude_newer` does not apply."""
    exempt = node.fields(["date", "except"]).get("except") if isinstance(node.value, dict) else None
    return unique(map(read_name_or_pattern, exempt.words() if exempt else ()))


def by_pip_name(node: Node) -> Node:
    """A mapping with its names in one spelling. One that has a name twice is left to its reader."""
    entries = {canonical_name(name): entry for name, entry in node.mapping().items()}
    return node._replace(value=entries) if len(entries) == len(node.mapping()) else node


def cutoff_by_key(node: Node) -> Node:
    return node._replace(value={"date": node}) if isinstance(node.value, str) else node


def read_moment(node: Node) -> str:
    from datetime import datetime, timezone

    if isinstance(node.value, dict):
        if "date" not in (stated := node.fields(["date", "except"])):
            raise node.error("it has no 'date'", "write {date: 2024-06-01, except: [openssl]}")
        node = stated["date"]
    try:
        text = node.word().upper().replace("Z", "+00:00").replace("/", "-")
        moment = datetime.fromisoformat(text)
        moment = moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        raise node.error(f"'{node.text()}' is not a date", "write it like 2021-09-01") from None
    return moment.isoformat()


def _dependency(node: Node) -> Dependency:
    when: dict[str, tuple[str, ...]] = {}
    if isinstance(node.value, dict):
        if "pip" in node.value:
            raise node.error("pip packages do not go here", "list them under a top-level `pip:`")
        fields = node.fields(["spec", "when"])
        if "spec" not in fields:
            raise node.error("the entry has no 'spec'", "write {spec: mkl, when: {arch: x86_64}}")
        readers = {"arch": read_arches, "python": read_pythons, "cuda": read_cudas}
        conditions = fields["when"].fields(readers) if "when" in fields else {}
        when = {key: readers[key](value) for key, value in conditions.items()}
        node = fields["spec"]
    urls.refuse_secrets(node.text(), node.place)
    return Dependency(CondaSpec.parse(node.text(), node.place), node.place, when)
