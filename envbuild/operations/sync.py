"""`envbuild sync`: making the root match every lock of the workspace, in one rollout."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, CheckFailed, EnvbuildError, abridge, counted
from envbuild.install.manifest import Manifest
from envbuild.install.options import why_foreign
from envbuild.knowledge.platforms import is_beyond
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.operations.build import CreateOptions, EnvironmentBuild
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_references import require_consistent
from envbuild.operations.rollout import Rollout, RolloutItem, RolloutNeed, joined_failure
from envbuild.operations.stale_locks import require_fresh
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.descriptions import described_stack
from envbuild.publish.edits import Placement
from envbuild.publish.module_trees import refuse_clashes_among
from envbuild.publish.promotion import predecessors
from envbuild.publish.root_records import read_withdrawals
from envbuild.publish.site import retiring_placements
from envbuild.util import host
from envbuild.util.enums import StrEnum
from envbuild.verify.results import Result, Status

_MOST_PROCESSES = 8


class Action(StrEnum):
    """What `sync` does about one stack."""

    CREATE = "create"
    PUBLISH = "publish"
    MODULES = "modules"
    RETIRE = "retire"
    KEEP = "keep"
    SKIP = "skip"


class SyncAction(NamedTuple):
    """One stack's action. `error` and `failed_checks` tell why it stopped the whole sync."""

    recipe: str
    variant: str
    action: Action
    reason: str
    error: str | None = None
    failed_checks: Sequence[Result] = ()


def sync(context: Context, options: CreateOptions, *, check: bool, prune: bool) -> list[SyncAction]:
    """Publish every lock, and return what was done about each stack.

    With `check`, change nothing, and raise `CheckFailed` if the root differs from the locks.
    """
    if prune and not options.publish:
        raise BadInput("--prune changes what users see, so it cannot go with --no-publish")
    # All of these go by the deployment's name, `<recipe>/<variant>`.
    locks = _workspace_locks(context)
    require_fresh(context.files, *locks.values())
    stacks = {name: _described(context, stored) for name, stored in locks.items()}
    skipped = {name: why for name, stored in locks.items() if (why := _why_skipped(stored))}
    _refuse_clashes(context, stacks)

    unlocked = _unlocked_deployments(context, locks)
    staying: set[Path] = set()
    retiring: list[Placement] = []
    if prune:
        staying = _standing_in_for(context, {name: stacks[name] for name in skipped})
        for deployment in unlocked:
            if deployment.path not in staying:
                retiring += retiring_placements(deployment)

    withdrawn = _withdrawn(context, locks)
    builds = {
        name: EnvironmentBuild(context, stored, options)
        for name, stored in locks.items()
        if name not in skipped and name not in withdrawn
    }
    undamaged = _undamaged_generations(context, builds)
    items = {
        name: RolloutItem(
            context, build, stacks[name], any_bytecode=True, known_undamaged=undamaged
        )
        for name, build in builds.items()
    }
    rollout = Rollout(context, list(items.values()), retiring)

    waiting = [name for name in skipped if _waits_for_a_node(Deployment(context.root / name))]
    actions = {name: _action_for(item) for name, item in items.items()}
    for name, why in skipped.items():
        reason = f"{why}; its update is only staged" if name in waiting else why
        actions[name] = _action(name, Action.SKIP, reason)
    actions |= {name: _action(name, Action.KEEP, why) for name, why in withdrawn.items()}
    actions |= _actions_for_unlocked(unlocked, prune, staying | rollout.not_yet_retiring)
    actions = dict(sorted(actions.items()))

    if check:
        waiting += [name for name, item in items.items() if item.is_held_back]
        waiting += [each.name for each in unlocked if each.path in staying]
        _require_no_drift(context, actions, [*withdrawn, *waiting])
    elif failed := rollout.run():
        raise _failure(failed, actions)

    # The checks may have changed where a generation went, and so what could retire.
    actions |= _actions_for_unlocked(unlocked, prune, staying | rollout.not_yet_retiring)
    for name, item in items.items():
        was_proven = item.need is RolloutNeed.LINK and actions[name].action is Action.KEEP
        if item.is_held_back or was_proven:
            actions[name] = _action_for(item)
        _report_skipped_checks(context, item)
    return list(actions.values())


def _workspace_locks(context: Context) -> dict[str, StoredLock]:
    """Read every lock under `locks/`."""
    files = context.files
    locks: dict[str, StoredLock] = {}
    for directory in all_lock_directories(files):
        stored = require_consistent(StoredLock.read(directory))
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
    """Return a lock's stack with today's description, and warn if its recipe is gone."""
    files, name = context.files, stored.stack.name
    if not files.recipes.has(name):
        context.reporter.warning(f"{stored.directory} has no recipe; remove it to retire {name}")
        return stored.stack
    return described_stack(files, stored)


def _refuse_clashes(context: Context, stacks: dict[str, Stack]) -> None:
    """Refuse locks whose module names clash, even those that this host skips."""
    placements = [
        Placement(Deployment(context.root / name), Slot.CURRENT, context.root / name, stack)
        for name, stack in stacks.items()
    ]
    refuse_clashes_among(placements)


