"""`envbuild create`: find the locks, and install each as a generation or in a named directory.

`rollout.py` decides which generations must be built and then moves the `current` links. `build.py`
fills and checks one prefix.
"""

import posixpath
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Purpose, Selection
from envbuild.errors import BadInput, CheckFailed, abridge
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.model.variant import Variant
from envbuild.operations.build import CreateOptions, EnvironmentBuild, check_path
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_references import default_lock, is_path, no_lock_for, resolve_lock
from envbuild.operations.rollout import Rollout, RolloutItem, RolloutNeed, joined_failure
from envbuild.prefix import Prefix
from envbuild.publish import named_prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.descriptions import described_stack
from envbuild.publish.edits import ALL_VARIANTS_TREE, NAMED_TREES
from envbuild.publish.module_trees import ModuleTree
from envbuild.publish.promotion import explain_doubts
from envbuild.util.enums import StrEnum
from envbuild.verify.results import Result

_LOCK_FIRST = "--locked never solves: run `envbuild lock`, and commit the lock"


class CreateStatus(StrEnum):
    CREATED = "created"
    PUBLISHED = "published"  # It was there, and is current again.
    STAGED = "staged"  # It is held back as unproven, or it was there and is staged again.
    UNCHANGED = "unchanged"  # It was in its slot. Its modules may have been rewritten.


class Created(NamedTuple):
    """The result for one lock.

    `module` is its name in the tree `modules`, and `modulefiles` is the tree of all variants.
    """

    recipe: str
    variant: str
    status: CreateStatus
    prefix: str
    activate: str
    modulefiles: str | None
    skipped: Sequence[str]
    results: Sequence[Result]
    module: str | None = None
    modules: str | None = None
    staged: bool = False
    unproven: Sequence[str] = ()


def create(
    context: Context, references: Sequence[str | Path], selection: Selection, options: CreateOptions
) -> list[Created]:
    """Install the locks that `references` name, and return one result for each."""
    if options.prefix and (len(references) > 1 or not options.publish):
        raise BadInput("--prefix takes one lock, and cannot go with --no-publish")
    locks = _locks_to_create(context, references, selection, options)
    if options.prefix:
        build = EnvironmentBuild(context, locks[0], options)
        return [_create_in_directory(context, build, options.prefix)]
    return _create_generations(context, locks, options)


def _locks_to_create(
    context: Context, references: Sequence[str | Path], selection: Selection, options: CreateOptions
) -> list[StoredLock]:
    """Return the locks to install. A variant with none is locked first, unless `--locked`."""
    files, locked = context.files, options.locked
    if not references:
        if locked and not all_lock_directories(files):
            raise CheckFailed(f"there is no lock in {files.locks}", hint=_LOCK_FIRST)
        return [default_lock(context, selection)]
    for reference in references if locked else ():
        if is_path(context, reference) and not files.path(reference).exists():
            raise CheckFailed(f"there is no lock {files.path(reference)}", hint=_LOCK_FIRST)
    purpose = Purpose.CREATE_FOREIGN if options.foreign else Purpose.CREATE
    if_unlocked = partial(_refuse_to_lock if locked else _lock, context)
    return [
        resolve_lock(context, each, selection, purpose, if_unlocked=if_unlocked)
        for each in references
    ]


def _lock(context: Context, variant: Variant) -> StoredLock:
    from envbuild.operations.lock import lock_variant

    return lock_variant(context, variant)


def _refuse_to_lock(context: Context, variant: Variant) -> StoredLock:
    others = abridge(path.name for path in all_lock_directories(context.files, variant.recipe.name))
    raise CheckFailed(
        no_lock_for(variant),
        hint=f"it has locks for {others}; choose one with the variant options"
        if others
        else _LOCK_FIRST,
    )


def _create_generations(
    context: Context, locks: Sequence[StoredLock], options: CreateOptions
) -> list[Created]:
    """Give each lock a generation in the root. None is published unless all can be."""
    items: dict[str, RolloutItem] = {}
    for stored in locks:
        build = EnvironmentBuild(context, stored, options)
        stack = described_stack(context.files, stored)
        _warn_of_cautions(context, stack)
        if stored.is_adopted:
            _refuse_a_recipes_name(context, stack)
        item = items.setdefault(_name_of(stored), RolloutItem(context, build, stack))
        if item.build.digest != build.digest:
            raise BadInput(f"two different locks are both {item.deployment.name}")
    if failed := Rollout(context, list(items.values())).run():
        error = failed[0].error
        raise error if error and len(items) == 1 else joined_failure(failed, None)
    return [_generation_result(context.root, items[_name_of(stored)]) for stored in locks]


