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
from envbuild.publish.site import Site


class RolledBack(NamedTuple):
    prefix: str
    replaced: str


def rollback(context: Context, deployment: Deployment) -> RolledBack:
    """The packages go back. The module's name and words stay, since users' scripts hold them."""
    reporter = context.reporter
    site = Site(context.root, context.files.directory, reporter)
    with site.holding([deployment]):
        current = deployment.current
        for path in deployment.fallbacks():
            prefix = Prefix(path)
            if Seal(prefix).is_whole():
                stack = latest_stack(prefix, Slot.CURRENT)
                entry = Entry(
                    deployment, Slot.CURRENT, path, stack, yields_default=True, yields_name=True
                )
                site.apply([entry], is_rollback=True)
                if gone := [p for p in prefix.record.activation_paths if not os.path.exists(p)]:
                    reporter.warning(f"its activation names what is gone: {abridge(gone, 3)}")
                return RolledBack(str(path), str(current))
            reporter.warning(f"passing over {path.name}, which is damaged")
    raise Unsatisfiable(
        f"{deployment.path} has no earlier generation to go back to",
        hint="restore an earlier lock, and run `envbuild create`",
    )
