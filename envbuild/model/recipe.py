"""A recipe: one stack, for any number of architectures, Pythons and CUDA versions.

The readers come first, since `StackSettings` and `Recipe`, at the end, name them in their keys.
"""

import re
from dataclasses import dataclass
from operator import add, or_
from typing import NamedTuple

from envbuild.errors import Place
from envbuild.knowledge.frameworks import FRAMEWORKS
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.activation import ActivationSettings, read_activation
from envbuild.model.build import BuildSettings, read_builds
from envbuild.model.checks import (
    AuditSettings,
    Checks,
    merge_audit,
    merge_checks,
    read_audit,
    read_checks,
)
from envbuild.model.externals import read_uses
from envbuild.model.image import ImageSettings, merge_image, read_image
from envbuild.model.indexes import IndexPins, read_index_pins, read_name_or_pattern
from envbuild.model.keys import Effect, Origin, key, sentence, unique
from envbuild.model.locations import read_channel_reference
from envbuild.model.names import ModuleSettings, read_module
from envbuild.model.requirements import Line, PipRequirements, canonical_name, parse_pip_lines
from envbuild.model.specs import CondaSpec
from envbuild.util import urls
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node
from envbuild.util.versions import numbers


class Dependency(NamedTuple):
    """A conda spec. `when` limits it to the listed values of `arch`, `python` or `cuda`."""

    spec: CondaSpec
    when: dict[str, tuple[str, ...]]


def _read_release(node: Node) -> str:
    return safe_name(node.word(), "release", node.place)


def _read_channel_places(node: Node, origin: Origin) -> dict[str, Place]:
    return {read_channel_reference(item, origin.folder): item.place for item in node.items()}


def _read_channels(node: Node, origin: Origin) -> tuple[str, ...]:
    return tuple(_read_channel_places(node, origin))


def _read_pip(node: Node, origin: Origin) -> PipRequirements:
    lines = (Line(item.text(), item.place) for item in node.items())
    return parse_pip_lines(lines, origin.folder, origin.workspace)


def _join_pip(old: PipRequirements, new: PipRequirements) -> PipRequirements:
    return PipRequirements(old + new)


def _read_dependencies(node: Node) -> tuple[Dependency, ...]:
    return tuple(map(_dependency, node.items()))


def _dependency(node: Node) -> Dependency:
    when: dict[str, tuple[str, ...]] = {}
    if isinstance(node.value, dict):
        if "pip" in node.value:
            raise node.error("pip packages do not go here", "list them under a top-level `pip:`")
        fields = node.fields(["spec", "when"])
        if "spec" not in fields:
            raise node.error("the entry has no 'spec'", "write {spec: mkl, when: {arch: x86_64}}")
        readers = {"arch": _read_arches, "python": _read_pythons, "cuda": _read_cudas}
        conditions = fields["when"].fields(readers) if "when" in fields else {}
        when = {key: readers[key](value) for key, value in conditions.items()}
        node = fields["spec"]
    urls.refuse_secrets(node.text(), node.place)
    return Dependency(CondaSpec.parse(node.text(), node.place), when)


def _read_sources(node: Node) -> tuple[str, ...]:
    if not node.items():
        raise node.error("the list is empty", f"name {' or '.join(SOURCES)}, or leave the key out")
    return unique(item.choice(SOURCES, "source") for item in node.words())


def _read_arches(node: Node) -> tuple[str, ...]:
    return unique(parse_arch(item.text(), item.place) for item in node.words())


def _read_pythons(node: Node) -> tuple[str, ...]:
    return unique(map(_python, node.words()))


def _python(node: Node) -> str:
    if found := re.fullmatch(r"([23])(\d+)", version := node.version("3.10")):
        raise node.error(f"there is no Python {version}", f"did you mean {found[1]}.{found[2]}?")
    return version


def _read_cudas(node: Node) -> tuple[str, ...]:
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


