"""Whether a lock still meets its recipe and the workspace's targets. Every command asks here."""

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import CheckFailed, Unsatisfiable, abridge
from envbuild.knowledge.accelerators import CPU_ONLY
from envbuild.lock.site_nvcc import with_site_nvcc
from envbuild.lock.stored import StoredLock
from envbuild.model.fit import incompatibility
from envbuild.model.names import VariantName
from envbuild.model.recipe import Recipe
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.model.variant import Variant
from envbuild.prefix import STATE_DIRECTORY
from envbuild.solve.freshness import staleness


def stale_reasons(
    files: WorkspaceFiles, stored: StoredLock, recipe: Recipe | None = None
) -> list[str]:
    """Return why a lock is behind its recipe. One that has no recipe here is behind nothing."""
    recipe = recipe or recipe_of(files, stored)
    if recipe is None:
        return []
    locked = stored.stack
    name = locked.target.name
    target = files.targets.get(name) if name else Target(arch=locked.target.arch)
    if target is None:
        return [f"the target {name} no longer exists"]
    named = VariantName(target.label, stored.python, locked.accelerator)
    variant = locked_variant(recipe, target, named, locked)
    if reason := _why_dropped(variant):
        return [reason]
    try:
        return staleness(stored, stack_now(variant, stored))
    except Unsatisfiable as error:
        return [error.message]


def stack_now(variant: Variant, stored: StoredLock) -> Stack:
    """Return the stack that a variant's lock would record, if its packages stayed."""
    return with_site_nvcc(variant.stack(stored.stack), variant.site_cuda, lambda: stored.lock)


def recipe_of(files: WorkspaceFiles, stored: StoredLock) -> Recipe | None:
    """Return the recipe that a lock must keep up with.

    An environment's own lock has none, and neither has another tool's file. Nor has a lock that
    was brought from another site, and only shares its name with a bundled recipe.
    """
    directory, name = stored.directory, stored.stack.name
    if directory is None or directory.name == STATE_DIRECTORY or not files.recipes.has(name):
        return None
    is_ours = files.has_own_recipe(name) or directory.resolve().is_relative_to(
        files.locks.resolve()
    )
    return files.recipes.load(name) if is_ours else None


def require_fresh(files: WorkspaceFiles, *locks: StoredLock) -> None:
    """Raise `CheckFailed`, naming each lock that is behind its recipe."""
    if stale := [(stored, why) for stored in locks if (why := stale_reasons(files, stored))]:
        raise stale_error(stale)


def stale_error(stale: list[tuple[StoredLock, list[str]]]) -> CheckFailed:
    lines = [f"the lock {stored.directory} is stale: {abridge(why, 4)}" for stored, why in stale]
    names = " ".join(dict.fromkeys(stored.stack.name for stored, _ in stale))
    return CheckFailed("\n".join(lines), hint=f"run `envbuild lock {names}`")


def locked_variant(
    recipe: Recipe, target: Target, name: VariantName, locked: Stack | None
) -> Variant:
    """Return the variant that a lock's name stands for under today's recipe.

    `locked` is the lock's stack, if that can be read.
    """
    is_python_stated = locked.python is not None if locked else bool(recipe.opence)
    python = name.python if is_python_stated or recipe.python else None
    by_wheels = recipe.follows_wheels and (locked is None or locked.is_named_by_wheels)
    return Variant.of(recipe, target, python, name.accelerator)._replace(
        is_named_by_wheels=by_wheels
    )


def why_unlisted(variant: Variant) -> str | None:
    """Return why a variant that was locked would not be locked today."""
    if reason := _why_dropped(variant):
        return reason
    accelerator = variant.accelerator or CPU_ONLY
    return incompatibility(variant.recipe.opence, accelerator, variant.target)


def _why_dropped(variant: Variant) -> str | None:
    for key, value in (("arch", variant.target.arch), ("python", variant.python)):
        if (listed := getattr(variant.recipe, key)) and value not in listed:
            if value is None:
                return f"the recipe now lists {key} {', '.join(listed)}"
            return f"the recipe no longer lists {key} {value}"
    accelerator, listed = variant.accelerator, variant.recipe.accelerators(variant.target.vendor)
    if accelerator and listed and accelerator not in listed and not variant.is_named_by_wheels:
        return f"the recipe no longer lists {accelerator.option.lstrip('-')}"
    return None
