"""`envbuild rollback`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Selection
from envbuild.errors import BadInput, Unsatisfiable, abridge
from envbuild.install.manifest import Manifest
from envbuild.operations.context import Context
from envbuild.operations.env_references import resolve_deployment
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


def rollback(context: Context, env: str | Path, selection: Selection) -> RolledBack:
    """The packages go back. The module's name and words stay, since users' scripts hold them."""
    deployment = resolve_deployment(context, env, selection)
    site = Site(deployment.root, context.files.directory, context.reporter)
    with spending_reserve(deployment.root), site.holding([deployment]):
        current, entry = deployment.current, _fallback(context, deployment)
        assert current is not None and entry.generation is not None
        locks = [Prefix(current).state, context.files.locks / deployment.name]
        site.apply([entry], is_rollback=True, withdrawal=withdrawal("rolled back", locks))
    return RolledBack(str(entry.generation), str(current))


def _fallback(context: Context, deployment: Deployment) -> Entry:
    """Return the nearest sound generation. One that may only seem unsound here is a last resort."""
    reporter, hint = context.reporter, "restore an earlier lock, and run `envbuild create`"
    last_resorts = []
    for path in deployment.fallbacks():
        seal = Manifest(prefix := Prefix(path))
        if not seal.is_whole():
            reporter.warning(f"passing over {path.name}, which is damaged")
            continue
        stack = latest_stack(prefix, Slot.CURRENT)
        entry = Entry(deployment, Slot.CURRENT, path, stack, yields_default=True, yields_name=True)
        if not may_become_current(entry, doubts := seal.doubts()):
            why = explain(path, doubts, is_staged=False)
            reporter.warning(f"passing over {path.name}, which is unproven: {why}")
            hint = f"`envbuild create {path} --no-verify` publishes that one regardless"
        elif lost := _lost_paths(prefix) - _lost_paths(Prefix(deployment.link)):
            gone = abridge(sorted(lost), 3)
            reporter.warning(f"the activation of {path.name} names what is gone: {gone}")
            last_resorts.append(entry)
        else:
            return entry
    if last_resorts:
        return last_resorts[0]
    raise Unsatisfiable(f"{deployment.path} has no earlier generation to go back to", hint=hint)


def _lost_paths(prefix: Prefix) -> set[str]:
    """Return what activation names and is gone, such as a oneAPI that the site has removed."""
    with suppress(BadInput):
        return {path for path in prefix.record.activation_paths if not os.path.exists(path)}
    return set()
