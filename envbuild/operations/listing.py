"""`envbuild list`."""

from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.lock.stored import StoredLock
from envbuild.model.recipe import Recipe
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.stale_locks import stale_reasons
from envbuild.publish.deployment import deployments


class ListedLock(NamedTuple):
    """`status` is fresh, stale, unreadable, or unchecked where the recipe cannot be read."""

    variant: str
    path: str
    status: str
    reasons: list[str]


class ListedGeneration(NamedTuple):
    variant: str
    path: str
    current: bool


class ListedRecipe(NamedTuple):
    name: str
    description: str
    error: str | None
    locks: list[ListedLock]
    generations: list[ListedGeneration]


def list_recipes(context: Context) -> list[ListedRecipe]:
    others = [
        path.parent.name
        for path in (
            *all_lock_directories(context.files),
            *(h.path for h in deployments(context.root)),
        )
    ]
    return [
        _listed(context, name) for name in dict.fromkeys([*context.files.recipes.names(), *others])
    ]


def _listed(context: Context, name: str) -> ListedRecipe:
    recipe, error = None, None
    try:
        recipe = context.files.recipes.load(name) if context.files.recipes.has(name) else None
    except BadInput as fault:
        error = str(fault)
    description = recipe.description + " (end of life)" * bool(recipe.end_of_life) if recipe else ""
    generations = [
        ListedGeneration(deployment.path.name, str(path), path == deployment.current)
        for deployment in deployments(context.root, name)
        for path in deployment.generations()
        if path not in list(deployment.abandoned())
    ]
    locks = [
        _listed_lock(context, recipe, path) for path in all_lock_directories(context.files, name)
    ]
    return ListedRecipe(name, description, error, locks, generations)


def _listed_lock(context: Context, recipe: Recipe | None, path: Path) -> ListedLock:
    try:
        stored = StoredLock.read(path)
        reasons = stale_reasons(context.files, recipe, stored) if recipe else []
    except BadInput as fault:
        return ListedLock(path.name, str(path), "unreadable", [str(fault)])
    status = "stale" if reasons else "fresh" if recipe else "unchecked"
    return ListedLock(path.name, str(path), status, reasons)
