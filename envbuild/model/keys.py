"""The keys of recipes and targets.

A key is a dataclass field that is declared with `key()`. How it is read, inherited through
`extends`, stored in a lock and shown by `diff` all follows from that declaration.
"""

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
    """Where a file lies. Its paths start at `folder`, and are kept relative to `workspace`."""

    folder: Path
    workspace: Path


class KeyFile(NamedTuple):
    """The top-level entries of one recipe file."""

    entries: dict[str, Node]
    origin: Origin


class Key(NamedTuple):
    """What `key()` was told of a field."""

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
    """Declare a dataclass field that a file can set, by the field's name unless `name` is given.

    `read` turns the YAML node into the value, and `read_paths` does so for a value with paths.

    Under `extends`, mappings join by key and other values replace. `as_mapping` rewrites a short
    form for that. A key with `merge` is instead read from each file, and joined by that function.
    """
    reader = read_paths if read is None else lambda node, origin: read(node)
    assert reader is not None, "a key needs `read` or `read_paths`"
    declared = Key(name, reader, merge, as_mapping, effect, in_diff)
    return field(default_factory=lambda: copy(default), metadata={"key": declared})


@cache
def keys_of(kind: type) -> dict[str, Key]:
    """Return the keys that a type declares, by field name."""
    declared = fields(kind) if hasattr(kind, "__dataclass_fields__") else ()
    return {each.name: each.metadata["key"] for each in declared if "key" in each.metadata}


def key_names(kind: type) -> list[str]:
    """Return the names by which a file sets a type's keys."""
    return [declared.name or name for name, declared in keys_of(kind).items()]


def read_keys(kind: type, stated: dict[str, Node], origin: Origin) -> dict[str, Any]:
    """Return the value of each field that one file states."""
    return {
        name: declared.read(node, origin)
        for name, declared in keys_of(kind).items()
        if (node := stated.get(declared.name or name))
    }


def read_inherited_keys(kind: type, files: Sequence[KeyFile]) -> dict[str, Any]:
    """Return the value of each field that any of the files states. Each extends those before it."""
    values = {}
    for name, declared in keys_of(kind).items():
        stated: list[tuple[Node, Origin]] = []
        for entries, origin in files:
            if node := entries.get(declared.name or name):
                stated = _laid_over(stated, node, origin, declared)
        if stated:
            each = [declared.read(node, origin) for node, origin in stated]
            values[name] = reduce(declared.merge, each) if declared.merge else each[-1]
    return values


def _laid_over(
    stated: list[tuple[Node, Origin]], node: Node, origin: Origin, declared: Key
) -> list[tuple[Node, Origin]]:
    """Return the nodes to read for a key, once one more file has stated it as `node`."""
    if node.is_null:
        return [] if node.says_null else stated
    if not stated:
        return [(node, origin)]
    if declared.merge:
        # A null removes the inherited entry of its name, and is then not read itself.
        inherited, own = [], node
        for old, old_origin in stated:
            inherited.append((_pruned(old, node, lambda _, new: new.says_null), old_origin))
            own = _pruned(own, old, lambda new, _: new.says_null)
        return [*inherited, (own, origin)]
    old = stated[0][0]
    if declared.as_mapping and isinstance(node.value, dict):
        old, node = declared.as_mapping(old), declared.as_mapping(node)
    return [(_joined(old, node), origin)]


def _joined(old: Node, new: Node) -> Node:
    """Lay `new` over `old`: mappings join by key, a null removes, and any other value replaces.

    A blank in place of a mapping, as when its entries are commented out, changes nothing.
    """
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


def _pruned(node: Node, other: Node, drops: Callable[[Node, Node], bool]) -> Node:
    """Return `node` without the entries, at any depth, for which `drops(ours, other's)` holds."""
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
    """Return the names of the keys whose difference makes a lock stale."""
    changed = (
        declared.name or name
        for name, declared in keys_of(kind).items()
        if declared.effect is not Effect.DESCRIBES and getattr(old, name) != getattr(new, name)
    )
    return list(unique(changed))


def unique(values: Iterable[T]) -> tuple[T, ...]:
    """Return the values in their order, each once."""
    return tuple(dict.fromkeys(values))


def sentence(node: Node) -> str:
    """Read free text as one printable line, since modulefiles show it."""
    return visible(" ".join(node.text().split()))
