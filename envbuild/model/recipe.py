"""A recipe: one stack, for any number of architectures, Pythons and CUDA versions."""

from dataclasses import dataclass
from operator import add, or_

from envbuild.errors import Place
from envbuild.knowledge.gpus import CPU
from envbuild.model import recipe_values as values
from envbuild.model.activation import ActivationSettings, read_activation
from envbuild.model.audit import AuditSettings, merge_audit, read_audit
from envbuild.model.build import BuildSettings, read_builds
from envbuild.model.checks import Checks, merge_checks, read_checks
from envbuild.model.externals import read_uses
from envbuild.model.image import ImageSettings, merge_image, read_image
from envbuild.model.indexes import IndexPins, read_index_pins
from envbuild.model.keys import Effect, key, sentence, unique
from envbuild.model.module import ModuleSettings, read_module
from envbuild.model.requirements import PipRequirements


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keys that pass from a recipe to each of its stacks, and so into their locks."""

    description: str = key("", sentence, effect=Effect.DESCRIBES, in_diff=False)
    end_of_life: str = key("", sentence, effect=Effect.DESCRIBES, in_diff=False)
    opence: str | None = key(None, values.read_release, in_diff=False)
    exclude_newer: str | None = key(
        None, values.read_moment, as_mapping=values.cutoff_by_key, in_diff=False
    )
    activation: ActivationSettings = key(ActivationSettings(), read_activation)
    checks: Checks = key(Checks(), read_checks, merge=merge_checks)
    exclude_newer_except: tuple[str, ...] = key((), values.read_exempt_names, name="exclude_newer")
    uses: tuple[str, ...] = key((), read_uses, merge=lambda old, new: unique(old + new))
    build: dict[str, BuildSettings] = key({}, read_builds, as_mapping=values.by_pip_name)
    indexes: IndexPins = key({}, read_paths=read_index_pins, merge=or_)
    module: ModuleSettings = key(ModuleSettings(), read_module, effect=Effect.DESCRIBES)
    image: ImageSettings = key(
        ImageSettings(), read_paths=read_image, merge=merge_image, effect=Effect.RELOCKS
    )
    audit: AuditSettings = key(
        AuditSettings(), read_audit, merge=merge_audit, effect=Effect.DESCRIBES
    )


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """An empty `arch`, `python` or `cuda` allows any. A framework's version may be ""."""

    name: str
    sources: tuple[str, ...] = key((), values.read_sources)
    arch: tuple[str, ...] = key((), values.read_arches)
    python: tuple[str, ...] = key((), values.read_pythons)
    cuda: tuple[str, ...] = key((CPU,), values.read_cudas)
    frameworks: dict[str, str] = key(
        {}, values.read_frameworks, as_mapping=values.frameworks_by_name
    )
    names_frameworks: bool = True  # Else they are an Open-CE release's, as far as it has them.
    channels: tuple[str, ...] = key(("conda-forge",), read_paths=values.read_channels)
    channel_places: dict[str, Place] = key(
        {}, read_paths=values.read_channel_places, name="channels"
    )
    dependencies: tuple[values.Dependency, ...] = key((), values.read_dependencies, merge=add)
    pip: PipRequirements = key(
        PipRequirements(),
        read_paths=values.read_pip,
        merge=lambda old, new: PipRequirements(old + new),
    )
