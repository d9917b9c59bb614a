"""The keys of a stack that may change while its generation stays: words, module, Slurm, audit.

A generation keeps the lock that it was built from, so the deployment records their later values.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput, NewerFormat, Place
from envbuild.lock.schema import stored_form
from envbuild.model.keys import Effect, keys_of
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.util.files import json_text, read_versioned_json
from envbuild.util.records import decode, reading

FORMAT = 1


def description_file(deployment: Deployment, slot: Slot) -> Path:
    return deployment.path / f".{slot}.json"


def description_text(stack: Stack) -> str:
    return json_text({"format": FORMAT, "stack": stored_form(stack)})


def recorded_stack(deployment: Deployment, slot: Slot) -> Stack | None:
    """None if there is no usable record, which the next `create` or `sync` then writes."""
    file = description_file(deployment, slot)
    try:
        with reading(Place(str(file))):
            return decode(Stack, read_versioned_json(file, FORMAT)["stack"])
    except NewerFormat:
        raise
    except BadInput:
        return None


def latest_stack(prefix: Prefix, slot: Slot | None = None) -> Stack:
    """The stack of any environment, as it is described today."""
    deployment, stack = Deployment(prefix.path.parent), prefix.stored_lock.stack
    is_staged = prefix.path == deployment.staged != deployment.current
    newer = recorded_stack(deployment, slot or (Slot.STAGED if is_staged else Slot.CURRENT))
    if newer is None:
        return stack
    stack = described_as(stack, newer, newer.target, (Effect.DESCRIBES, Effect.RELOCKS))
    return replace(stack, is_default=newer.is_default)


def described_as(
    stack: Stack, settings: object, target: Target, effects: tuple[Effect, ...]
) -> Stack:
    """`stack`, with the keys of these effects taken from a recipe or stack, and a target."""

    def taken(kind: type, source: object) -> dict[str, Any]:
        names = (name for name, key in keys_of(kind).items() if key.effect in effects)
        return {name: getattr(source, name) for name in names}

    described = replace(stack.target, **taken(Target, target))
    return replace(stack, target=described, **taken(Stack, settings))