def _create_in_directory(context: Context, build: EnvironmentBuild, path: Path) -> Created:
    """Fill the directory of `--prefix`, unless it holds this very environment already."""
    _warn_of_cautions(context, described_stack(context.files, build.stored))
    check_path(path, context.reporter)
    prefix = Prefix(path.resolve() if path.is_symlink() else path)
    digest = None if build.options.rebuild else build.digest
    status = CreateStatus.UNCHANGED
    if not named_prefix.holds(prefix, digest):
        with named_prefix.filling(prefix, build.modes, context.reporter):
            if not named_prefix.holds(prefix, digest):  # Another command may have been first.
                build.fill(prefix)
                status = CreateStatus.CREATED
    if status is CreateStatus.UNCHANGED:
        build.recheck_if_needed(prefix)
    if prefix.steps_left:
        why = explain_doubts(prefix.path, build.doubts(prefix), is_staged=False)
        context.reporter.warning(f"the environment is unproven: {why}")
    return _result(build, prefix, status, prefix.path)


def _warn_of_cautions(context: Context, stack: Stack) -> None:
    for text in stack.cautions:
        context.reporter.warning(text)


def _name_of(stored: StoredLock) -> str:
    return f"{stored.stack.name}/{stored.variant}"


def _refuse_a_recipes_name(context: Context, stack: Stack) -> None:
    """Refuse another tool's file if its environment would take the name of a recipe or a module.

    Such a file has no activation settings or checks, so it must not pass for a recipe.
    """
    name = stack.name
    if _is_a_recipes_name(context, name):
        whose = "a recipe's name"
    elif _is_another_stacks_module(context.root, stack):
        whose = "the name of another stack's module"
    else:
        return
    raise BadInput(
        f"the environment would be named after the file, and {name} is {whose}",
        hint=f"rename the file, as to {name}-copy with the same suffix, or pass --prefix DIR",
    )


def _is_a_recipes_name(context: Context, name: str) -> bool:
    if context.files.recipes.has(name) or all_lock_directories(context.files, name):
        return True
    for deployment in deployments(context.root, name):
        for path in (deployment.current, deployment.staged):
            if path and Prefix(path).stored_lock.stack.is_from_recipe:
                return True
    return False


def _is_another_stacks_module(root: Path, stack: Stack) -> bool:
    return any(
        owner and Deployment(owner).recipe != stack.name and posixpath.dirname(module) == stack.name
        for module, owner in ModuleTree(root, stack.target.label).owners.items()
    )


def _generation_result(root: Path, item: RolloutItem) -> Created:
    assert item.prefix is not None
    deployment, is_staged = item.deployment, item.slot is Slot.STAGED
    if item.is_held_back:
        status = CreateStatus.STAGED
    elif item.need is RolloutNeed.BUILD:
        status = CreateStatus.CREATED
    elif item.need is RolloutNeed.LINK:
        status = CreateStatus.STAGED if is_staged else CreateStatus.PUBLISHED
    else:
        status = CreateStatus.UNCHANGED
    return _result(item.build, item.prefix, status, deployment.path / item.slot)._replace(
        modulefiles=None if is_staged else str(root / ALL_VARIANTS_TREE),
        module=deployment.module_name(item.stack),
        modules=str(root / NAMED_TREES[item.slot] / item.stack.target.label),
        staged=is_staged,
    )


def _result(
    build: EnvironmentBuild, prefix: Prefix, status: CreateStatus, users_path: Path
) -> Created:
    return Created(
        recipe=build.stored.stack.name,
        variant=str(build.stored.variant),
        status=status,
        prefix=str(prefix.path),
        activate=str(users_path / "activate.sh"),
        modulefiles=None,
        skipped=prefix.steps_left,
        results=build.results,
        unproven=[doubt.what for doubt in build.doubts(prefix)],
    )
