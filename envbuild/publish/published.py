"""What a root serves. It is read from the root alone, with no workspace."""

import os
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot, deployments
from envbuild.publish.descriptions import latest_stack
from envbuild.publish.edits import ALL_VARIANTS_TREE
from envbuild.publish.module_trees import ModuleTree
from envbuild.report import Reporter


class Publication(NamedTuple):
    """One published stack.

    `stack` has today's description, which may be newer than that in the generation's lock.
    Users load `module` from `module_tree`/{lmod,tcl}.
    `previous` is where a rollback would go, and `since` is a Unix time.
    """

    deployment: Deployment
    prefix: Prefix
    stack: Stack
    module: str
    module_tree: Path
    previous: Prefix | None
    since: float | None

    @property
    def stored_lock(self) -> StoredLock:
        return self.prefix.stored_lock


def publications(root: Path, reporter: Reporter) -> list[Publication]:
    """Return each published stack. One that is damaged, or closed to this user, is left out."""
    found = []
    trees: dict[str, ModuleTree] = {}
    for deployment in deployments(root, reporter=reporter):
        if (current := deployment.current) is None:
            continue
        prefix = Prefix(current)
        try:
            stack = latest_stack(prefix, Slot.CURRENT)
        except BadInput as error:
            if os.access(current, os.X_OK) or not os.path.lexists(current):
                reporter.warning(f"passing over {deployment.name}: {error}")
            continue
        if (target := stack.target.label) not in trees:
            trees[target] = ModuleTree(root, target)
        name = trees[target].name_of(deployment)
        tree = trees[target].path if name else root / ALL_VARIANTS_TREE
        previous = next(map(Prefix, deployment.fallbacks()), None)
        since = deployment.history().get(current.name)
        found.append(
            Publication(deployment, prefix, stack, name or deployment.name, tree, previous, since)
        )
    return found
