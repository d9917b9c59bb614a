"""Solving conda again where the pip packages need other versions than conda chose.

uv is offered every version that the channels have of what conda supplies, and conda is then held
to uv's choice. Versions that conda cannot reach are struck from the offer, and uv chooses again.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from envbuild.errors import DownloadFailed, Unsatisfiable
from envbuild.lock.model import Lock, Package
from envbuild.model.specs import spec_name
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request, solve_conda
from envbuild.solve.pip.provided import as_version
from envbuild.solve.pip.resolver import Resolution, Resolved
from envbuild.solve.pip.versions import Choice
from envbuild.util.versions import minor_version

_MAX_ROUNDS = 20


class _Move(NamedTuple):
    """Takes a distribution from `current` towards `goal`, or below it if that is the older."""

    name: str
    supplier: str
    current: Version
    goal: Version

    @property
    def spec(self) -> str:
        floor = f">{self.current}," if self.goal > self.current else ""
        return f"{self.supplier} {floor}<={self.goal}"

    def allows(self, version: Version) -> bool:
        return version <= self.goal and (self.goal < self.current or version > self.current)


def channel_versions(indexes: Indexes, lock: Lock, name: str) -> set[Version]:
    """The releases of a conda package on the lock's channels."""
    channels = [indexes.fetcher.channels.resolve(channel) for channel in lock.channels]
    records = indexes.pool(channels, lock.stack.target.subdir).records(name)
    versions = map(as_version, {str(record.version) for record in records})
    return {version for version in versions if version and not version.is_prerelease}


def asked_for(lock: Lock) -> set[str]:
    return {spec_name(spec) for spec in (*lock.stack.dependencies, *lock.implied)}


class Steering:
    """`request` gave the conda half `lock`. `resolution` starts a pip solve on any conda half."""

    def __init__(
        self,
        indexes: Indexes,
        request: Request,
        lock: Lock,
        resolution: Callable[[Lock], Resolution],
    ) -> None:
        self._indexes, self._request, self._lock = indexes, request, lock
        self._resolution = resolution
        self._first = resolution(lock)
        self._provided = self._first.chooser.provided

    def solve(self, *, keep_locked: bool) -> Resolved:
        """With `keep_locked`, a package of the earlier lock moves only if it must."""
        try:
            strict = self._first.solve()
        except Unsatisfiable:
            if self._would_differ(None):
                for held in self._ever_fewer_held():
                    if steered := self._search(held, None):
                        return steered
            raise
        held = asked_for(self._lock) | {"python"}
        held |= {package.name for package in self._request.previous if keep_locked}
        try:
            differs = self._movable(held) and self._would_differ(strict, held)
            return (self._search(held, strict) if differs else None) or strict
        except DownloadFailed:
            if self._indexes.fetcher.offline:  # An outage, by contrast, must not change the result.
                return strict
            raise

    def _ever_fewer_held(self) -> Iterator[set[str]]:
        yield asked_for(self._lock) | {"python"}
        yield {"python"}
        if self._lock.stack.python is None:
            yield set()

    def _movable(self, held: set[str]) -> list[str]:
        """Only a distribution that is numbered as its conda package can be chosen by version."""
        return [
            name
            for name, (supplier, version) in self._provided.items()
            if supplier not in held
            and (packaged := as_version(self._lock.conda[supplier].version))
            and Version(Version(version).base_version) == Version(packaged.base_version)
        ]

    def _would_differ(self, strict: Resolved | None, held: set[str] | None = None) -> bool:
        """A quick test, with no offers to write: is conda's choice in the way at all?"""
        free = self._first.versions_given(dict.fromkeys(self._movable(held or set()), ()))
        return free is not None and (strict is None or self._improves(free, strict))

    def _improves(self, choice: Choice, strict: Resolved) -> bool:
        pairs = [
            (Version(choice.version(name)), Version(strict.choice.version(name)), name)
            for name in strict.lock.pip
            if choice.version(name) and strict.choice.version(name)
        ]
        roots = strict.choice.needs.get("", [])
        is_worse = any(new < old for new, old, name in pairs if name in roots)
        return not is_worse and any(new > old for new, old, _ in pairs)

    def _search(self, held: set[str], strict: Resolved | None) -> Resolved | None:
        offers = {
            name: channel_versions(self._indexes, self._lock, self._provided[name][0])
            | {Version(self._provided[name][1])}
            for name in self._movable(held)
        }
        for _ in range(_MAX_ROUNDS):
            choice = self._first.versions_given(offers) if offers else None
            if choice is None or (strict and not self._improves(choice, strict)):
                return None
            moves = list(self._moves(choice, offers))
            if not moves:
                return None
            if (lock := self._moved(moves, held)) is None:
                blocked = self._first_blocked(moves, held)
                offers[blocked.name] -= {v for v in offers[blocked.name] if blocked.allows(v)}
                continue
            with suppress(Unsatisfiable):
                steered = self._resolution(lock).solve()
                if strict is None or self._improves(steered.choice, strict):
                    return steered
            if not self._strike_unreached(moves, lock, offers):
                return None
        return None

    def _moves(self, choice: Choice, offers: dict[str, set[Version]]) -> Iterator[_Move]:
        for name in sorted(offers.keys() & choice.pins.keys()):
            supplier, current = self._provided[name]
            goal = as_version(choice.version(name))
            if goal and goal != Version(current):
                yield _Move(name, supplier, Version(current), goal)

    def _moved(self, moves: list[_Move], held: set[str]) -> Lock | None:
        request = self._request._replace(
            sources=[self._lock.source] if self._lock.source else [],
            previous=self._lock.packages,
            updates=[*self._request.updates, *(move.spec for move in moves)],
            quick=True,
        )
        try:
            lock = solve_conda(self._indexes, request).lock
        except Unsatisfiable:
            return None
        pairs = ((self._lock.conda.get(name), lock.conda.get(name)) for name in held)
        return lock if all(_release(old) == _release(new) for old, new in pairs if old) else None

    def _first_blocked(self, moves: list[_Move], held: set[str]) -> _Move:
        for count, move in enumerate(moves[:-1], 1):
            if self._moved(moves[:count], held) is None:
                return move
        return moves[-1]

    def _strike_unreached(
        self, moves: list[_Move], lock: Lock, offers: dict[str, set[Version]]
    ) -> bool:
        """Where conda met every goal and pip still failed, the goals themselves are struck."""
        before = sum(map(len, offers.values()))
        for move in moves:
            reached = as_version(lock.conda.get(move.supplier, lock.conda["python"]).version)
            offers[move.name] -= {
                v for v in offers[move.name] if reached and reached < v and move.allows(v)
            }
        if sum(map(len, offers.values())) == before:
            for move in moves:
                offers[move.name].discard(move.goal)
        return sum(map(len, offers.values())) < before


def _release(package: Package | None) -> str | None:
    if package is None:
        return None
    return minor_version(package.version) if package.name == "python" else package.version
