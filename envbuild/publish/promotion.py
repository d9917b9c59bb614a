"""Whether a generation may become current. `create`, `sync`, `publish` and `rollback` ask here."""

import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from envbuild.install.manifest import Doubt, Manifest
from envbuild.model.stack import Stack, parse_variant_name
from envbuild.prefix import FINISH_SCRIPT, Prefix
from envbuild.publish.default_markers import claims_default, markers
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.entries import MODULE_TREE, Entry
from envbuild.publish.named_modules import ModuleTree


def may_become_current(entry: Entry, doubts: Sequence[Doubt]) -> bool:
    """A generation with `doubts` may be published only where it takes no proven one's place."""
    if not doubts or entry.generation == entry.deployment.current:
        return True
    currents = filter(None, (deployment.current for deployment in _displaced(entry)))
    seals = (Manifest(Prefix(path)) for path in currents if path.exists())
    return all(seal.doubts() for seal in seals)


def predecessors(waiting: Iterable[tuple[Deployment, Stack]]) -> set[Path]:
    """Return the deployments that serve the users of stacks which cannot be published yet."""
    entries = (Entry(deployment, Slot.CURRENT, None, stack) for deployment, stack in waiting)
    return {each.path for entry in entries for each in _displaced(entry) if each.current}


def explain(generation: Path, doubts: Sequence[Doubt], *, is_staged: bool) -> str:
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


def _displaced(entry: Entry) -> Iterator[Deployment]:
    """Yield the deployments whose users would get the entry's generation in place of their own."""
    yield entry.deployment
    stack, tree = entry.stack, ModuleTree(entry.deployment.root, entry.stack.target.label)
    if owner := tree.owners.get(entry.module):
        yield Deployment(owner)
    for marker in markers(entry.deployment.root / MODULE_TREE, entry.deployment.recipe):
        if stack.is_default and parse_variant_name(marker.version or "", stack.target.label):
            yield Deployment(entry.deployment.path.with_name(str(marker.version)))
    folder = posixpath.dirname(entry.module)
    if claims_default(stack) and (owner := tree.owners.get(tree.default_of(folder))):
        other = Deployment(owner)
        theirs = recorded_stack(other, Slot.CURRENT)
        is_rival = stack.is_default or other.recipe != entry.deployment.recipe
        if theirs and claims_default(theirs) and is_rival:
            yield other
