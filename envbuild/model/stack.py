"""A stack: a recipe resolved for one target, Python and accelerator.

It is all that a solve may read.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from envbuild.errors import BadInput, Place, Unsatisfiable
from envbuild.knowledge.accelerators import Accelerator, Vendor
from envbuild.knowledge.gpus import CPU
from envbuild.model.conditions import When, allows
from envbuild.model.fit import caution
from envbuild.model.image import ImageSettings, merge_image
from envbuild.model.keys import keys_of
from envbuild.model.names import VariantName
from envbuild.model.recipe import Recipe, StackSettings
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

    `cuda` is what conda's packages are built for. An accelerator that only wheels serve is in
    `wheel_accelerator`: ROCm, XPU, or whichever they hold where the recipe states none. Such a
    recipe `follows_wheels`, and its stack `is_named_by_wheels` once they are for GPUs.

    A lock stores every field but the last four, which are not compared.
    """

    name: str
    target: Target
    python: str | None = None
    cuda: str = CPU
    wheel_accelerator: Accelerator | None = None
    is_named_by_wheels: bool = False
    is_default: bool = True
    sources: tuple[str, ...] = ()
    frameworks: dict[str, str] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    dependencies: tuple[CondaSpec, ...] = ()
    pip: PipRequirements = field(default_factory=PipRequirements)
    twin: str = ""  # Such as `-p10`, where the release comes from its twin for the target's CPU.
    offered: Offered = field(default_factory=dict)
    follows_wheels: bool = field(default=False, compare=False)
    named_frameworks: tuple[str, ...] = field(default=(), compare=False)  # Its lock must have them.
    places: dict[str, Place] = field(default_factory=dict, compare=False)
    notices: tuple[str, ...] = field(default=(), compare=False)

    @property
    def accelerator(self) -> Accelerator:
        """What its name says that it computes on."""
        return self.wheel_accelerator or Accelerator.of_cuda(self.cuda)

    def named_after(self, held: Accelerator | None) -> "Stack":
        """Return the stack of a recipe that follows its wheels, given the GPUs that those use."""
        return replace(self, wheel_accelerator=held, is_named_by_wheels=held is not None)

    @property
    def variant(self) -> VariantName:
        """Its name before a solve. A lock's name also has the Python that the solver chose."""
        return VariantName(self.target.label, self.python, self.accelerator)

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
        return [text for text in (retired, caution(self.accelerator, self.target)) if text]


def resolve(recipe: Recipe, target: Target, python: str | None, accelerator: Accelerator) -> Stack:
    """Return the recipe's stack for one target, Python and accelerator."""
    # The wheels cannot decide which of them are asked for.
    stated = Accelerator() if recipe.follows_wheels else accelerator
    facts = {
        "arch": target.arch,
        "target": target.label,
        "gpu": stated.vendor.value,
        "cuda": stated.cuda,
        "rocm": stated.version if stated.vendor is Vendor.AMD else CPU,
        "python": python,
    }

    def holds(when: When, place: Place | None) -> bool:
        if not all(allows(when, fact, facts[fact]) for fact in when.keys() - {"python"}):
            return False
        if "python" in when and python is None and not recipe.opence:
            raise BadInput(
                "`when` asks for the python version, which the recipe leaves to the solver",
                place=place,
                hint="list the versions under `python`, or give --python",
            )
        return "python" not in when or allows(when, "python", python)

    specs = [spec for spec, when in recipe.dependencies if holds(when, spec.place)]
    pip = [line for lines, when in recipe.pip_entries for line in lines if holds(when, line.place)]
    builds = [each for each in reversed(recipe.conditional_builds) if holds(each.when, None)]
    notices = []
    settings = {name: getattr(recipe, name) for name in keys_of(StackSettings)}
    settings["build"] = recipe.build | {each.name: each.settings for each in builds}
    settings["image"] = merge_image(target.image, recipe.image)
    if recipe.activation.oneapi and target.arch != "x86_64":
        notices.append(f"oneAPI is left out: it exists for x86_64 only, not {target.arch}")
        settings["activation"] = replace(recipe.activation, oneapi=None)
    return Stack(
        name=recipe.name,
        target=replace(with_used_externals(recipe, target), image=ImageSettings()),
        python=python,
        cuda=stated.cuda,
        wheel_accelerator=None if accelerator == Accelerator.of_cuda(stated.cuda) else accelerator,
        is_named_by_wheels=recipe.follows_wheels and accelerator.is_gpu,
        follows_wheels=recipe.follows_wheels,
        is_default=recipe.python[:1] in ((), (python,)) and _comes_first(recipe, stated),
        sources=recipe.sources if recipe.opence else (),
        frameworks=dict(sorted(recipe.frameworks.items())),
        named_frameworks=tuple(sorted(recipe.frameworks)) if recipe.names_frameworks else (),
        channels=recipe.channels,
        dependencies=tuple(sorted(set(specs))),
        pip=PipRequirements.of(pip),
        places=recipe.channel_places | {line.text: line.place for line in pip if line.place},
        notices=tuple(notices),
        **settings,
    )


def _comes_first(recipe: Recipe, accelerator: Accelerator) -> bool:
    """Return whether the recipe lists the accelerator first under its key, or does not list it."""
    if accelerator.vendor is Vendor.AMD:
        return recipe.rocm[:1] == (accelerator.version,)
    cudas = recipe.cuda or ()
    return accelerator.vendor is Vendor.INTEL or accelerator.cuda not in cudas[1:]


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
