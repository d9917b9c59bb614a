"""`envbuild list`."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.config.site import Site
from envbuild.errors import BadInput
from envbuild.lock.stored import StoredLock
from envbuild.model.recipe import Recipe
from envbuild.model.stack import resolve
from envbuild.model.target import Target
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.publish.deployment import deployments
from envbuild.solve.freshness import staleness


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


def list_recipes(site: Site) -> list[ListedRecipe]:
    others = [
        path.parent.name
        for path in (*all_lock_directories(site), *(h.path for h in deployments(site.root)))
    ]
    return [_listed(site, name) for name in dict.fromkeys([*site.recipes.names(), *others])]


def _listed(site: Site, name: str) -> ListedRecipe:
    recipe, error = None, None
    try:
        recipe = site.recipes.load(name) if site.recipes.has(name) else None
    except BadInput as fault:
        error = str(fault)
    description = recipe.description + " (end of life)" * bool(recipe.end_of_life) if recipe else ""
    generations = [
        ListedGeneration(deployment.path.name, str(path), path == deployment.current)
        for deployment in deployments(site.root, name)
        for path in deployment.generations()
        if path not in list(deployment.abandoned())
    ]
    locks = [_listed_lock(site, recipe, path) for path in all_lock_directories(site, name)]
    return ListedRecipe(name, description, error, locks, generations)


def _listed_lock(site: Site, recipe: Recipe | None, path: Path) -> ListedLock:
    try:
        stored = StoredLock.read(path)
        reasons = stale_reasons(site, recipe, stored) if recipe else []
    except BadInput as fault:
        return ListedLock(path.name, str(path), "unreadable", [str(fault)])
    status = "stale" if reasons else "fresh" if recipe else "unchecked"
    return ListedLock(path.name, str(path), status, reasons)


def stale_reasons(site: Site, recipe: Recipe, stored: StoredLock) -> list[str]:
    locked = stored.stack
    for key, value in (
        ("arch", locked.target.arch),
        ("python", locked.python),
        ("cuda", locked.cuda),
    ):
        if getattr(recipe, key) and value and value not in getattr(recipe, key):
            return [f"the recipe no longer lists {key} {value}"]
    with suppress(KeyError):
        name = locked.target.name
        target = site.targets[name] if name else Target(arch=locked.target.arch)
        return staleness(stored, resolve(recipe, target, locked.python, locked.cuda))
    return [f"the target {locked.target.name} no longer exists"]
