"""`envbuild publish`, `rollback` and `retire`: changing what users get, without building."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Selection
from envbuild.errors import BadInput, CheckFailed, Unsatisfiable, abridge
from envbuild.install.manifest import Manifest
from envbuild.operations.build import needs_checks, recheck
from envbuild.operations.context import Context
from envbuild.operations.env_references import resolve_deployment
from envbuild.operations.lock_selection import is_selected
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.descriptions import latest_stack, recorded_stack
from envbuild.publish.edits import Placement
from envbuild.publish.module_trees import refuse_clashes_among
from envbuild.publish.promotion import explain_doubts, may_become_current
from envbuild.publish.root_records import withdrawal
from envbuild.publish.site import Site, retiring_placements


class Promoted(NamedTuple):
    """A staged generation that became current, and the one that it `replaced`."""

    recipe: str
    variant: str
    prefix: str
    replaced: str | None
    module: str


def publish(
    context: Context,
    envs: Sequence[str | Path],
    selection: Selection,
    *,
    everything: bool,
    verify: bool,
) -> list[Promoted]:
    """Make staged generations current: all of them, or none."""
    chosen = _staged_deployments(context, envs, selection, everything)
    if not chosen:
        return []
    if len(roots := {str(deployment.root) for deployment in chosen}) > 1:
        raise BadInput(f"publish in one root at a time, not in {abridge(sorted(roots))}")
    site = Site(chosen[0].root, context.files.directory, context.reporter)
    with site.claiming(chosen):
        placements = [_promotion(context, deployment, verify) for deployment in chosen]
        refuse_clashes_among(placements)
        results = [_promoted(placement) for placement in placements]
        unstaged = [
            placement._replace(slot=Slot.STAGED, generation=None) for placement in placements
        ]
        site.apply([*placements, *unstaged])
    return results


def _staged_deployments(
    context: Context, envs: Sequence[str | Path], selection: Selection, everything: bool
) -> list[Deployment]:
    """Return the deployments that are named, or all staged ones that the variant options allow."""
    if envs and everything:
        raise BadInput("name environments or pass --all, not both")
    if envs:
        named = [resolve_deployment(context, env, selection, [Slot.STAGED]) for env in envs]
        return list({deployment.path: deployment for deployment in named}.values())
    staged = [
        each
        for each in deployments(context.root, reporter=context.reporter)
        if each.staged and is_selected(Prefix(each.staged).stored_lock, selection)
    ]
    if not everything:
        raise BadInput(
            "name what to publish, or pass --all",
            hint=f"staged: {abridge(each.name for each in staged) or 'nothing'}",
        )
    return staged


def _promotion(context: Context, deployment: Deployment, verify: bool) -> Placement:
    """Return the placement that makes the staged generation current, or raise why it may not be."""
    if (path := deployment.staged) is None:
        raise BadInput(
            f"{deployment.name} has nothing staged", hint="run `envbuild create --no-publish` first"
        )
    prefix = Prefix(path)
    if not Manifest(prefix).is_undamaged():
        raise CheckFailed(
            f"the staged {path} has changed since it was built, so nothing was published",
            hint="stage it again with `envbuild create --no-publish`",
        )
    outcome = recheck(context.reporter, prefix) if verify and needs_checks(prefix) else None
    doubts = Manifest(prefix).doubts(outcome.doubts if outcome else None)
    stack = recorded_stack(deployment, Slot.STAGED) or prefix.stored_lock.stack
    leaves_default = prefix.record.foreign or bool(doubts)
    placement = Placement(deployment, Slot.CURRENT, path, stack, leaves_default)
    if verify and not may_become_current(placement, doubts):
        raise CheckFailed(
            f"{deployment.name} is unproven, so nothing was published: "
            + explain_doubts(path, doubts, is_staged=True),
            hint="--no-verify publishes it regardless",
        )
    if doubts:
        why = explain_doubts(path, doubts, is_staged=False)
        context.reporter.warning(f"{deployment.name} is unproven: {why}")
    return placement


def _promoted(placement: Placement) -> Promoted:
    deployment = placement.deployment
    replaced = str(deployment.current) if deployment.current and placement.moves_link else None
    return Promoted(
        deployment.recipe, deployment.variant, str(placement.generation), replaced, placement.module
    )


class RolledBack(NamedTuple):
    """The generation that is current again, and the one that it `replaced`."""

    prefix: str
    replaced: str


def rollback(context: Context, env: str | Path, selection: Selection) -> RolledBack:
    """Make an earlier generation current, and keep `sync` from undoing that.

    The module's name and description stay as they are, since users' scripts hold the name.
    """
    deployment = resolve_deployment(context, env, selection)
    site = Site(deployment.root, context.files.directory, context.reporter)
    with site.spending_reserve(), site.claiming([deployment]):
        current, placement = deployment.current, _fallback(context, deployment)
        assert current is not None and placement.generation is not None
        locks = [Prefix(current).state, context.files.locks / deployment.name]
        site.apply([placement], is_rollback=True, withdrawal=withdrawal("rolled back", locks))
    return RolledBack(str(placement.generation), str(current))


def _fallback(context: Context, deployment: Deployment) -> Placement:
    """Return the placement for the nearest earlier generation that is undamaged and may be current.

    One whose activation names lost paths is a last resort: only this host may lack them.
    """
    reporter, hint = context.reporter, "restore an earlier lock, and run `envbuild create`"
    last_resorts = []
    for path in deployment.fallbacks():
        seal = Manifest(prefix := Prefix(path))
        if not seal.is_undamaged():
            reporter.warning(f"passing over {path.name}, which is damaged")
            continue
        stack = latest_stack(prefix, Slot.CURRENT)
        placement = Placement(
            deployment, Slot.CURRENT, path, stack, leaves_default=True, leaves_name=True
        )
        if not may_become_current(placement, doubts := seal.doubts()):
            why = explain_doubts(path, doubts, is_staged=False)
            reporter.warning(f"passing over {path.name}, which is unproven: {why}")
            hint = f"`envbuild create {path} --no-verify` publishes that one regardless"
        elif lost := _lost_paths(prefix) - _lost_paths(Prefix(deployment.link)):
            gone = abridge(sorted(lost), 3)
            reporter.warning(f"the activation of {path.name} names what is gone: {gone}")
            last_resorts.append(placement)
        else:
            return placement
    if last_resorts:
        return last_resorts[0]
    raise Unsatisfiable(f"{deployment.path} has no earlier generation to go back to", hint=hint)


def _lost_paths(prefix: Prefix) -> set[str]:
    """Return what activation names and is gone, such as a oneAPI that the site has removed."""
    with suppress(BadInput):
        return {path for path in prefix.record.activation_paths if not os.path.exists(path)}
    return set()


class Retired(NamedTuple):
    """A retired stack. `prefix` was current, or else staged, and stays until `gc` removes it."""

    recipe: str
    variant: str
    prefix: str


def retire(context: Context, env: str | Path, selection: Selection) -> Retired:
    """Remove a deployment's links and modules, and keep `sync` from undoing that."""
    deployment = resolve_deployment(context, env, selection, list(Slot))
    site = Site(deployment.root, context.files.directory, context.reporter)
    with site.spending_reserve(), site.claiming([deployment]):
        served = [path for path in (deployment.current, deployment.staged) if path]
        locks = [*(Prefix(path).state for path in served), context.files.locks / deployment.name]
        site.apply(retiring_placements(deployment), withdrawal=withdrawal("retired", locks))
    if (context.files.locks / deployment.name).is_dir():
        context.reporter.notice(
            f"remove locks/{deployment.name}: if it changes, the next `envbuild sync` publishes it"
        )
    return Retired(deployment.recipe, deployment.variant, str(next(iter(served), None)))
