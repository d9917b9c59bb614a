"""From `--arch`, `--target`, `--python` and an accelerator's option to variants of a recipe."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import product
from typing import NamedTuple

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, Unsatisfiable
from envbuild.knowledge import opence
from envbuild.knowledge.accelerators import CPU_ONLY, XPU, Accelerator, Vendor
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.fit import incompatibility, is_for_other_gpus, way_to_gpus
from envbuild.model.recipe import Recipe
from envbuild.model.stack import with_used_externals
from envbuild.model.target import Target
from envbuild.model.variant import Variant as Variant
from envbuild.report import Reporter
from envbuild.util import host

MAX_VARIANTS = 256

Option = str | Sequence[str] | bool | None


class Selection(NamedTuple):
    """Each option takes one value or several, and `xpu` is a flag."""

    arch: Option = None
    target: Option = None
    python: Option = None
    cuda: Option = None
    rocm: Option = None
    xpu: Option = None

    @property
    def accelerators(self) -> list[Accelerator]:
        return [
            *(Accelerator.of_cuda(_version(text, "cuda")) for text in self.values("cuda")),
            *(Accelerator(Vendor.AMD, _version(text, "rocm")) for text in self.values("rocm")),
            *[XPU] * bool(self.xpu),
        ]

    @property
    def names_a_target(self) -> bool:
        return bool(self.arch or self.target)

    def values(self, name: str) -> list[str]:
        given = getattr(self, name)
        values = [given] if isinstance(given, str | float | int) else list(given or ())
        if not all(isinstance(value, str) for value in values):  # As a number, 3.10 is 3.1.
            raise BadInput(f"{name} takes text, not {given!r}")
        return list(dict.fromkeys(map(str, values)))


class Purpose(Enum):
    """What a command wants locks for. It decides which it gets, and whether they may be stale."""

    LOCK = auto()
    INSPECT = auto()
    SHIP = auto()  # As a mirror, or in another format.
    IMAGE = auto()
    CREATE = auto()
    CREATE_FOREIGN = auto()


def select(
    files: WorkspaceFiles,
    recipe: Recipe,
    selection: Selection,
    *,
    every: bool = False,
    reporter: Reporter | None = None,
    targets: Sequence[Target] | None = None,
) -> list[Variant]:
    """Return the variants that the options ask for, whether or not they are locked.

    `targets` stand in for --target, and if empty, for generic ones. With `every`, the `reporter`
    hears of variants that do not fit.
    """
    pythons = [_listed(recipe, "python", _version(v, "python")) for v in selection.values("python")]
    asked = selection.accelerators
    chosen_pythons: Sequence[str | None] = pythons or (
        recipe.python if every else recipe.python[:1]
    )
    targets = named_targets(files, selection) if targets is None else targets
    is_optional = not targets and every and bool(recipe.opence) and not recipe.arch
    targets = targets or [Target(arch=arch) for arch in _usual_arches(recipe, every)]
    most = len(asked) or (len(recipe.accelerators()) if every else 1)
    require_few(recipe, len(targets) * (len(chosen_pythons) or 1) * (most or 1))
    variants = []
    for whole in targets:
        _listed(recipe, "arch", whole.arch)
        target = with_used_externals(recipe, whole)
        for accelerator in asked:
            _require_listed(recipe, accelerator, target)
        is_open = recipe.follows_wheels or not recipe.accelerators()
        for accelerator in asked or [CPU_ONLY] * is_open:
            _require_fit(recipe, accelerator, target)
        chosen: Sequence[Accelerator | None] = asked
        if not (asked or is_open):
            fitting = _fitting(recipe, target, reporter, every=every)
            chosen = fitting if every else fitting[:1]
        elif reporter and recipe.follows_wheels:
            _warn_of_idle_conditions(recipe, target, reporter)
        for python, each in product(chosen_pythons or [None], chosen or [None]):
            variant = Variant.of(recipe, whole, python, each)
            variants.append(
                variant._replace(is_optional=is_optional, is_named_by_wheels=recipe.follows_wheels)
            )
    return variants


def require_few(recipe: Recipe, count: int) -> None:
    if count > MAX_VARIANTS:
        raise BadInput(
            f"that is {count:,} variants of {recipe.name}, and the limit is {MAX_VARIANTS}",
            hint="narrow them with --target, --arch, --python, --cuda or --rocm",
        )


def named_targets(files: WorkspaceFiles, selection: Selection) -> list[Target]:
    arches = list(dict.fromkeys(parse_arch(name) for name in selection.values("arch")))
    targets = [files.target(name) for name in selection.values("target")]
    for target in targets:
        if arches and target.arch not in arches:
            raise BadInput(f"the target {target.name} is {target.arch}, which --arch contradicts")
    if targets or arches:
        return targets or [Target(arch=arch) for arch in arches]
    return [files.default_target] if files.default_target else []


def _usual_arches(recipe: Recipe, every: bool) -> Sequence[str]:
    listed = recipe.arch or (opence.ARCHES if recipe.opence else ())
    return listed if every and listed else [parse_arch(host.arch())]


def _version(text: str, option: str) -> str:
    word = text.strip().lower()
    if option == "cuda" and word in (CPU, "cpu"):
        return CPU
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,6}){0,3}", word):
        raise BadInput(f"--{option} takes a version, not '{text}'")
    return word


def _listed(recipe: Recipe, key: str, value: str) -> str:
    listed = getattr(recipe, key)
    if listed and value not in listed:
        raise BadInput(
            f"{recipe.name} has no variant with {key} {value}",
            hint=f"choose --{key} from: {', '.join(listed)}",
        )
    return value


def _require_listed(recipe: Recipe, accelerator: Accelerator, target: Target) -> None:
    listed = recipe.accelerators(target.vendor)
    if accelerator in listed or (recipe.follows_wheels and recipe.pip):
        return
    if listed or (recipe.opence and accelerator.is_gpu and accelerator.cuda == CPU):
        options = ", ".join(each.option for each in listed)
        raise BadInput(
            f"{recipe.name} has no variant with {accelerator.option.lstrip('-')}",
            hint=f"choose from: {options}" if listed else "Open-CE is built for CUDA and for CPUs",
        )


def _fitting(
    recipe: Recipe, target: Target, reporter: Reporter | None, *, every: bool
) -> list[Accelerator]:
    """Return those of the recipe's accelerators that the target can run, the usual one first."""
    listed = recipe.accelerators(target.vendor)
    own = [each for each in listed if not is_for_other_gpus(each, target)]
    own = [CPU_ONLY] if target.gpus == () else own
    fitting = []
    for accelerator in own:
        if (reason := incompatibility(recipe.opence, accelerator, target)) is None:
            fitting.append(accelerator)
        elif reporter and every:
            reporter.notice(f"skipped: {reason}")
    if not fitting:
        _require_fit(recipe, (own or listed)[0], target)
    if reporter and target.gpus and own == [CPU_ONLY] and listed != (CPU_ONLY,):
        reporter.warning(f"on {target.label}, {recipe.name} uses no GPU: {way_to_gpus(target)}")
    return fitting


