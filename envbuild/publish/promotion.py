"""Whether a generation may become current. `create`, `sync`, `publish` and `rollback` ask here.

A generation is unproven while there are doubts about it, such as checks that could not run on the
host that built it. Users who have a proven stack must not be given an unproven one in its place.
One that was made with `--no-verify` has no doubts, so it is protected as a proven one is.
"""

import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from envbuild.install.manifest import Doubt, Manifest
from envbuild.model.names import VariantName
from envbuild.model.stack import Stack
from envbuild.prefix import FINISH_SCRIPT, Prefix
from envbuild.publish.default_markers import claims_default, markers
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.edits import ALL_VARIANTS_TREE, Placement
from envbuild.publish.module_trees import ModuleTree


def may_become_current(placement: Placement, doubts: Sequence[Doubt]) -> bool:
    """Whether the placement's generation has no `doubts`, or takes the place of no proven one."""
    if not doubts or placement.generation == placement.deployment.current:
        return True
    for deployment in _displaced(placement):
        current = deployment.current
        if current and current.exists() and not Manifest(Prefix(current)).doubts():
            return False
    return True


def predecessors(waiting: Iterable[tuple[Deployment, Stack]]) -> set[Path]:
    """Return the deployments that serve the users of stacks which cannot be published yet."""
    placements = (Placement(deployment, Slot.CURRENT, None, stack) for deployment, stack in waiting)
    return {each.path for placement in placements for each in _displaced(placement) if each.current}


def explain_doubts(generation: Path, doubts: Sequence[Doubt], *, is_staged: bool) -> str:
    """Say what is unproven, and how to mend or to prove it."""
    remedies = list(dict.fromkeys(doubt.remedy for doubt in doubts if doubt.remedy))
    if any(doubt.is_for_a_node for doubt in doubts):
        script, link = generation / FINISH_SCRIPT, generation.parent / Slot.STAGED
        commands = [shlex.join(["sh", str(script)])] if script.exists() else []
        if is_staged:
            commands.append(shlex.join(["envbuild", "publish", str(link)]))
        command = " && ".join(commands) or "envbuild create"
        remedies.append(f"to prove it, run on one of its nodes: {command}")
    more = [f"and {len(doubts) - 3} more"] if len(doubts) > 3 else []
    return "; ".join([*(doubt.what for doubt in doubts[:3]), *more, *remedies])


def _displaced(placement: Placement) -> Iterator[Deployment]:
    """Yield the deployments whose users would get this generation in place of their own."""
    yield placement.deployment
    stack, tree = (
        placement.stack,
        ModuleTree(placement.deployment.root, placement.stack.target.label),
    )
    # The one that has its module's name now.
    if owner := tree.owners.get(placement.module):
        yield Deployment(owner)
    # The recipe's default in `modulefiles`, if that is a variant for the same target.
    for marker in markers(
        placement.deployment.root / ALL_VARIANTS_TREE, placement.deployment.recipe
    ):
        if stack.is_default and VariantName.parse(marker.version or "", stack.target.label):
            yield Deployment(placement.deployment.path.with_name(str(marker.version)))
    # The default among the versions of its named module.
    folder = posixpath.dirname(placement.module)
    if claims_default(stack) and (owner := tree.owners.get(tree.default_of(folder))):
        other = Deployment(owner)
        theirs = recorded_stack(other, Slot.CURRENT)
        is_rival = stack.is_default or other.recipe != placement.deployment.recipe
        if theirs and claims_default(theirs) and is_rival:
            yield other
