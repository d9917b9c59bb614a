"""From `--arch`, `--target`, `--python` and `--cuda` to variants of a recipe."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, Unsatisfiable
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.fit import incompatibility
from envbuild.model.recipe import Recipe
from envbuild.model.stack import Stack, resolve
from envbuild.model.target import Target
from envbuild.report import Reporter
from envbuild.util import host

Option = str | Sequence[str] | None


class Selection(NamedTuple):
    """Each option takes one value or several."""

    arch: Option = None
    target: Option = None
    python: Option = None
    cuda: Option = None

    def values(self, name: str) -> list[str]:
        given = getattr(self, name)
        values = [given] if isinstance(given, str | float | int) else list(given or ())
        if not all(isinstance(value, str) for value in values):  # As a number, 3.10 is 3.1.
            raise BadInput(f"{name} takes text, not {given!r}")
        return list(dict.fromkeys(map(str, values)))


class Variant(NamedTuple):
    """None leaves the Python to the solver, and CUDA to the channel of an unlisted release."""

    recipe: Recipe
    target: Target
    python: str | None
    cuda: str | None

    def stack(self, locked: Stack | None = None) -> Stack:
        """What is left open stays as it was asked for in the variant's lock, if it has one."""
        python = self.python or (locked.python if locked else None)
        cuda = self.cuda or (locked.cuda if locked else CPU)
        return resolve(self.recipe, self.target, python, cuda)


def select(
    files: WorkspaceFiles,
    recipe: Recipe,
    selection: Selection,
    *,
    every: bool = False,
    reporter: Reporter | None = None,
) -> list[Variant]:
    """With `every`, the `reporter` hears of the variants that do not fit their target."""
    pythons = [_listed(recipe, "python", _version(v, "python")) for v in selection.values("python")]
    cudas = [_listed(recipe, "cuda", _version(v, "cuda")) for v in selection.values("cuda")]
    chosen_pythons: Sequence[str | None] = pythons or (
        recipe.python if every else recipe.python[:1]
    )
    variants = []
    for target in _targets(files, recipe, selection, every):
        for cuda in cudas:
            _require_fit(recipe, cuda, target)
        chosen: Sequence[str | None] = cudas
        if recipe.cuda and not cudas:
            fitting = _fitting(recipe, target, reporter if every else None)
            chosen = fitting if every else fitting[:1]
        variants += [
            Variant(recipe, target, python, cuda)
            for python, cuda in product(chosen_pythons or [None], chosen or [None])
        ]
    return variants


def select_one(files: WorkspaceFiles, recipe: Recipe, selection: Selection) -> Variant:
    variants = select(files, recipe, selection)
    if len(variants) > 1:
        raise BadInput("this command takes one variant", hint="give each variant option once")
    return variants[0]


def _targets(
    files: WorkspaceFiles, recipe: Recipe, selection: Selection, every: bool
) -> list[Target]:
    arches = list(dict.fromkeys(parse_arch(name) for name in selection.values("arch")))
    targets = [files.target(name) for name in selection.values("target")]
    for target in targets:
        if arches and target.arch not in arches:
            raise BadInput(f"the target {target.name} is {target.arch}, which --arch contradicts")
    if not targets:
        default = recipe.arch if every and recipe.arch else [parse_arch(host.arch())]
        targets = [Target(arch=arch) for arch in arches or default]
    for target in targets:
        _listed(recipe, "arch", target.arch)
    return targets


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
        elif reporter:
            reporter.notice(f"skipped: {reason}")
    if not fitting:
        _require_fit(recipe, recipe.cuda[0], target)
    return sorted(fitting, key=lambda cuda: cuda != CPU) if target.gpus == () else fitting


def _require_fit(recipe: Recipe, cuda: str, target: Target) -> None:
    if reason := incompatibility(recipe.opence, cuda, target):
        others = [c for c in recipe.cuda if incompatibility(recipe.opence, c, target) is None]
        hint = "these fit: " + ", ".join(f"--cuda {other}" for other in others)
        raise Unsatisfiable(reason, hint=hint if others else _other_release(recipe, target))


def _other_release(recipe: Recipe, target: Target) -> str:
    from envbuild.knowledge import opence

    hint = f"no variant of {recipe.name} fits {target.label}"
    for release in reversed(opence.table().values()) if recipe.opence else ():
        for cuda in release.cuda_choices:
            if cuda != CPU and incompatibility(release.version, cuda, target) is None:
                return f"{hint}; opence-{release.version} --cuda {cuda} does"
    return hint