def _require_fit(recipe: Recipe, accelerator: Accelerator, target: Target) -> None:
    if reason := incompatibility(recipe.opence, accelerator, target):
        release = opence.find(recipe.opence or "")
        known = recipe.accelerators(target.vendor) or [
            Accelerator.of_cuda(cuda) for cuda in (release.cuda_choices if release else ())
        ]
        if others := [x.option for x in known if not incompatibility(recipe.opence, x, target)]:
            hint = "these fit: " + ", ".join(others)
        elif is_for_other_gpus(accelerator, target) and not recipe.opence:
            hint = way_to_gpus(target)
        else:
            hint = _other_release(recipe, target)
        raise Unsatisfiable(reason, hint=hint)


def _warn_of_idle_conditions(recipe: Recipe, target: Target, reporter: Reporter) -> None:
    """Warn of a `when` for the target's GPUs, in a recipe that states no accelerator."""
    if target.gpus and any(target.vendor in when.get("gpu", ()) for when in recipe.conditions):
        reporter.warning(
            f"`when: {{gpu: {target.vendor}}}` holds in no variant of {recipe.name}: "
            + way_to_gpus(target)
        )


def _other_release(recipe: Recipe, target: Target) -> str:
    hint = f"no variant of {recipe.name} fits {target.label}"
    for release in reversed(opence.table().values()) if recipe.opence else ():
        for cuda in release.cuda_choices:
            accelerator = Accelerator.of_cuda(cuda)
            if accelerator.is_gpu and not incompatibility(release.version, accelerator, target):
                return f"{hint}; opence-{release.version} --cuda {cuda} does"
    return hint
