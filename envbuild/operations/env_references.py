"""Resolving the ENV argument of a command: a path, a module's name or a recipe's name."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.config.selection import Purpose, Selection, select
from envbuild.errors import BadInput, abridge
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.recipe import Recipe
from envbuild.model.target import Target
from envbuild.model.usage import LAYER_USAGE
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import (
    matching_directories,
    pick,
)
from envbuild.operations.lock_references import is_path
from envbuild.operations.lock_selection import only_variant, usual_targets
from envbuild.operations.sif_references import find_sif
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.module_trees import deployments_named
from envbuild.util.files import safe_name, stays_inside

if TYPE_CHECKING:
    from envbuild.image.sif import Sif


def resolve_environment(
    context: Context, reference: str | Path, selection: Selection
) -> Prefix | Sif:
    """Return the SIF file or the installed environment that an ENV argument names."""
    return find_sif(context, reference, selection) or resolve_prefix(context, reference, selection)


def resolve_prefix(context: Context, reference: str | Path, selection: Selection) -> Prefix:
    """Return the installed environment that an ENV argument names.

    That is the generation and never its link, so that it stays the same while it is in use.
    """
    if deployment := _by_module_name(context, reference, selection):
        path = deployment.current or deployment.link
    elif _is_environment_path(context, reference):
        path = context.files.path(reference)
        path = path / Slot.CURRENT if (path / Slot.CURRENT).is_symlink() else path
        if path.name in list(Slot):
            path = Deployment(path.parent).generation_in(Slot(path.name)) or path
    else:
        deployment = resolve_deployment(context, reference, selection)
        path = deployment.current or deployment.link
    if not (path / "conda-meta").is_dir() and not (path / STATE_DIRECTORY).is_dir():
        raise BadInput(
            f"{path} is not an environment", hint="`envbuild list` shows those that exist"
        )
    return Prefix(path)


def resolve_deployment(
    context: Context,
    reference: str | Path,
    selection: Selection,
    slots: Sequence[Slot] = (Slot.CURRENT,),
) -> Deployment:
    """Return the deployment that an ENV argument names. It has a generation in one of `slots`."""
    if deployment := _by_module_name(context, reference, selection, slots):
        return deployment
    if _is_environment_path(context, reference):
        return _at_path(context.files.path(reference), slots)
    return _by_recipe_name(context, safe_name(str(reference), "recipe"), selection, slots)


def _by_recipe_name(
    context: Context, name: str, selection: Selection, slots: Sequence[Slot]
) -> Deployment:
    """Return a recipe's only deployment, or else the one that the variant options choose."""
    everything = deployments(context.root, name, context.reporter)
    links = {each.path: link for each in everything if (link := _first_filled(each, slots))}
    if everything and not links and Slot.CURRENT not in slots:
        raise BadInput(f"{name} has nothing staged", hint="run `envbuild create --no-publish`")
    published = [Deployment(path) for path in links]
    if len(published) == 1 and not any(selection):
        return published[0]
    recipe = (
        _recipe_of_environment(context, name) if published else context.files.recipes.load(name)
    )
    found = {path: Prefix(link).stored_lock for path, link in links.items()}
    targets = None
    if found and not selection.names_a_target:
        stacks = [stored.stack for stored in found.values()]
        stacks = [each for each in stacks if each.accelerator in selection.accelerators] or stacks
        known = {stack.target.label: stack.target for stack in stacks}
        targets = usual_targets(context.files, name, list(known.values()), Purpose.INSPECT)
    variant = only_variant(select(context.files, recipe, selection, targets=targets))
    matching = {
        p: found[p] for p in matching_directories(context.root / name, variant) if p in found
    }
    # When the solver chooses another Python, the earlier one's environment stays, without a lock.
    locked = {p: s for p, s in matching.items() if (context.files.locks / name / p.name).is_dir()}
    if chosen := pick(variant, locked or matching):
        return Deployment(chosen)
    raise BadInput(
        f"{name} has no environment for {_describe(variant)} in {context.root}",
        hint=f"it has {abridge(path.name for path in found)}"
        if found
        else f"run `envbuild create {name}`",
    )


def _first_filled(deployment: Deployment, slots: Sequence[Slot]) -> Path | None:
    return next(filter(None, map(deployment.generation_in, slots)), None)


def _at_path(path: Path, slots: Sequence[Slot]) -> Deployment:
    """Return the deployment at a path, which may also be a slot's link or its generation."""
    is_itself = _first_filled(Deployment(path), slots)
    deployment = Deployment(path if is_itself else path.parent)
    linked = {deployment.path / s: found for s in slots if (found := deployment.generation_in(s))}
    if is_itself or path in (*linked, *linked.values()):
        return _in_its_root(deployment)
    state = "published" if Slot.CURRENT in slots else "staged"
    raise BadInput(
        f"{path} is not a {state} generation",
        hint=f"{_first_filled(deployment, slots)} is" if linked else "",
    )


def _in_its_root(deployment: Deployment) -> Deployment:
    """Spell a deployment's path as its root's modulefiles do, whichever link has led to it."""
    if (deployment.path / LAYER_USAGE).is_dir():
        raise BadInput(f"{deployment.path} is a layer", hint="change it with `envbuild extend`")
    with suppress(BadInput, OSError):
        generation = deployment.current or deployment.staged or deployment.link
        first = Path(Prefix(generation).record.runtime_prefix).parent
        if first.samefile(deployment.path):
            return Deployment(first)
    return deployment


def _by_module_name(
    context: Context,
    reference: str | Path,
    selection: Selection,
    slots: Sequence[Slot] = (Slot.CURRENT,),
) -> Deployment | None:
    """Return the deployment that has a module of this name, unless a path or a recipe has it.

    A bundled recipe has it only once it is deployed.
    """
    name = str(reference)
    if (
        isinstance(reference, Path)
        or not stays_inside(name)
        or context.files.path(name).exists()
        or context.files.has_own_recipe(name)
        or ("/" not in name and (context.root / name).is_dir())
    ):
        return None
    found = next(filter(None, (deployments_named(context.root, name, s) for s in slots)), {})
    if len(found) > 1 or (found and selection.names_a_target):
        wanted = selection.values("target") or [
            Target(arch=parse_arch(arch)).label for arch in selection.values("arch")
        ]
        chosen = [found[target] for target in wanted if target in found]
        if len(chosen) != 1:
            raise BadInput(
                f"the module {name} exists for {abridge(found)}", hint="choose one with --target"
            )
        return chosen[0]
    return next(iter(found.values()), None)


def _recipe_of_environment(context: Context, name: str) -> Recipe:
    """Load a recipe, or return an empty one if it is gone or broken.

    An environment outlives its recipe, and must not wait for a typo in it to be mended.
    """
    try:
        if context.files.recipes.has(name):
            return context.files.recipes.load(name)
    except BadInput as error:
        context.reporter.warning(f"choosing the variant without its recipe: {error}")
    return Recipe(name=name, cuda=())


def _describe(variant: Variant) -> str:
    is_named = variant.accelerator or variant.recipe.follows_wheels
    return str(variant.stack().variant) if is_named else variant.target.label


def _is_environment_path(context: Context, reference: str | Path) -> bool:
    """Whether a reference is a path. A bare name that the root has stands for that recipe."""
    return is_path(context, reference) and (
        isinstance(reference, Path)
        or "/" in reference
        or reference.startswith(".")
        or not (context.root / reference).is_dir()
    )
