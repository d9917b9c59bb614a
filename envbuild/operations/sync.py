"""`envbuild sync`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, CheckFailed, EnvbuildError, abridge, counted
from envbuild.install.seal import Seal
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.operations.build import Build, CreateOptions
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
    retiring = [entry for each in unlocked if prune for entry in withdrawals(each)]
    builds = {n: Build(context, stored, options) for n, stored in locks.items() if n not in foreign}
    items, rollout = _survey(context, builds, stacks, retiring)
    planned = {name: _planned(item) for name, item in items.items()}
    planned |= {name: _action(name, Action.SKIP, why) for name, why in foreign.items()}
    planned |= {each.name: _for_unlocked(each, prune) for each in unlocked}
    actions = dict(sorted(planned.items()))
    if check:
        _require_no_drift(context, list(actions.values()))
    elif failed := rollout.run():
        for item in failed:
            name = item.deployment.name
            actions[name] = actions[name]._replace(
                error=str(item.error), failed_checks=failed_checks(item)
            )
        raise joined_failure(failed, list(actions.values()))
    for name, item in items.items():
        if unproven := {r.check for r in item.build.results if r.status is Status.SKIPPED}:
            context.reporter.notice(f"{name}: not proven here: {', '.join(sorted(unproven))}")
    return list(actions.values())


def _survey(
    context: Context, builds: dict[str, Build], stacks: dict[str, Stack], retiring: list[Entry]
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
    with confirming(lambda path: Seal(Prefix(path)).is_whole(), published, copies) as whole:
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
    if item.need is Need.BUILD:
        action = Action.CREATE
        reason = "the lock has changed" if deployment.current else "it is not published yet"
        if item.build.is_damaged_in(deployment):
            reason = "its generation is damaged"
    elif item.need is Need.LINK:
        action = Action.CREATE if is_staging else Action.PUBLISH
        reason = f"its generation is built, and is not {item.slot} yet"
    elif item.need is Need.MODULES:
        action, reason = Action.MODULES, "its modules or its description have changed"
    else:
        action, reason = Action.KEEP, "it is staged" if is_staging else "it is up to date"
    return _action(deployment.name, action, reason)


def _for_unlocked(deployment: Deployment, prune: bool) -> SyncAction:
    reason = "the workspace has no lock for it"
    if prune:
        return _action(deployment.name, Action.RETIRE, reason)
    return _action(deployment.name, Action.KEEP, f"{reason}; --prune would retire it")


def _require_no_drift(context: Context, actions: list[SyncAction]) -> None:
    if due := [each for each in actions if each.action not in (Action.KEEP, Action.SKIP)]:
        names = abridge(f"{each.recipe}/{each.variant}" for each in due)
        raise CheckFailed(
            f"{context.root} differs from the workspace in {counted(len(due), 'stack')}: {names}",
            hint="run the same command without --check",
            result=actions,
        )
