"""What the workspace says of a stack and its module now, which needs no new lock."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput
from envbuild.lock.stored import StoredLock
from envbuild.model.keys import Effect
from envbuild.model.stack import Stack
from envbuild.operations.context import Context
from envbuild.publish.descriptions import described_as
from envbuild.publish.entries import Entry


def described_stack(files: WorkspaceFiles, stored: StoredLock) -> Stack:
    """A lock is installed without its recipe, so a missing or broken one is no fault here."""
    stack = stored.stack
    if stored.directory and stored.directory.parent.parent == files.locks:
        with suppress(BadInput):
            recipe = files.recipes.load(stack.name)
            target = files.targets.get(stack.target.name) if stack.target.name else None
            return described_as(stack, recipe, target or stack.target, (Effect.DESCRIBES,))
    return stack


def superseded_by(context: Context, entries: Sequence[Entry]) -> list[Path]:
    """When the solver chooses another Python, the module name follows the lock to its variant."""
    locks = context.files.locks
    return [
        sibling
        for entry in entries
        if entry.generation and entry.stack.module.name and (locks / entry.deployment.name).is_dir()
        for sibling in entry.deployment.path.parent.glob("*")
        if not (locks / entry.deployment.recipe / sibling.name).is_dir()
    ]
