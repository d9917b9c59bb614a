"""`envbuild sync`."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, CheckFailed, EnvbuildError, abridge, counted
from envbuild.install.manifest import Manifest
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.operations.build import CreateOptions, EnvironmentBuild
from envbuild.operations.context import Context
from envbuild.operations.described import described_stack
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_references import require_whole
from envbuild.operations.retire import withdrawals
from envbuild.operations.rollout import Item, Need, Rollout, failed_checks, joined_failure
from envbuild.operations.stale_locks import require_fresh
from envbuild.operations.sync_skips import why_skipped
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.entries import Entry
from envbuild.publish.named_modules import refuse_clashes_among
from envbuild.publish.promotion import predecessors
from envbuild.publish.withdrawn import read_withdrawals
from envbuild.util import host
from envbuild.util.enums import StrEnum
from envbuild.verify.results import Result, Status

_MOST_PROCESSES = 8


class Action(StrEnum):
    CREATE = "create"
    PUBLISH = "publish"
    MODULES = "modules"
    RETIRE = "retire"
    KEEP = "keep"
    SKIP = "skip"


class SyncAction(NamedTuple):
    """`error` and `failed_checks` tell why this one stopped the whole sync."""

    recipe: str
    variant: str
    action: Action
    reason: str
    error: str | None = None
    failed_checks: Sequence[Result] = ()


def sync(context: Context, options: CreateOptions, *, check: bool, prune: bool) -> list[SyncAction]:
    if prune and not options.publish:
        raise BadInput("--prune changes what users see, so it cannot go with --no-publish")
    locks = _workspace_locks(context)
    require_fresh(context.files, *locks.values())
    stacks = {name: _described(context, stored) for name, stored in locks.items()}
    foreign = {name: why for name, stored in locks.items() if (why := why_skipped(stored))}
    _refuse_clashes(context, stacks)
    unlocked = [
        each
        for each in deployments(context.root, reporter=context.reporter)
        if (each.current or each.staged)
        and each.name not in locks
        and not (context.files.locks / each.name).exists()
    ]
    skipped = ((Deployment(context.root / name), stacks[name]) for name in foreign if prune)
    staying = predecessors((each, stack) for each, stack in skipped if not each.current)
    leaving = [each for each in unlocked if prune and each.path not in staying]
    retiring = [entry for each in leaving for entry in withdrawals(each)]
    withdrawn = _withdrawn(context, locks)
    builds = {
        name: EnvironmentBuild(context, stored, options)
        for name, stored in locks.items()
        if name not in foreign and name not in withdrawn
    }
    items, rollout = _survey(context, builds, stacks, retiring)
    planned = {name: _planned(item) for name, item in items.items()}
    waiting = [name for name in foreign if _waits_for_a_node(Deployment(context.root / name))]
    foreign |= {name: f"{foreign[name]}; its update is only staged" for name in waiting}
    planned |= {name: _action(name, Action.SKIP, why) for name, why in foreign.items()}
    planned |= {name: _action(name, Action.KEEP, why) for name, why in withdrawn.items()}
    planned |= _for_unlocked(unlocked, prune, staying | rollout.outliving)
    actions = dict(sorted(planned.items()))
    if check:
        waiting += [name for name, item in items.items() if item.is_held_back]
        waiting += [each.name for each in unlocked if each.path in staying]
        _require_no_drift(context, actions, [*withdrawn, *waiting])
    elif failed := rollout.run():
        for item in failed:
            name = item.deployment.name
            actions[name] = actions[name]._replace(
                error=str(item.error), failed_checks=failed_checks(item)
            )
        raise joined_failure(failed, list(actions.values()))
    actions |= _for_unlocked(unlocked, prune, staying | rollout.outliving)
    for name, item in items.items():
        if item.is_held_back or (item.need is Need.LINK and actions[name].action is Action.KEEP):
            actions[name] = _planned(item)  # The checks have changed where it goes.
        results = (result for result in item.build.results if not result.unproven)
        if unrun := {result.check for result in results if result.status is Status.SKIPPED}:
            context.reporter.notice(f"{name}: not proven here: {', '.join(sorted(unrun))}")
    return list(actions.values())


def _withdrawn(context: Context, locks: dict[str, StoredLock]) -> dict[str, str]:
    """Return why each stack stays as a rollback or a retirement has left it."""
    recorded, reasons = read_withdrawals(context.root), {}
    for name, stored in locks.items():
        deployment = Deployment(context.root / name)
        if name in recorded and stored.sha256 in recorded[name].locks:
            why = str(recorded[name])
        elif _is_built_from(deployment.last_rolled_back_from(), stored):
            why = "it was rolled back"  # By a release that kept no record of withdrawals.
        else:
            continue
        if not _is_built_from(deployment.current, stored):
            reasons[name] = f"{why}, and its lock has not changed; `envbuild create` publishes it"
    return reasons


def _is_built_from(generation: Path | None, stored: StoredLock) -> bool:
    with suppress(BadInput):
        return generation is not None and Prefix(generation).stored_lock.text == stored.text
    return False


def _waits_for_a_node(deployment: Deployment) -> bool:
    """Whether what is staged is unproven, or has been proven and not yet published."""
    staged = deployment.staged
    if staged is None or staged == deployment.current or not os.access(staged, os.X_OK):
        return False
    seal = Manifest(Prefix(staged))
    return bool(seal.doubts() or seal.recorded_doubts)


def _survey(
    context: Context,
    builds: dict[str, EnvironmentBuild],
    stacks: dict[str, Stack],
    retiring: list[Entry],
) -> tuple[dict[str, Item], Rollout]:
    """Looking at each published file is most of an idle sync, so other cores do that meanwhile."""

    def survey(whole: Collection[Path]) -> tuple[dict[str, Item], Rollout]:
        items = {
            name: Item(context, build, stacks[name], any_bytecode=True, known_whole=whole)
            for name, build in builds.items()
        }
        return items, Rollout(context, list(items.values()), retiring)

    published = [path for name in builds if (path := Deployment(context.root / name).current)]
    if len(published) < 2:
        return survey(())
    from envbuild.util.processes import confirming

    copies = min(host.cores(), _MOST_PROCESSES)
    with confirming(lambda path: Manifest(Prefix(path)).is_whole(), published, copies) as whole:
        hopeful = None
        with suppress(EnvbuildError, OSError):  # It may come of trusting a damaged generation.
            hopeful = survey(published)
    return hopeful if hopeful and whole == set(published) else survey(whole)


def _workspace_locks(context: Context) -> dict[str, StoredLock]:
    files, locks = context.files, dict[str, StoredLock]()
    for directory in all_lock_directories(files):
        stored = require_whole(StoredLock.read(directory))
        name = f"{stored.stack.name}/{stored.variant}"
        if locks.setdefault(name, stored) is not stored:
            raise BadInput(
                f"{locks[name].directory} and {directory} both lock {name}",
                hint="remove the copy; a renamed recipe needs `envbuild lock`",
            )
    # In a wrong directory, --prune would retire the whole site, and --check would always pass.
    if not locks and not any((files.directory / name).exists() for name in ("locks", "recipes")):
        raise BadInput(
            f"there is no lock in {files.locks}",
            hint="run it in the workspace, or name that with -C",
        )
    return locks


def _described(context: Context, stored: StoredLock) -> Stack:
    files, name = context.files, stored.stack.name
    if not files.recipes.has(name):
        context.reporter.warning(f"{stored.directory} has no recipe; remove it to retire {name}")
        return stored.stack
    return described_stack(files, stored)


def _refuse_clashes(context: Context, stacks: dict[str, Stack]) -> None:
    """Any host tells of a clash in the repository, even among stacks that it skips."""
    entries = [
        Entry(Deployment(context.root / name), Slot.CURRENT, context.root / name, stack)
        for name, stack in stacks.items()
    ]
    refuse_clashes_among(entries)


def _action(name: str, action: Action, reason: str) -> SyncAction:
    recipe, _, variant = name.partition("/")
    return SyncAction(recipe, variant, action, reason)


def _planned(item: Item) -> SyncAction:
    deployment, is_staging = item.deployment, item.slot is Slot.STAGED
    if item.is_held_back:
        action = Action.CREATE if item.need in (Need.BUILD, Need.LINK) else Action.KEEP
        reason = f"it is staged, since it is unproven: {item.why_unproven()}"
    elif item.need is Need.BUILD:
        action = Action.CREATE
        reason = "the lock has changed" if deployment.current else "it is not published yet"
        if damage := item.build.damage_in(deployment):
            reason = f"its generation is damaged: {damage}"
    elif item.need is Need.LINK:
        action = Action.CREATE if is_staging else Action.PUBLISH
        reason = f"its generation is built, and is not {item.slot} yet"
    elif item.need is Need.MODULES:
        action, reason = Action.MODULES, "its modules or its description have changed"
    else:
        action, reason = Action.KEEP, "it is staged" if is_staging else "it is up to date"
    return _action(deployment.name, action, reason)


def _for_unlocked(
    unlocked: list[Deployment], prune: bool, staying: set[Path]
) -> dict[str, SyncAction]:
    actions = {}
    for each in unlocked:
        action, reason = Action.RETIRE, "the workspace has no lock for it"
        if each.path in staying:
            action, reason = Action.KEEP, f"{reason}; it stays until its successor is published"
        elif not prune:
            action, reason = Action.KEEP, f"{reason}; --prune would retire it"
        actions[each.name] = _action(each.name, action, reason)
    return actions


def _require_no_drift(context: Context, actions: dict[str, SyncAction], waiting: list[str]) -> None:
    """`waiting` are the stacks that differ from their locks, and that `sync` would leave so."""
    due = [name for name, each in actions.items() if each.action not in (Action.KEEP, Action.SKIP)]
    if names := sorted({*due, *waiting}):
        stacks = counted(len(names), "stack")
        raise CheckFailed(
            f"{context.root} differs from the workspace in {stacks}: {abridge(names)}",
            hint="run the same command without --check"
            if due
            else "prove and publish what is staged, or change the lock of what was withdrawn",
            result=list(actions.values()),
        )
