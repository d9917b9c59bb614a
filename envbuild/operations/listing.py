"""`envbuild list`: the workspace's recipes, with their locks and their generations."""

from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.lock.stored import StoredLock
from envbuild.model.recipe import Recipe
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.stale_locks import stale_reasons
from envbuild.publish.deployment import deployments, holder
from envbuild.util.enums import StrEnum


class LockState(StrEnum):
    """How a lock stands to its recipe."""

    FRESH = "fresh"
    STALE = "stale"
    UNREADABLE = "unreadable"
    UNCHECKED = "unchecked"  # Its recipe cannot be read.


class ListedLock(NamedTuple):
    """One lock. `reasons` say why it is stale or unreadable."""

    variant: str
    path: str
    status: LockState
    reasons: list[str]


class ListedGeneration(NamedTuple):
    variant: str
    path: str
    current: bool
    staged: bool = False
    held: bool = False


class ListedRecipe(NamedTuple):
    """One recipe. `error` says why its file cannot be read."""

    name: str
    description: str
    error: str | None
    locks: list[ListedLock]
    generations: list[ListedGeneration]


def list_recipes(context: Context) -> list[ListedRecipe]:
    """List every recipe, and also those of which only a lock or a generation is left."""
    locked = [path.parent.name for path in all_lock_directories(context.files)]
    built = [each.recipe for each in deployments(context.root, reporter=context.reporter)]
    names = dict.fromkeys([*context.files.recipes.names(), *locked, *built])
    return [_listed_recipe(context, name) for name in names]


def _listed_recipe(context: Context, name: str) -> ListedRecipe:
    files = context.files
    recipe, error, description = None, None, ""
    try:
        if files.recipes.has(name):
            recipe = files.recipes.load(name)
            description = recipe.description + (" (end of life)" if recipe.end_of_life else "")
    except BadInput as fault:
        error = str(fault)
    locks = [_listed_lock(context, recipe, path) for path in all_lock_directories(files, name)]
    return ListedRecipe(name, description, error, locks, _listed_generations(context.root, name))


def _listed_lock(context: Context, recipe: Recipe | None, path: Path) -> ListedLock:
    try:
        stored = StoredLock.read(path)
        if recipe is None:
            return ListedLock(path.name, str(path), LockState.UNCHECKED, [])
        reasons = stale_reasons(context.files, stored, recipe)
    except BadInput as fault:
        return ListedLock(path.name, str(path), LockState.UNREADABLE, [str(fault)])
    return ListedLock(
        path.name, str(path), LockState.STALE if reasons else LockState.FRESH, reasons
    )


def _listed_generations(root: Path, recipe: str) -> list[ListedGeneration]:
    listed = []
    for deployment in deployments(root, recipe):
        abandoned = set(deployment.abandoned())
        for path in deployment.generations():
            if path not in abandoned:
                generation = ListedGeneration(
                    deployment.variant,
                    str(path),
                    current=path == deployment.current,
                    staged=path == deployment.staged,
                    held=bool(holder(path)),
                )
                listed.append(generation)
    return listed
