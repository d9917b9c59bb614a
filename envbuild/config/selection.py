"""From `--arch`, `--target`, `--python` and `--cuda` to variants of a recipe."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import product
from typing import NamedTuple

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, Unsatisfiable
from envbuild.knowledge import opence
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.fit import incompatibility
from envbuild.model.recipe import Recipe
from envbuild.model.stack import with_used_externals
from envbuild.model.target import Target
from envbuild.model.variant import Variant as Variant
from envbuild.report import Reporter
from envbuild.util import host

MAX_VARIANTS = 256

Option = str | Sequence[str] | None


class Selection(NamedTuple):
    """Each option takes one value or several."""

    arch: Option = None
    target: Option = None
    python: Option = None
    cuda: Option = None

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
    cudas = [_listed(recipe, "cuda", _version(v, "cuda")) for v in selection.values("cuda")]
    chosen_pythons: Sequence[str | None] = pythons or (
        recipe.python if every else recipe.python[:1]
    )
    targets = named_targets(files, selection) if targets is None else targets
    is_optional = not targets and every and bool(recipe.opence) and not recipe.arch
    targets = targets or [Target(arch=arch) for arch in _usual_arches(recipe, every)]
    most_cudas = len(cudas) or (len(recipe.cuda) if every else 1)
    require_few(recipe, len(targets) * (len(chosen_pythons) or 1) * (most_cudas or 1))
    variants = []
    for whole in targets:
        _listed(recipe, "arch", whole.arch)
        target = with_used_externals(recipe, whole)
        for cuda in cudas or ([] if recipe.cuda else [CPU]):
            _require_fit(recipe, cuda, target)
        chosen: Sequence[str | None] = cudas
        if recipe.cuda and not cudas:
            fitting = _fitting(recipe, target, reporter if every else None)
            chosen = fitting if every else fitting[:1]
        variants += [
            Variant.of(recipe, whole, python, cuda)._replace(is_optional=is_optional)
            for python, cuda in product(chosen_pythons or [None], chosen or [None])
        ]
    return variants


def require_few(recipe: Recipe, count: int) -> None:
    if count > MAX_VARIANTS:
        raise BadInput(
            f"that is {count:,} variants of {recipe.name}, and the limit is {MAX_VARIANTS}",
            hint="narrow them with --target, --arch, --python or --cuda",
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


def _fitting(recipe: Recipe, target: Target, reporter: Reporter | None) -> list[str]:
    fitting = []
    for cuda in recipe.cuda:
        if (reason := incompatibility(recipe.opence, cuda, target)) is None:
            fitting.append(cuda)
        elif reporter is not None:
            reporter.notice(f"skipped: {reason}")
    if not fitting:
        _require_fit(recipe, recipe.cuda[0], target)
    return sorted(fitting, key=lambda cuda: cuda != CPU) if target.gpus == () else fitting


def _require_fit(recipe: Recipe, cuda: str, target: Target) -> None:
    if reason := incompatibility(recipe.opence, cuda, target):
        release = opence.find(recipe.opence or "")
        known = recipe.cuda or (release.cuda_choices if release else ())
        others = [c for c in known if incompatibility(recipe.opence, c, target) is None]
        hint = "these fit: " + ", ".join(f"--cuda {other}" for other in others)
        raise Unsatisfiable(reason, hint=hint if others else _other_release(recipe, target))


def _other_release(recipe: Recipe, target: Target) -> str:
    hint = f"no variant of {recipe.name} fits {target.label}"
    for release in reversed(opence.table().values()) if recipe.opence else ():
        for cuda in release.cuda_choices:
            if cuda != CPU and incompatibility(release.version, cuda, target) is None:
                return f"{hint}; opence-{release.version} --cuda {cuda} does"
    return hint
