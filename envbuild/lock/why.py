"""The chains of requirements that pull a package into a lock."""

import re
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from envbuild.errors import BadInput, suggest
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name


class Limit(NamedTuple):
    """A pip requirement with an upper bound. With no `package`, it is the recipe's own."""

    package: str | None
    requirement: str

    def __str__(self) -> str:
        return f"{self.package or 'the recipe'} needs {self.requirement}"


class Chains(list[list[str]]):
    """The chains that lead from the recipe to one package, and the `limits` that hold it back.

    `held_back` says why the variant or its target rules out newer releases.
    """

    def __init__(
        self, found: Iterable[list[str]], limits: list[Limit], held_back: Iterable[str] = ()
    ) -> None:
        super().__init__(found)
        self.limits, self.held_back = limits, list(held_back)


def find_package(lock: Lock, name: str) -> Package:
    """Return the locked package of this name, which may be PyPI's name for one of conda's."""
    supplier = lock.provided.get(canonical_name(name), ("",))[0]
    found = (
        lock.conda.get(name.lower())
        or lock.pip.get(canonical_name(name))
        or lock.conda.get(supplier)
    )
    if found is None:
        raise BadInput(
            f"the lock has no package '{name}'", hint=suggest(name, [*lock.conda, *lock.pip])
        )
    return found


def chains(lock: Lock, wanted: Package) -> Chains:
    """Return the shortest chain from each of the recipe's requests that leads to the package."""
    needed_by: dict[str, list[Package]] = {}
    for package in lock.packages:
        for need in (*lock.requirements_of(package), *_for_extras(lock, package)):
            needed_by.setdefault(need.url, []).append(package)
    routes = {wanted.url: [wanted]}
    pending = deque([wanted])
    while pending:
        package = pending.popleft()
        for user in needed_by.get(package.url, []):
            if user.url not in routes:
                routes[user.url] = [user, *routes[package.url]]
                pending.append(user)
    found = []
    for root in _roots(lock, needed_by):
        if root.url in routes:
            found.append([f"{package.name} {package.version}" for package in routes[root.url]])
    found.sort(key=lambda chain: (len(chain), chain))
    reasons = lock.held_back.get(wanted.name, ()) if wanted.manager == "pip" else ()
    return Chains(found, limits(lock, wanted), reasons)


def limits(lock: Lock, wanted: Package) -> list[Limit]:
    """Return the pip requirements that keep a package from a newer version."""
    names = [wanted.name] if wanted.manager == "pip" else _supplied_by(lock, wanted)
    stated = []
    for package in lock.pip.values():
        for name in names:
            if name in package.dependencies:
                stated.append(Limit(str(package), name + package.dependencies[name]))
    if wanted.manager == "conda":
        lines = (*lock.stack.pip.requirements, *lock.stack.pip.constraints)
        stated += [Limit(None, line.bare) for line in lines if line.name in names]
    return [each for each in stated if re.search("<|[=~!]=", each.requirement.partition(";")[0])]


def _supplied_by(lock: Lock, package: Package) -> list[str]:
    """Return the Python distributions that a conda package supplies to pip."""
    return [name for name, (supplier, _) in lock.provided.items() if supplier == package.name]


def _for_extras(lock: Lock, package: Package) -> list[Package]:
    """Return the packages that the requested extras of a conda package's distributions need."""
    needs: dict[str, str] = {}
    for name in _supplied_by(lock, package) if lock.extra_needs else ():
        needs |= dict.fromkeys(lock.extra_needs.get(name, ()), "*")
    return lock.requirements_of(package._replace(manager="pip", dependencies=needs))


def _roots(lock: Lock, needed_by: dict[str, list[Package]]) -> list[Package]:
    """Return the packages that the recipe asks for, or that nothing needs."""
    conda = {spec.name for spec in lock.requested}
    pip = {line.name for line in lock.stack.pip if line.name}
    conda |= {lock.provided[name][0] for name in pip & lock.provided.keys()}
    return [
        package
        for package in lock.packages
        if package.name in (conda if package.manager == "conda" else pip)
        or package.url not in needed_by
    ]
