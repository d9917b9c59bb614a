"""`envbuild create`."""

import posixpath
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Purpose, Selection, Variant
from envbuild.errors import BadInput, CheckFailed, Unsatisfiable, abridge
from envbuild.install.settings import why_foreign
from envbuild.lock.stored import StoredLock
from envbuild.model.names import module_name
from envbuild.model.stack import Stack
from envbuild.operations.build import Build, CreateOptions, check_path
from envbuild.operations.context import Context
from envbuild.operations.described import described_stack
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_references import default_lock, is_path, no_lock_for, resolve_lock
from envbuild.operations.rollout import Item, Need, Rollout, joined_failure
from envbuild.prefix import Prefix
from envbuild.publish import named_prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.entries import MODULE_TREE, TREES
from envbuild.publish.named_modules import ModuleTree
from envbuild.util.enums import StrEnum
from envbuild.verify.results import Result


class CreateStatus(StrEnum):
    CREATED = "created"
    PUBLISHED = "published"  # It was there, and is current again.
    STAGED = "staged"  # It is unproven, or it was there and is staged again.
    UNCHANGED = "unchanged"


class Created(NamedTuple):
    """`module` is its name in the tree `modules`, and `modulefiles` the tree of all variants."""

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


def locks_to_create(
    context: Context,
    references: Sequence[str | Path],
    selection: Selection,
    *,
    locked: bool,
    foreign: bool,
) -> list[StoredLock]:
    """Return the locks to install. A variant with none is locked first, unless `locked`."""
    files = context.files
    if not references:
        if locked and not all_lock_directories(files):
            raise CheckFailed(f"there is no lock in {files.locks}", hint=_LOCK_FIRST)
        return [default_lock(context, selection)]
    for reference in references if locked else ():
        if is_path(context, reference) and not files.path(reference).exists():
            raise CheckFailed(f"there is no lock {files.path(reference)}", hint=_LOCK_FIRST)
    purpose = Purpose.CREATE_FOREIGN if foreign else Purpose.CREATE
    if_unlocked = partial(_refuse_to_lock if locked else _lock, context)
    return [
        resolve_lock(context, each, selection, purpose, if_unlocked=if_unlocked)
        for each in references
    ]


_LOCK_FIRST = "--locked never solves: run `envbuild lock`, and commit the lock"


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


def create(context: Context, stored: StoredLock, options: CreateOptions) -> Created:
    return create_all(context, [stored], options)[0]


def create_all(
    context: Context, locks: Sequence[StoredLock], options: CreateOptions
) -> list[Created]:
    """One result for each lock. None is published unless all can be."""
    if options.prefix:
        if len(locks) > 1 or not options.publish:
            raise BadInput("--prefix takes one lock, and cannot go with --no-publish")
        return [_into(context, _build(context, locks[0], options), options.prefix)]
    items: dict[tuple[str, str], Item] = {}
    for stored in locks:
        item = _item(context, _build(context, stored, options))
        if items.setdefault(_key(stored), item).build.digest != item.build.digest:
            raise BadInput(f"two different locks are both {item.deployment.name}")
    if failed := Rollout(context, list(items.values())).run():
        error = failed[0].error
        raise error if error and len(items) == 1 else joined_failure(failed, None)
    return [_rolled_out(context.root, items[_key(stored)]) for stored in locks]


def _key(stored: StoredLock) -> tuple[str, str]:
    return stored.stack.name, stored.variant


def _build(context: Context, stored: StoredLock, options: CreateOptions) -> Build:
    reason = why_foreign(stored.stack.target)
    if reason and not options.foreign:
        raise Unsatisfiable(
            reason,
            hint=(
                "create it on such a node, or pass --foreign to install it here without running it"
            ),
        )
    return Build(context, stored, options._replace(foreign=bool(reason)))


def _item(context: Context, build: Build) -> Item:
    stack = described_stack(context.files, build.stored)
    for text in stack.cautions:
        context.reporter.warning(text)
    if build.stored.is_adopted:
        _refuse_a_recipes_name(context, stack)
    return Item(context, build, stack)


def _refuse_a_recipes_name(context: Context, stack: Stack) -> None:
    """Another tool's file has no activation settings or checks, so it may not pass for a recipe."""
    name = stack.name
    served = (
        Prefix(path).stored_lock.stack
        for deployment in deployments(context.root, name)
        for path in filter(None, (deployment.current, deployment.staged))
    )
    is_recipe = (
        context.files.recipes.has(name)
        or all_lock_directories(context.files, name)
        or any(each.is_solved for each in served)
    )
    is_module = any(
        owner and Deployment(owner).recipe != name and posixpath.dirname(module) == name
        for module, owner in ModuleTree(context.root, stack.target.label).owners.items()
    )
    if is_recipe or is_module:
        whose = "a recipe's name" if is_recipe else "the name of another stack's module"
        raise BadInput(
            f"the environment would be named after the file, and {name} is {whose}",
            hint=f"rename the file, as to {name}-copy with the same suffix, or pass --prefix DIR",
        )


def _into(context: Context, build: Build, path: Path) -> Created:
    for text in described_stack(context.files, build.stored).cautions:
        context.reporter.warning(text)
    check_path(path, context.reporter)
    prefix = Prefix(path.resolve() if path.is_symlink() else path)
    digest = None if build.options.rebuild else build.digest
    if not named_prefix.holds(prefix, digest):
        with named_prefix.filling(prefix, build.modes, context.reporter):
            if not named_prefix.holds(prefix, digest):
                build.fill(prefix)
                return _created(build, prefix, CreateStatus.CREATED, prefix.path)
    build.check_late(prefix)
    return _created(build, prefix, CreateStatus.UNCHANGED, prefix.path)


def _rolled_out(root: Path, item: Item) -> Created:
    assert item.prefix is not None
    deployment, is_staged = item.deployment, item.slot is Slot.STAGED
    status = {
        Need.BUILD: CreateStatus.CREATED,
        Need.LINK: CreateStatus.STAGED if is_staged else CreateStatus.PUBLISHED,
    }.get(item.need, CreateStatus.UNCHANGED)
    status = CreateStatus.STAGED if item.is_held_back else status
    return _created(item.build, item.prefix, status, deployment.path / item.slot)._replace(
        modulefiles=None if is_staged else str(root / MODULE_TREE),
        module=module_name(item.stack.module, deployment.recipe, deployment.variant),
        modules=str(root / TREES[item.slot] / item.stack.target.label),
        staged=is_staged,
    )


def _created(build: Build, prefix: Prefix, status: CreateStatus, entry: Path) -> Created:
    unproven = [doubt.what for doubt in build.doubts(prefix)]
    activate = str(entry / "activate.sh")
    return Created(
        *_key(build.stored),
        status,
        str(prefix.path),
        activate,
        None,
        prefix.steps_left,
        build.results,
        unproven=unproven,
    )
