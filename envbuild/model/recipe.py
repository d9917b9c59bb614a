"""A recipe: one stack, for any number of architectures, Pythons and accelerators.

The readers come first, since `StackSettings` and `Recipe`, at the end, name them in their keys.
"""

import re
from dataclasses import dataclass
from operator import add, or_
from typing import NamedTuple

from envbuild.errors import Place
from envbuild.knowledge.accelerators import CPU_ONLY, XPU, Accelerator, Vendor
from envbuild.knowledge.frameworks import FRAMEWORKS
from envbuild.knowledge.opence import SOURCES
from envbuild.model.activation import ActivationSettings, read_activation
from envbuild.model.build import (
    BuildSettings,
    ConditionalBuild,
    read_builds,
    read_conditional_builds,
)
from envbuild.model.checks import (
    AuditSettings,
    Checks,
    merge_audit,
    merge_checks,
    read_audit,
    read_checks,
)
from envbuild.model.conditions import (
    When,
    read_arches,
    read_cudas,
    read_pythons,
    read_rocms,
    split_entry,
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


class Dependency(NamedTuple):
    """An entry of `dependencies`."""

    spec: CondaSpec
    when: When


class PipEntry(NamedTuple):
    """An entry of `pip`. One that includes a file has that file's lines."""

    lines: PipRequirements
    when: When


def _read_release(node: Node) -> str:
    return safe_name(node.word(), "release", node.place)


def _read_channel_places(node: Node, origin: Origin) -> dict[str, Place]:
    return {read_channel_reference(item, origin.folder): item.place for item in node.items()}


def _read_channels(node: Node, origin: Origin) -> tuple[str, ...]:
    return tuple(_read_channel_places(node, origin))


def _read_pip(node: Node, origin: Origin) -> tuple[PipEntry, ...]:
    entries = []
    for item in node.items():
        spec, when = split_entry(item, '{spec: "jax[cuda12]", when: {gpu: nvidia}}')
        lines = parse_pip_lines([Line(spec.text(), spec.place)], origin.folder, origin.workspace)
        entries.append(PipEntry(lines, when))
    return tuple(entries)


def _read_dependencies(node: Node) -> tuple[Dependency, ...]:
    return tuple(map(_dependency, node.items()))


def _dependency(node: Node) -> Dependency:
    if isinstance(node.value, dict) and "pip" in node.value:
        raise node.error("pip packages do not go here", "list them under a top-level `pip:`")
    node, when = split_entry(node, "{spec: mkl, when: {arch: x86_64}}")
    urls.refuse_secrets(node.text(), node.place)
    return Dependency(CondaSpec.parse(node.text(), node.place), when)


def _read_sources(node: Node) -> tuple[str, ...]:
    if not node.items():
        raise node.error("the list is empty", f"name {' or '.join(SOURCES)}, or leave the key out")
    return unique(item.choice(SOURCES, "source") for item in node.words())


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

    An empty `arch`, `python` or `cuda` allows any, and so does "" as a framework's version. `cuda`
    is None where the recipe does not state it. `build` has only the entries with no `when`.
    """

    name: str
    sources: tuple[str, ...] = key((), _read_sources)
    arch: tuple[str, ...] = key((), read_arches)
    python: tuple[str, ...] = key((), read_pythons)
    cuda: tuple[str, ...] | None = key(None, read_cudas)
    rocm: tuple[str, ...] = key((), read_rocms)
    xpu: bool = key(False, Node.flag)
    frameworks: dict[str, str] = key({}, _read_frameworks, as_mapping=_frameworks_by_name)
    names_frameworks: bool = True  # Else they are an Open-CE release's, as far as it has them.
    channels: tuple[str, ...] = key(("conda-forge",), read_paths=_read_channels)
    channel_places: dict[str, Place] = key({}, read_paths=_read_channel_places, name="channels")
    dependencies: tuple[Dependency, ...] = key((), _read_dependencies, merge=add)
    pip_entries: tuple[PipEntry, ...] = key((), read_paths=_read_pip, name="pip", merge=add)
    conditional_builds: tuple[ConditionalBuild, ...] = key(
        (), read_conditional_builds, name="build", as_mapping=_by_pip_name
    )

    @property
    def pip(self) -> PipRequirements:
        """The pip lines of all its variants."""
        return PipRequirements(line for entry in self.pip_entries for line in entry.lines)

    @property
    def conditions(self) -> list[When]:
        """Every `when` that it has."""
        stated = [when for _, when in (*self.dependencies, *self.pip_entries) if when]
        return stated + [each.when for each in self.conditional_builds]

    @property
    def follows_wheels(self) -> bool:
        """Whether it states no accelerator, so that its wheels give a lock its name."""
        return self.cuda is None and not (self.rocm or self.xpu)

    def accelerators(self, vendor: Vendor | None = None) -> tuple[Accelerator, ...]:
        """Return the accelerators that it lists, in order. With none, it allows any.

        A target with no GPU, whose `vendor` is NONE, always has the CPU among them.
        """
        listed = [
            *map(Accelerator.of_cuda, self.cuda or ()),
            *(Accelerator(Vendor.AMD, version) for version in self.rocm),
            *[XPU] * self.xpu,
        ]
        if self.follows_wheels or (listed and vendor is Vendor.NONE):
            listed.append(CPU_ONLY)
        if vendor in (Vendor.AMD, Vendor.INTEL):  # `cuda: none` must not come before their GPUs.
            listed.sort(key=lambda accelerator: not accelerator.is_gpu)
        return unique(listed)
