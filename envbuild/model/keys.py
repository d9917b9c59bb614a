"""Declaring a key of a recipe or target. Reading, merging, storing and `diff` follow from that."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import field, fields
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from envbuild.util.nodes import Node
from envbuild.util.text import visible

T = TypeVar("T")


class Effect(Enum):
    """What a change of the key's value does."""

    REBUILDS = auto()  # The lock is stale, and the next `create` makes a new generation.
    RELOCKS = auto()  # The lock is stale, and its generation stays.
    DESCRIBES = auto()  # The lock stays fresh, and the next `lock` records the new value.


class Origin(NamedTuple):
    """A path in a file starts at `folder`, and is kept relative to `workspace`."""

    folder: Path
    workspace: Path


class Key(NamedTuple):
    name: str | None
    read: Callable[[Node, Origin], Any]
    merge: Callable[[Any, Any], Any] | None
    effect: Effect
    in_diff: bool


def key(
    default: T,
    read: Callable[[Node], T] | None = None,
    *,
    read_paths: Callable[[Node, Origin], T] | None = None,
    name: str | None = None,
    merge: Callable[[T, T], T] | None = None,
    effect: Effect = Effect.REBUILDS,
    in_diff: bool = True,
) -> T:
    """A dataclass field that a file can set, under the field's own name unless `name` is given.

    `merge` joins an extended recipe's value with the extending one's, which otherwise replaces it.
    """
    reader = read_paths if read is None else lambda node, origin: read(node)
    assert reader is not None, "a key needs `read` or `read_paths`"
    declared = Key(name, reader, merge, effect, in_diff)
    return field(default_factory=lambda: copy(default), metadata={"key": declared})


@cache
def keys_of(kind: type) -> dict[str, Key]:
    """The keys that a type declares, by field name."""
    declared = fields(kind) if hasattr(kind, "__dataclass_fields__") else ()
    return {each.name: each.metadata["key"] for each in declared if "key" in each.metadata}


def key_names(kind: type) -> list[str]:
    """The names that a file may use."""
    return [declared.name or name for name, declared in keys_of(kind).items()]


def read_keys(kind: type, stated: dict[str, Node], origin: Origin) -> dict[str, Any]:
    """The value of each field that a file states."""
    return {
        name: declared.read(node, origin)
        for name, declared in keys_of(kind).items()
        if (node := stated.get(declared.name or name))
    }


def merge_keys(kind: type, base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    merged = base | layer
    for name in base.keys() & layer.keys():
        if merge := keys_of(kind)[name].merge:
            merged[name] = merge(base[name], layer[name])
    return merged


def changed_keys(kind: type, old: object, new: object) -> list[str]:
    """The names of the keys whose difference makes a lock stale."""
    changed = (
        declared.name or name
        for name, declared in keys_of(kind).items()
        if declared.effect is not Effect.DESCRIBES and getattr(old, name) != getattr(new, name)
    )
    return list(unique(changed))


def unique(values: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


def sentence(node: Node) -> str:
    """One line of text, which modulefiles also print."""
    return visible(" ".join(node.text().split()))
