"""`envbuild retire`."""

from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Selection
from envbuild.operations.context import Context
from envbuild.operations.env_references import resolve_deployment
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.entries import Entry
from envbuild.publish.reserve import spending_reserve
from envbuild.publish.site import Site
from envbuild.publish.withdrawn import withdrawal


class Retired(NamedTuple):
    """`prefix` was current, or else staged. It stays until `gc` removes it."""

    recipe: str
    variant: str
    prefix: str


def retire(context: Context, env: str | Path, selection: Selection) -> Retired:
    deployment = resolve_deployment(context, env, selection, list(Slot))
    site = Site(deployment.root, context.files.directory, context.reporter)
    with spending_reserve(deployment.root), site.holding([deployment]):
        served = [path for path in (deployment.current, deployment.staged) if path]
        locks = [*(Prefix(path).state for path in served), context.files.locks / deployment.name]
        site.apply(withdrawals(deployment), withdrawal=withdrawal("retired", locks))
    if (context.files.locks / deployment.name).is_dir():
        context.reporter.notice(
            f"remove locks/{deployment.name}: if it changes, the next `envbuild sync` publishes it"
        )
    return Retired(deployment.recipe, deployment.variant, str(next(iter(served), None)))


def withdrawals(deployment: Deployment) -> list[Entry]:
    return [
        Entry(
            deployment,
            slot,
            None,
            recorded_stack(deployment, slot) or Prefix(path).stored_lock.stack,
        )
        for slot in reversed(Slot)
        if (path := deployment.generation_in(slot))
    ]