def _frameworks_by_name(node: Node) -> Node:
    """Rewrite `frameworks` as a mapping. It may be a list, and a name in it needs no colon."""
    entries = {}
    for item in node.items():
        if isinstance(item.value, str):
            named = {word.text(): word._replace(value="") for word in item.words()}
        else:
            named = item.value if isinstance(item.value, dict) else item.mapping()
        for stated, value in named.items():
            name = Node(stated, value.place, node.key).choice(FRAMEWORKS, "framework")
            entries[name] = value._replace(cut_from="")
    return node._replace(value=entries)


def _read_frameworks(node: Node) -> dict[str, str]:
    versions = {}
    for name, value in _frameworks_by_name(node).mapping().items():
        versions[name] = "" if value.is_null else value.word()
        if not re.fullmatch(r"([0-9<>=!~*][\w.*,|<>=!~ +]*)?", versions[name], re.A):
            raise value.error(f"'{value.text()}' is not a version", "write it like 2.1.0")
    return versions


def _read_exempt_names(node: Node) -> tuple[str, ...]:
    """Read the packages to which `exclude_newer` does not apply."""
    exempt = node.fields(["date", "except"]).get("except") if isinstance(node.value, dict) else None
    return unique(map(read_name_or_pattern, exempt.words() if exempt else ()))


def _by_pip_name(node: Node) -> Node:
    """Rewrite a mapping's names as canonical ones. If two then clash, its reader will say so."""
    entries = {canonical_name(name): entry for name, entry in node.mapping().items()}
    return node._replace(value=entries) if len(entries) == len(node.mapping()) else node


def _cutoff_by_key(node: Node) -> Node:
    """Rewrite a bare date as `{date: ...}`."""
    return node._replace(value={"date": node}) if isinstance(node.value, str) else node


def _read_moment(node: Node) -> str:
    """Read the date of `exclude_newer`, as an ISO 8601 time in UTC."""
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


@dataclass(frozen=True, kw_only=True)
class StackSettings:
    """The keys that pass from a recipe to each of its stacks, and so into their locks."""

    description: str = key("", sentence, effect=Effect.DESCRIBES, in_diff=False)
    end_of_life: str = key("", sentence, effect=Effect.DESCRIBES, in_diff=False)
    opence: str | None = key(None, _read_release, in_diff=False)
    exclude_newer: str | None = key(None, _read_moment, as_mapping=_cutoff_by_key, in_diff=False)
    activation: ActivationSettings = key(ActivationSettings(), read_activation)
    checks: Checks = key(Checks(), read_checks, merge=merge_checks)
    exclude_newer_except: tuple[str, ...] = key((), _read_exempt_names, name="exclude_newer")
    uses: tuple[str, ...] = key((), read_uses, merge=lambda old, new: unique(old + new))
    build: dict[str, BuildSettings] = key({}, read_builds, as_mapping=_by_pip_name)
    indexes: IndexPins = key({}, read_paths=read_index_pins, merge=or_)
    module: ModuleSettings = key(ModuleSettings(), read_module, effect=Effect.DESCRIBES)
    image: ImageSettings = key(
        ImageSettings(), read_paths=read_image, merge=merge_image, effect=Effect.RELOCKS
    )
    audit: AuditSettings = key(
        AuditSettings(), read_audit, merge=merge_audit, effect=Effect.DESCRIBES
    )


@dataclass(frozen=True, kw_only=True)
class Recipe(StackSettings):
    """A recipe, joined with those that it extends.

    An empty `arch`, `python` or `cuda` allows any, and so does "" as a framework's version.
    """

    name: str
    sources: tuple[str, ...] = key((), _read_sources)
    arch: tuple[str, ...] = key((), _read_arches)
    python: tuple[str, ...] = key((), _read_pythons)
    cuda: tuple[str, ...] = key((CPU,), _read_cudas)
    frameworks: dict[str, str] = key({}, _read_frameworks, as_mapping=_frameworks_by_name)
    names_frameworks: bool = True  # Else they are an Open-CE release's, as far as it has them.
    channels: tuple[str, ...] = key(("conda-forge",), read_paths=_read_channels)
    channel_places: dict[str, Place] = key({}, read_paths=_read_channel_places, name="channels")
    dependencies: tuple[Dependency, ...] = key((), _read_dependencies, merge=add)
    pip: PipRequirements = key(
        PipRequirements(),
        read_paths=_read_pip,
        merge=_join_pip,
    )
