"""`envbuild rollback`."""

import os
from typing import NamedTuple

from envbuild.errors import Unsatisfiable, abridge
from envbuild.install.seal import Seal
from envbuild.operations.context import Context
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import latest_stack
from envbuild.publish.entries import Entry
from envbuild.publish.promotion import explain, may_become_current
from envbuild.publish.reserve import spending_reserve
from envbuild.publish.site import Site
from envbuild.publish.withdrawn import withdrawal


class RolledBack(NamedTuple):
    prefix: str
    replaced: str


def rollback(context: Context, deployment: Deployment) -> RolledBack:
    """The packages go back. The module's name and words stay, since users' scripts hold them."""
    site = Site(context.root, context.files.directory, context.reporter)
    with spending_reserve(context.root), site.holding([deployment]):
        current, entry = deployment.current, _fallback(context, deployment)
        assert current is not None and entry.generation is not None
        locks = [Prefix(current).state, context.files.locks / deployment.name]
        site.apply([entry], is_rollback=True, withdrawal=withdrawal("rolled back", locks))
    paths = Prefix(entry.generation).record.activation_paths
    if gone := [path for path in paths if not os.path.exists(path)]:
        context.reporter.warning(f"its activation names what is gone: {abridge(gone, 3)}")
    return RolledBack(str(entry.generation), str(current))


def _fallback(context: Context, deployment: Deployment) -> Entry:
    hint = "restore an earlier lock, and run `envbuild create`"
    for path in deployment.fallbacks():
        seal = Seal(prefix := Prefix(path))
        if not seal.is_whole():
            context.reporter.warning(f"passing over {path.name}, which is damaged")
            continue
        stack = latest_stack(prefix, Slot.CURRENT)
        entry = Entry(deployment, Slot.CURRENT, path, stack, yields_default=True, yields_name=True)
        if may_become_current(context.root, entry, doubts := seal.doubts()):
            return entry
        why = explain(context.root, path, doubts, is_staged=False)
        context.reporter.warning(f"passing over {path.name}, which is unproven: {why}")
        hint = f"`envbuild create {path} --no-verify` publishes that one regardless"
    raise Unsatisfiable(f"{deployment.path} has no earlier generation to go back to", hint=hint)
