"""Whether a lock that was found on disk still meets its recipe and the workspace's targets."""

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import Unsatisfiable
from envbuild.lock.stored import StoredLock
from envbuild.model.recipe import Recipe
from envbuild.model.target import Target
from envbuild.model.variant import Variant
from envbuild.solve.freshness import staleness


def stale_reasons(files: WorkspaceFiles, recipe: Recipe, stored: StoredLock) -> list[str]:
    locked = stored.stack
    for key, value in (
        ("arch", locked.target.arch),
        ("python", locked.python),
        ("cuda", locked.cuda),
    ):
        if getattr(recipe, key) and value and value not in getattr(recipe, key):
            return [f"the recipe no longer lists {key} {value}"]
    name = locked.target.name
    target = files.targets.get(name) if name else Target(arch=locked.target.arch)
    if target is None:
        return [f"the target {name} no longer exists"]
    try:
        return staleness(stored, Variant(recipe, target, locked.python, locked.cuda).stack(locked))
    except Unsatisfiable as error:
        return [error.message]
