"""`envbuild publish`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Selection
from envbuild.errors import BadInput, CheckFailed, abridge
from envbuild.install.manifest import Manifest
from envbuild.operations.build import needs_checks, prove_late
from envbuild.operations.context import Context
from envbuild.operations.described import superseded_by
from envbuild.operations.env_references import resolve_deployment
from envbuild.operations.lock_selection import is_selected
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.entries import Entry
from envbuild.publish.named_modules import refuse_clashes_among
from envbuild.publish.promotion import explain, may_become_current
from envbuild.publish.site import Site


class Promoted(NamedTuple):
    recipe: str
    variant: str
    prefix: str
    replaced: str | None
    module: str


def _staged_deployments(
    context: Context, references: Sequence[str | Path], selection: Selection, *, every: bool
) -> list[Deployment]:
    """With no reference, all that the variant options allow."""
    if references:
        return [resolve_deployment(context, each, selection, [Slot.STAGED]) for each in references]
    staged = [
        each
        for each in deployments(context.root, reporter=context.reporter)
        if each.staged and is_selected(Prefix(each.staged).stored_lock, selection)
    ]
    if not every:
        raise BadInput(
            "name what to publish, or pass --all",
            hint=f"staged: {abridge(each.name for each in staged) or 'nothing'}",
        )
    return staged


def publish(
    context: Context,
    envs: Sequence[str | Path],
    selection: Selection,
    *,
    everything: bool,
    verify: bool,
) -> list[Promoted]:
    """Make the staged generations current: all of them, or none."""
    if everything and envs:
        raise BadInput("name environments or pass --all, not both")
    chosen = _staged_deployments(context, envs, selection, every=everything)
    chosen = list({deployment.path: deployment for deployment in chosen}.values())
    if not chosen:
        return []
    if len(roots := {str(deployment.root) for deployment in chosen}) > 1:
        raise BadInput(f"publish in one root at a time, not in {abridge(sorted(roots))}")
    site = Site(chosen[0].root, context.files.directory, context.reporter)
    with site.holding(chosen):
        entries = [_promotion(context, deployment, verify) for deployment in chosen]
        refuse_clashes_among(entries)
        results = [
            Promoted(
                each.recipe,
                each.variant,
                str(entry.generation),
                str(each.current) if each.current and entry.moves_link else None,
                entry.module,
            )
            for each, entry in zip(chosen, entries, strict=True)
        ]
        unstaged = [entry._replace(slot=Slot.STAGED, generation=None) for entry in entries]
        site.apply([*entries, *unstaged], superseded=superseded_by(context, entries))
    return results


def _promotion(context: Context, deployment: Deployment, verify: bool) -> Entry:
    if (path := deployment.staged) is None:
        raise BadInput(
            f"{deployment.name} has nothing staged", hint="run `envbuild create --no-publish` first"
        )
    prefix = Prefix(path)
    if not Manifest(prefix).is_whole():
        raise CheckFailed(
            f"the staged {path} has changed since it was built, so nothing was published",
            hint="stage it again with `envbuild create --no-publish`",
        )
    proof = prove_late(context.reporter, prefix) if verify and needs_checks(prefix) else None
    doubts = Manifest(prefix).doubts(proof.doubts if proof else None)
    stack = recorded_stack(deployment, Slot.STAGED) or prefix.stored_lock.stack
    yields_default = prefix.record.foreign or bool(doubts)
    entry = Entry(deployment, Slot.CURRENT, path, stack, yields_default)
    if verify and not may_become_current(entry, doubts):
        raise CheckFailed(
            f"{deployment.name} is unproven, so nothing was published: "
            + explain(path, doubts, is_staged=True),
            hint="--no-verify publishes it regardless",
        )
    if doubts:
        why = explain(path, doubts, is_staged=False)
        context.reporter.warning(f"{deployment.name} is unproven: {why}")
    return entry
