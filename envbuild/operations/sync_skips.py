"""Why `sync` leaves a stack to another kind of node."""

import os

from envbuild.install.options import why_foreign
from envbuild.knowledge.platforms import is_beyond
from envbuild.lock.stored import StoredLock
from envbuild.util import host


def why_skipped(stored: StoredLock) -> str | None:
    """Here it could be neither built nor proven, and its failure would hold up all the others."""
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
    """Most packages run on any CPU of their architecture, whatever the target's is."""
    return bool(stored.stack.twin) or any(
        "__archspec" in package.dependencies or (package.manager == "pip" and package.needs_build)
        for package in stored.lock.packages
    )
