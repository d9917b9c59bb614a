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
from envbuild.model.specs import CondaSpec
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import CondaRequest, solve_conda
from envbuild.solve.pip.provided import as_version
from envbuild.solve.pip.resolver import PipResolver, PipSolution
from envbuild.solve.pip.versions import ChosenVersions
from envbuild.util.versions import minor_version

_MAX_ROUNDS = 20


class PipConstraint(NamedTuple):
    """A limit that pip's choice puts on the conda package `supplier`.

    It takes the distribution `name` from `current` up towards `goal`, or down to `goal` or below.
    """

    name: str
    supplier: str
    current: Version
    goal: Version

    @property
    def spec(self) -> CondaSpec:
        floor = f">{self.current}," if self.goal > self.current else ""
        return CondaSpec(f"{self.supplier} {floor}<={self.goal}")

    def allows(self, version: Version) -> bool:
        return version <= self.goal and (self.goal < self.current or version > self.current)


def channel_versions(indexes: Indexes, lock: Lock, name: str) -> set[Version]:
    """Return the releases of a conda package on the lock's channels."""
    channels = [indexes.fetcher.channels.resolve(channel) for channel in lock.channels]
    records = indexes.pool(channels, lock.stack.target.subdir).records(name)
    versions = map(as_version, {str(record.version) for record in records})
    return {version for version in versions if version and not version.is_prerelease}


def asked_for(lock: Lock) -> set[str]:
    """Return the names of the conda packages that the recipe asks for or implies."""
    return {spec.name for spec in lock.requested}


class ConstraintSearch:
    """Looks for the conda half that suits the pip packages best.

    `request` gave the conda half `lock`. `resolution` starts a pip solve on any conda half. The
    plain solution is the one on `lock` as it is. A package that is `held` keeps its version.
    """

    def __init__(
        self,
        indexes: Indexes,
        request: CondaRequest,
        lock: Lock,
        resolution: Callable[[Lock], PipResolver],
    ) -> None:
        self._indexes, self._request, self._lock = indexes, request, lock
        self._resolution = resolution
        self._first = resolution(lock)
        self._provided = self._first.chooser.provided

    def solve(self, *, keep_locked: bool) -> PipSolution:
        """Return the plain solution, unless other conda versions allow a newer one or any at all.

        With `keep_locked`, a package of the earlier lock changes only if it must.
        """
        try:
            plain = self._first.solve()
        except Unsatisfiable:
            if self._would_differ(None):
                for held in self._ever_fewer_held():
                    if solution := self._search(held, None):
                        return solution
            raise
        held = asked_for(self._lock) | {"python"}
        held |= {package.name for package in self._request.previous if keep_locked}
        try:
            differs = self._movable(held) and self._would_differ(plain, held)
            return (self._search(held, plain) if differs else None) or plain
        except DownloadFailed:
            if self._indexes.fetcher.offline:  # An outage, by contrast, must not change the result.
                return plain
            raise

    def _ever_fewer_held(self) -> Iterator[set[str]]:
        yield asked_for(self._lock) | {"python"}
        yield {"python"}
        if self._lock.stack.python is None:
            yield set()

    def _movable(self, held: set[str]) -> list[str]:
        """Return the distributions whose version conda could change.

        Only one that is numbered as its conda package can be chosen by version.
        """
        return [
            name
            for name, (supplier, version) in self._provided.items()
            if supplier not in held
            and (packaged := as_version(self._lock.conda[supplier].version))
            and Version(Version(version).base_version) == Version(packaged.base_version)
        ]

    def _would_differ(self, plain: PipSolution | None, held: set[str] | None = None) -> bool:
        """Return whether conda's choice is in pip's way at all. It is quick, with no offers."""
        free = self._first.versions_given(dict.fromkeys(self._movable(held or set()), ()))
        return free is not None and (plain is None or self._improves(free, plain))

    def _improves(self, choice: ChosenVersions, plain: PipSolution) -> bool:
        """Return whether `choice` has a newer package, and no older one that the recipe names."""
        pairs = [
            (Version(choice.version(name)), Version(plain.choice.version(name)), name)
            for name in plain.lock.pip
            if choice.version(name) and plain.choice.version(name)
        ]
        roots = plain.choice.needs.get("", [])
        is_worse = any(new < old for new, old, name in pairs if name in roots)
        return not is_worse and any(new > old for new, old, _ in pairs)

    def _search(self, held: set[str], plain: PipSolution | None) -> PipSolution | None:
        """Offer uv the channels' versions until conda can follow its choice."""
        offers = {
            name: channel_versions(self._indexes, self._lock, self._provided[name][0])
            | {Version(self._provided[name][1])}
            for name in self._movable(held)
        }
        for _ in range(_MAX_ROUNDS):
            choice = self._first.versions_given(offers) if offers else None
            if choice is None or (plain and not self._improves(choice, plain)):
                return None
            constraints = list(self._constraints(choice, offers))
            if not constraints:
                return None
            if (lock := self._solve_conda(constraints, held)) is None:
                blocked = self._first_blocked(constraints, held)
                offers[blocked.name] -= {v for v in offers[blocked.name] if blocked.allows(v)}
                continue
            with suppress(Unsatisfiable):
                solution = self._resolution(lock).solve()
                if plain is None or self._improves(solution.choice, plain):
                    return solution
            if not self._strike_unreached(constraints, lock, offers):
                return None
        return None

    def _constraints(
        self, choice: ChosenVersions, offers: dict[str, set[Version]]
    ) -> Iterator[PipConstraint]:
        for name in sorted(offers.keys() & choice.pins.keys()):
            supplier, current = self._provided[name]
            goal = as_version(choice.version(name))
            if goal and goal != Version(current):
                yield PipConstraint(name, supplier, Version(current), goal)

    def _solve_conda(self, constraints: list[PipConstraint], held: set[str]) -> Lock | None:
        """Return the conda half under the constraints, or None if that changes a held package."""
        request = self._request._replace(
            previous=self._lock.packages,
            updates=[*self._request.updates, *(constraint.spec for constraint in constraints)],
            quick=True,
        )
        try:
            lock = solve_conda(self._indexes, request).lock
        except Unsatisfiable:
            return None
        pairs = ((self._lock.conda.get(name), lock.conda.get(name)) for name in held)
        return lock if all(_release(old) == _release(new) for old, new in pairs if old) else None

    def _first_blocked(self, constraints: list[PipConstraint], held: set[str]) -> PipConstraint:
        for count, constraint in enumerate(constraints[:-1], 1):
            if self._solve_conda(constraints[:count], held) is None:
                return constraint
        return constraints[-1]

    def _strike_unreached(
        self, constraints: list[PipConstraint], lock: Lock, offers: dict[str, set[Version]]
    ) -> bool:
        """Withdraw the offers that conda did not reach, and return whether there were any.

        Where conda met every goal and pip still failed, the goals themselves are withdrawn.
        """
        before = sum(map(len, offers.values()))
        for constraint in constraints:
            reached = as_version(lock.conda.get(constraint.supplier, lock.conda["python"]).version)
            offers[constraint.name] -= {
                v
                for v in offers[constraint.name]
                if reached and reached < v and constraint.allows(v)
            }
        if sum(map(len, offers.values())) == before:
            for constraint in constraints:
                offers[constraint.name].discard(constraint.goal)
        return sum(map(len, offers.values())) < before


def _release(package: Package | None) -> str | None:
    if package is None:
        return None
    return minor_version(package.version) if package.name == "python" else package.version