def _why_skipped(stored: StoredLock) -> str | None:
    """Say why a lock is left to another kind of node, or return None if it is for this one.

    Here it could be neither built nor proven, and its failure would hold up all the others.
    """
    target = stored.stack.target
    if reason := why_foreign(target):
        return reason
    for external in target.externals:
        if external.prefix and not os.path.isdir(external.prefix):
            return f"this host cannot see {external.prefix}, its external '{external.name}'"
    level = host.cpu_level() if target.cpu else None
    if is_beyond(target.arch, target.cpu, level) and _is_tuned(stored):
        return f"it holds code for {target.cpu}, and this host is {level}"
    return None


def _is_tuned(stored: StoredLock) -> bool:
    """Whether a lock holds code for its target's CPU. Most packages run on any of their arch."""
    return bool(stored.stack.twin) or any(
        "__archspec" in package.dependencies or (package.manager == "pip" and package.needs_build)
        for package in stored.lock.packages
    )


def _unlocked_deployments(context: Context, locks: Collection[str]) -> list[Deployment]:
    """Return the deployments that serve users or testers, and have no lock in the workspace."""
    return [
        each
        for each in deployments(context.root, reporter=context.reporter)
        if (each.current or each.staged)
        and each.name not in locks
        and not (context.files.locks / each.name).exists()
    ]


def _standing_in_for(context: Context, skipped: dict[str, Stack]) -> set[Path]:
    """Return the deployments that must stay until another host has published these stacks."""
    waiting = [(Deployment(context.root / name), stack) for name, stack in skipped.items()]
    return predecessors((each, stack) for each, stack in waiting if not each.current)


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
    manifest = Manifest(Prefix(staged))
    return bool(manifest.doubts() or manifest.recorded_doubts)


def _undamaged_generations(context: Context, builds: dict[str, EnvironmentBuild]) -> set[Path]:
    """Return the staged or current generations of these locks that are known to be undamaged.

    Looking at every file is most of an idle sync's work, so several processes share it.
    """
    linked = []
    for name, build in builds.items():
        deployment = Deployment(context.root / name)
        is_staged = _is_built_from(deployment.staged, build.stored)
        if path := deployment.staged if is_staged else deployment.current:
            linked.append(path)
    if len(linked) < 2:
        return set()
    from envbuild.util.processes import filter_in_parallel

    copies = min(host.cores(), _MOST_PROCESSES)
    return filter_in_parallel(lambda path: Manifest(Prefix(path)).is_undamaged(), linked, copies)


def _action(name: str, action: Action, reason: str) -> SyncAction:
    recipe, _, variant = name.partition("/")
    return SyncAction(recipe, variant, action, reason)


def _action_for(item: RolloutItem) -> SyncAction:
    """Put what an item of the rollout needs into words."""
    deployment, is_staging = item.deployment, item.slot is Slot.STAGED
    if item.is_held_back:
        action = (
            Action.CREATE if item.need in (RolloutNeed.BUILD, RolloutNeed.LINK) else Action.KEEP
        )
        reason = f"it is staged, since it is unproven: {item.why_unproven()}"
    elif item.need is RolloutNeed.BUILD:
        action = Action.CREATE
        reason = "the lock has changed" if deployment.current else "it is not published yet"
        if damage := item.build.damage_in(deployment):
            reason = f"its generation is damaged: {damage}"
    elif item.need is RolloutNeed.LINK:
        action = Action.CREATE if is_staging else Action.PUBLISH
        reason = f"its generation is built, and is not {item.slot} yet"
    elif item.need is RolloutNeed.MODULES:
        action, reason = Action.MODULES, "its modules or its description have changed"
    else:
        action, reason = Action.KEEP, "it is staged" if is_staging else "it is up to date"
    return _action(deployment.name, action, reason)


def _actions_for_unlocked(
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
    """Raise `CheckFailed` if there is something to do, or any stack is `waiting`.

    Those differ from their locks, and `sync` would leave them so.
    """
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


def _failure(failed: list[RolloutItem], actions: dict[str, SyncAction]) -> EnvbuildError:
    """Return the error of a failed sync. Its result is the actions, with each item's failure."""
    from envbuild.operations.environment_checks import Verified

    for item in failed:
        name, verified = item.deployment.name, item.error and item.error.result
        results = verified.results if isinstance(verified, Verified) else []
        failed_checks = [result for result in results if result.status is Status.FAILED]
        actions[name] = actions[name]._replace(error=str(item.error), failed_checks=failed_checks)
    return joined_failure(failed, list(actions.values()))


def _report_skipped_checks(context: Context, item: RolloutItem) -> None:
    """Name the checks that could not run here, unless the rollout has already warned of them."""
    results = [result for result in item.build.results if not result.unproven]
    if checks := sorted({result.check for result in results if result.status is Status.SKIPPED}):
        context.reporter.notice(f"{item.deployment.name}: not proven here: {', '.join(checks)}")
