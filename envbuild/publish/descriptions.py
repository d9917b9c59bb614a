"""A stack's description: the keys that may change with no new lock or generation.

They are `description`, `end_of_life`, `module`, `audit` and the target's `slurm`. A generation
keeps the lock that it was built from, so the deployment records their later values for each slot.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, NewerFormat, Place
from envbuild.lock.schema import stored_form
from envbuild.lock.stored import StoredLock
from envbuild.model.keys import Effect, keys_of
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.util.files import json_text, read_versioned_json
from envbuild.util.records import decode, reading

FORMAT = 1


def described_stack(files: WorkspaceFiles, stored: StoredLock) -> Stack:
    """Return a lock's stack with the description that the workspace gives it now.

    A lock can be installed without its recipe, so a missing or broken one is no error here.
    """
    stack = stored.stack
    if stored.directory and stored.directory.parent.parent == files.locks:
        with suppress(BadInput):
            recipe = files.recipes.load(stack.name)
            target = files.targets.get(stack.target.name) if stack.target.name else None
            return _with_keys_from(stack, recipe, target or stack.target, (Effect.DESCRIBES,))
    return stack


def description_file(deployment: Deployment, slot: Slot) -> Path:
    return deployment.path / f".{slot}.json"


def description_text(stack: Stack) -> str:
    return json_text({"format": FORMAT, "stack": stored_form(stack)})


def recorded_stack(deployment: Deployment, slot: Slot) -> Stack | None:
    """Return the stack that was recorded for a slot.

    If that is missing or damaged, return None: the next `create` or `sync` writes it again.
    """
    file = description_file(deployment, slot)
    try:
        with reading(Place(str(file))):
            return decode(Stack, read_versioned_json(file, FORMAT)["stack"])
    except NewerFormat:
        raise
    except BadInput:
        return None


def latest_stack(prefix: Prefix, slot: Slot | None = None) -> Stack:
    """Return an environment's stack, with the description that its deployment has recorded."""
    deployment, stack = Deployment(prefix.path.parent), prefix.stored_lock.stack
    is_staged = prefix.path == deployment.staged != deployment.current
    newer = recorded_stack(deployment, slot or (Slot.STAGED if is_staged else Slot.CURRENT))
    if newer is None:
        return stack
    stack = _with_keys_from(stack, newer, newer.target, (Effect.DESCRIBES, Effect.RELOCKS))
    return replace(stack, is_default=newer.is_default)


def _with_keys_from(
    stack: Stack, settings: object, target: Target, effects: tuple[Effect, ...]
) -> Stack:
    """Replace the keys that have these `effects` with those of a recipe or stack, and a target."""

    def taken(kind: type, source: object) -> dict[str, Any]:
        names = (name for name, key in keys_of(kind).items() if key.effect in effects)
        return {name: getattr(source, name) for name in names}

    described = replace(stack.target, **taken(Target, target))
    return replace(stack, target=described, **taken(Stack, settings))
