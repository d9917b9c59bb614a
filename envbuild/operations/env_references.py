"""What the ENV argument of a command stands for."""

from pathlib import Path

from envbuild.config.selection import Selection, Variant, select_one
from envbuild.errors import BadInput, abridge
from envbuild.model.recipe import Recipe
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import (
    matching_directories,
    pick,
)
from envbuild.operations.lock_references import is_path
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.deployment import Deployment, deployments
from envbuild.util.files import safe_name


def resolve_prefix(context: Context, reference: str | Path, selection: Selection) -> Prefix:
    """The generation itself, never the link, so that it stays the same while it is in use."""
    if _is_environment_path(context, reference):
        path = context.files.path(reference)
        path = path / "current" if (path / "current").is_symlink() else path
        path = (Deployment(path.parent).current if path.name == "current" else None) or path
    else:
        deployment = resolve_deployment(context, reference, selection)
        path = deployment.current or deployment.link
    if not (path / "conda-meta").is_dir() and not (path / STATE_DIRECTORY).is_dir():
        raise BadInput(
            f"{path} is not an environment", hint="`envbuild list` shows those that exist"
        )
    return Prefix(path)


def resolve_deployment(context: Context, reference: str | Path, selection: Selection) -> Deployment:
    if _is_environment_path(context, reference):
        path = context.files.path(reference)
        deployment = Deployment(path) if Deployment(path).current else Deployment(path.parent)
        if deployment.current and path in (deployment.path, deployment.link, deployment.current):
            return deployment
        hint = (
            f"{deployment.current} is; rollback steps back from there" if deployment.current else ""
        )
        raise BadInput(f"{path} is not a published generation", hint=hint)
    name = safe_name(str(reference), "recipe")
    published = [deployment for deployment in deployments(context.root, name) if deployment.current]
    if len(published) == 1 and not any(selection):
        return published[0]
    recipe = (
        _recipe_of_environment(context, name) if published else context.files.recipes.load(name)
    )
    found = {deployment.path: Prefix(deployment.link).stored_lock for deployment in published}
    variant = select_one(context.files, recipe, selection)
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


def _recipe_of_environment(context: Context, name: str) -> Recipe:
    """An environment outlives its recipe, and must not wait for a typo in it to be mended."""
    try:
        if context.files.recipes.has(name):
            return context.files.recipes.load(name)
    except BadInput as error:
        context.reporter.warning(f"choosing the variant without its recipe: {error}")
    return Recipe(name=name, cuda=())


def _describe(variant: Variant) -> str:
    return variant.stack().variant if variant.cuda else variant.target.label


def _is_environment_path(context: Context, reference: str | Path) -> bool:
    return is_path(context, reference) and (
        isinstance(reference, Path)
        or "/" in reference
        or reference.startswith(".")
        or not (context.root / reference).is_dir()
    )
