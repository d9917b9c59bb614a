"""Declaring a key of a recipe or target. Reading, merging, storing and `diff` follow from that."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import field, fields
from enum import Enum, auto
from functools import cache, reduce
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


class Layer(NamedTuple):
    """The top-level entries of one file."""

    entries: dict[str, Node]
    origin: Origin


class Key(NamedTuple):
    name: str | None
    read: Callable[[Node, Origin], Any]
    merge: Callable[[Any, Any], Any] | None
    as_mapping: Callable[[Node], Node] | None
    effect: Effect
    in_diff: bool


def key(
    default: T,
    read: Callable[[Node], T] | None = None,
    *,
    read_paths: Callable[[Node, Origin], T] | None = None,
    name: str | None = None,
    merge: Callable[[T, T], T] | None = None,
    as_mapping: Callable[[Node], Node] | None = None,
    effect: Effect = Effect.REBUILDS,
    in_diff: bool = True,
) -> T:
    """A dataclass field that a file can set, under the field's own name unless `name` is given.

    Under `extends`, mappings join by key and other values replace. `as_mapping` rewrites a short
    form for that. A key with `merge` is instead read from each file, and joined by that function.
    """
    reader = read_paths if read is None else lambda node, origin: read(node)
    assert reader is not None, "a key needs `read` or `read_paths`"
    declared = Key(name, reader, merge, as_mapping, effect, in_diff)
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


def read_layers(kind: type, layers: Sequence[Layer]) -> dict[str, Any]:
    """The value of each field that a file, or one of those that it extends, states."""
    values = {}
    for name, declared in keys_of(kind).items():
        stated: list[tuple[Node, Origin]] = []
        for entries, origin in layers:
            if node := entries.get(declared.name or name):
                stated = _laid_over(stated, node, origin, declared)
        if stated:
            each = [declared.read(node, origin) for node, origin in stated]
            values[name] = reduce(declared.merge, each) if declared.merge else each[-1]
    return values


def _laid_over(
    stated: list[tuple[Node, Origin]], node: Node, origin: Origin, declared: Key
) -> list[tuple[Node, Origin]]:
    """What is left to read of a key, once one more file has stated it."""
    if node.is_null:
        return [] if node.says_null else stated
    if not stated:
        return [(node, origin)]
    if declared.merge:
        return [
            *((_without_nulls_of(node, old), at) for old, at in stated),
            (reduce(_without_removals, (old for old, _ in stated), node), origin),
        ]
    old = stated[0][0]
    if declared.as_mapping and isinstance(node.value, dict):
        old, node = declared.as_mapping(old), declared.as_mapping(node)
    return [(_joined(old, node), origin)]


def _joined(old: Node, new: Node) -> Node:
    """A blank in place of a mapping, as when its entries are commented out, changes nothing."""
    if not isinstance(old.value, dict) or not (new.is_null or isinstance(new.value, dict)):
        return new
    inherited, own = old.mapping(), new.mapping()
    entries = {key: node for key, node in inherited.items() if key not in own}
    for key, node in own.items():
        if key not in inherited:
            entries[key] = node
        elif not node.says_null:
            entries[key] = _joined(inherited[key], node)
    return new._replace(value=entries, is_null=False)


def _without_nulls_of(new: Node, old: Node) -> Node:
    """`old` without what `new` removes."""
    return _pruned(old, new, lambda ours, theirs: theirs.says_null)


def _without_removals(new: Node, old: Node) -> Node:
    """`new` without the nulls that remove something of `old`."""
    return _pruned(new, old, lambda ours, theirs: ours.says_null)


def _pruned(node: Node, other: Node, drops: Callable[[Node, Node], bool]) -> Node:
    if not isinstance(node.value, dict) or not isinstance(other.value, dict):
        return node
    entries = node.mapping().copy()
    for key in entries.keys() & other.value.keys():
        if drops(entries[key], other.value[key]):
            del entries[key]
        else:
            entries[key] = _pruned(entries[key], other.value[key], drops)
    return node._replace(value=entries)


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
