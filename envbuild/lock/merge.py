"""The three-way merge of two locks, from which a new solve starts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import PipRequirements

K = TypeVar("K")
V = TypeVar("V")


def merge_locks(base: Lock | None, ours: Lock, theirs: Lock) -> Lock:
    """Take each package from the side that changed it. If both did, the newer version wins.

    The result need not be closed: only a solve can tell whether the two sides go together.
    """
    old, mine, other = (_by_name(lock) for lock in (base, ours, theirs))
    packages = _merged(old, mine, other)
    for name in mine.keys() & other.keys():
        if old.get(name) not in (mine[name], other[name]) and mine[name] != other[name]:
            packages[name] = _newer(mine[name], other[name])
    return replace(
        ours,
        stack=replace(ours.stack, pip=PipRequirements.of(ours.stack.pip + theirs.stack.pip)),
        packages=tuple(packages.values()),
        source=theirs.source if base and base.source == ours.source else ours.source,
        portable=ours.portable or theirs.portable,
        channels=theirs.channels | ours.channels,
        build_tools=_merged(base.build_tools if base else {}, ours.build_tools, theirs.build_tools),
    )


def _by_name(lock: Lock | None) -> dict[tuple[str, str], Package]:
    return {(package.manager, package.name): package for package in (lock.packages if lock else ())}


def _merged(base: Mapping[K, V], ours: Mapping[K, V], theirs: Mapping[K, V]) -> dict[K, V]:
    """Merge three mappings. What one side removed stays, since a solve drops what is not needed."""
    theirs_changed = {key: value for key, value in theirs.items() if ours.get(key) == base.get(key)}
    return {**theirs, **ours, **theirs_changed}


def _newer(ours: Package, theirs: Package) -> Package:
    from rattler import Version

    return max(ours, theirs, key=lambda p: (Version(p.version or "0"), p.build_number))
