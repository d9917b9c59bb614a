"""A stack: a recipe resolved for one target, Python and CUDA. It is all that a solve may read."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from envbuild.errors import BadInput, Place, Unsatisfiable
from envbuild.knowledge.gpus import CPU
from envbuild.model.fit import caution
from envbuild.model.image import ImageSettings, merge_image
from envbuild.model.keys import keys_of
from envbuild.model.names import VariantName
from envbuild.model.recipe import Dependency, Recipe, StackSettings
from envbuild.model.requirements import PipRequirements
from envbuild.model.specs import CondaSpec
from envbuild.model.target import Target


class VariantChoice(NamedTuple):
    """A Python and a CUDA version for which an Open-CE release is built."""

    python: str | None
    cuda: str


# For each architecture that was asked about, the variants of an Open-CE release, best first.
Offered = dict[str, tuple[VariantChoice, ...]]


@dataclass(frozen=True, kw_only=True)
class Stack(StackSettings):
    """One variant of a recipe. `python` is None where the solver chooses it.

    A lock stores every field but the last three, which are not compared.
    """

    name: str
    target: Target
    python: str | None = None
    cuda: str = CPU
    is_default: bool = True
    sources: tuple[str, ...] = ()
    frameworks: dict[str, str] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    dependencies: tuple[CondaSpec, ...] = ()
    pip: PipRequirements = field(default_factory=PipRequirements)
    twin: str = ""  # Such as `-p10`, where the release comes from its twin for the target's CPU.
    offered: Offered = field(default_factory=dict)
    named_frameworks: tuple[str, ...] = field(default=(), compare=False)  # Its lock must have them.
    places: dict[str, Place] = field(default_factory=dict, compare=False)
    notices: tuple[str, ...] = field(default=(), compare=False)

    @property
    def variant(self) -> VariantName:
        """Its name before a solve. A lock's name also has the Python that the solver chose."""
        return VariantName(self.target.label, self.python, self.cuda)

    @property
    def is_from_recipe(self) -> bool:
        """Whether it comes from a recipe, and not from another tool's list of packages."""
        return bool(self.channels or self.opence)

    @property
    def cautions(self) -> list[str]:
        """The warnings to give to whoever locks or builds it."""
        retired = (
            self.end_of_life and f"{self.name} has reached its end of life: {self.end_of_life}"
        )
        return [text for text in (retired, caution(self.cuda, self.target)) if text]


def resolve(recipe: Recipe, target: Target, python: str | None, cuda: str) -> Stack:
    """Return the recipe's stack for one target, Python and CUDA."""
    facts = {"arch": target.arch, "python": python, "cuda": cuda}
    specs = []
    for dependency in recipe.dependencies:
        if all(_holds(dependency, key, facts[key], recipe) for key in dependency.when):
            specs.append(dependency.spec)
    notices = []
    settings = {name: getattr(recipe, name) for name in keys_of(StackSettings)}
    settings["image"] = merge_image(target.image, recipe.image)
    if recipe.activation.oneapi and target.arch != "x86_64":
        notices.append(f"oneAPI is left out: it exists for x86_64 only, not {target.arch}")
        settings["activation"] = replace(recipe.activation, oneapi=None)
    return Stack(
        name=recipe.name,
        target=replace(with_used_externals(recipe, target), image=ImageSettings()),
        python=python,
        cuda=cuda,
        is_default=recipe.python[:1] in ((), (python,)) and recipe.cuda[:1] in ((), (cuda,)),
        sources=recipe.sources if recipe.opence else (),
        frameworks=dict(sorted(recipe.frameworks.items())),
        named_frameworks=tuple(sorted(recipe.frameworks)) if recipe.names_frameworks else (),
        channels=recipe.channels,
        dependencies=tuple(sorted(set(specs))),
        pip=PipRequirements.of(recipe.pip),
        places=recipe.channel_places | {line.text: line.place for line in recipe.pip if line.place},
        notices=tuple(notices),
        **settings,
    )


def _holds(dependency: Dependency, key: str, fact: str | None, recipe: Recipe) -> bool:
    """Return whether one condition of `when` holds. A version stands for all in its series."""
    if fact is None and not recipe.opence:
        raise BadInput(
            f"`when` asks for the {key} version, which the recipe leaves to the solver",
            place=dependency.spec.place,
            hint="list the versions under `python`, or give --python",
        )
    return any(f"{fact}.".startswith(f"{allowed}.") for allowed in dependency.when[key])


def with_used_externals(recipe: Recipe, target: Target, *, must_have: bool = True) -> Target:
    """Return the target with only the externals that the recipe uses."""
    offered = {external.name: external for external in target.externals}
    if must_have and (lacking := [name for name in recipe.uses if name not in offered]):
        raise Unsatisfiable(
            f"{recipe.name} uses {', '.join(lacking)}, which the target {target.label} lacks",
            hint="declare it under the target's `externals`, or choose another --target",
        )
    used = tuple(offered[name] for name in recipe.uses if name in offered)
    return replace(target, externals=used)
