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
from envbuild.publish.holds import holder
from envbuild.util.enums import StrEnum


class LockState(StrEnum):
    FRESH = "fresh"
    STALE = "stale"
    UNREADABLE = "unreadable"
    UNCHECKED = "unchecked"  # Its recipe cannot be read.


class ListedLock(NamedTuple):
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
            *(h.path for h in deployments(context.root, reporter=context.reporter)),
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
        ListedGeneration(
            deployment.variant,
            str(path),
            path == deployment.current,
            path == deployment.staged,
            bool(holder(path)),
        )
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
        reasons = stale_reasons(context.files, stored, recipe) if recipe else []
    except BadInput as fault:
        return ListedLock(path.name, str(path), LockState.UNREADABLE, [str(fault)])
    status = LockState.STALE if reasons else LockState.FRESH if recipe else LockState.UNCHECKED
    return ListedLock(path.name, str(path), status, reasons)
