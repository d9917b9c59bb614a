"""Reading the values of the keys that say what a recipe installs."""

import re
from typing import NamedTuple

from envbuild.errors import Place
from envbuild.knowledge.frameworks import FRAMEWORKS
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.keys import Origin, unique
from envbuild.model.locations import read_channel_reference
from envbuild.model.requirements import Line, flatten
from envbuild.model.specs import tidy_spec
from envbuild.util import urls
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node


class Dependency(NamedTuple):
    spec: str
    place: Place
    when: dict[str, tuple[str, ...]]


def read_release(node: Node) -> str:
    return safe_name(node.word(), "release", node.place)


def read_channel_places(node: Node, origin: Origin) -> dict[str, Place]:
    return {read_channel_reference(item, origin.folder): item.place for item in node.items()}


def read_channels(node: Node, origin: Origin) -> tuple[str, ...]:
    return tuple(read_channel_places(node, origin))


def read_pip(node: Node, origin: Origin) -> tuple[Line, ...]:
    lines = (Line(item.text(), item.place) for item in node.items())
    return tuple(flat for line in lines for flat in flatten(line, origin.folder, origin.workspace))


def read_dependencies(node: Node) -> tuple[Dependency, ...]:
    return tuple(map(_dependency, node.items()))


def read_sources(node: Node) -> tuple[str, ...]:
    if not node.items():
        raise node.error("the list is empty", f"name {' or '.join(SOURCES)}, or leave the key out")
    return unique(item.choice(SOURCES, "source") for item in node.items())


def read_arches(node: Node) -> tuple[str, ...]:
    return unique(parse_arch(item.text(), item.place) for item in node.items())


def read_pythons(node: Node) -> tuple[str, ...]:
    return unique(item.version("3.10") for item in node.items())


def read_cudas(node: Node) -> tuple[str, ...]:
    versions = unique(
        CPU if item.word() in (CPU, "cpu") else item.version("11.8, or none")
        for item in node.items()
    )
    return versions or (CPU,)


def read_frameworks(node: Node) -> dict[str, str]:
    versions = {}
    for item in node.items():
        if isinstance(item.value, str):
            versions[item.choice(FRAMEWORKS, "framework")] = ""
            continue
        for key, value in item.mapping().items():
            name = Node(key, value.place, node.key).choice(FRAMEWORKS, "framework")
            versions[name] = "" if value.is_null else value.word()
            if not re.fullmatch(r"([0-9<>=!~*][\w.*,|<>=!~ +]*)?", versions[name], re.A):
                raise value.error(f"'{value.text()}' is not a version", "write it like 2.1.0")
    return versions


def read_exempt_names(node: Node) -> tuple[str, ...]:
    """The packages to which `exclude_newer` does not apply."""
    exempt = node.fields(["date", "except"]).get("except") if isinstance(node.value, dict) else None
    return unique(
        safe_name(x.word(), "package", x.place) for x in (exempt.items() if exempt else ())
    )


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
    return Dependency(tidy_spec(node.text(), node.place), node.place, when)
