"""`envbuild rollback`."""

import os
from typing import NamedTuple

from envbuild.errors import Unsatisfiable, abridge
from envbuild.install.permissions import Modes
from envbuild.install.seal import Seal
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment
from envbuild.report import Reporter


class RolledBack(NamedTuple):
    prefix: str
    replaced: str


def rollback(reporter: Reporter, deployment: Deployment) -> RolledBack:
    with deployment.locked(reporter):
        current = deployment.current
        for path in deployment.fallbacks():
            prefix = Prefix(path)
            if Seal(prefix).is_whole():
                deployment.publish(
                    path, Modes(prefix.stored_lock.stack.target.install), is_rollback=True
                )
                if gone := [p for p in prefix.record.activation_paths if not os.path.exists(p)]:
                    reporter.warning(f"its activation names what is gone: {abridge(gone, 3)}")
                return RolledBack(str(path), str(current))
            reporter.warning(f"passing over {path.name}, which is damaged")
    raise Unsatisfiable(
        f"{deployment.path} has no earlier generation to go back to",
        hint="restore an earlier lock, and run `envbuild create`",
    )
