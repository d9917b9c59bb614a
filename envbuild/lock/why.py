"""The chains of requirements that pull a package into a lock."""

import re
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from envbuild.errors import BadInput, suggest
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name, split_hashes
from envbuild.model.specs import spec_name


class Limit(NamedTuple):
    """A pip requirement with an upper bound. With no `package`, it is the recipe's own."""

    package: str | None
    requirement: str

    def __str__(self) -> str:
        return f"{self.package or 'the recipe'} needs {self.requirement}"


class Chains(list[list[str]]):
    """Each chain leads from the recipe to one package, which `limits` hold back."""

    def __init__(self, found: Iterable[list[str]], limits: list[Limit]) -> None:
        super().__init__(found)
        self.limits = limits


def find_package(lock: Lock, name: str) -> Package:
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
    """The shortest chain from each of the recipe's requests that leads to the package."""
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
    found = [
        [f"{package.name} {package.version}" for package in routes[root.url]]
        for root in _roots(lock, needed_by)
        if root.url in routes
    ]
    return Chains(sorted(found, key=lambda chain: (len(chain), chain)), limits(lock, wanted))


def limits(lock: Lock, wanted: Package) -> list[Limit]:
    names = [wanted.name] if wanted.manager == "pip" else _supplied_by(lock, wanted)
    stated = [
        Limit(str(package), name + package.dependencies[name])
        for package in lock.pip.values()
        for name in names
        if name in package.dependencies
    ]
    stated += [
        Limit(None, text)
        for line in lock.stack.pip
        if _name_in(text := split_hashes(line.removeprefix("--constraint "))[0]) in names
        and wanted.manager == "conda"
    ]
    return [each for each in stated if re.search("<|[=~!]=", each.requirement.partition(";")[0])]


def _supplied_by(lock: Lock, package: Package) -> list[str]:
    return [name for name, (supplier, _) in lock.provided.items() if supplier == package.name]


def _for_extras(lock: Lock, package: Package) -> list[Package]:
    supplied = _supplied_by(lock, package) if lock.extra_needs else []
    needs = {need: "*" for name in supplied for need in lock.extra_needs.get(name, ())}
    return lock.requirements_of(package._replace(manager="pip", dependencies=needs))


def _name_in(line: str) -> str:
    return canonical_name(re.split(r"[^\w.-]", line)[0])


def _roots(lock: Lock, needed_by: dict[str, list[Package]]) -> list[Package]:
    conda = {spec_name(spec) for spec in (*lock.stack.dependencies, *lock.implied)}
    pip = set(map(_name_in, lock.stack.pip))
    conda |= {lock.provided[name][0] for name in pip & lock.provided.keys()}
    return [
        package
        for package in lock.packages
        if package.name in (conda if package.manager == "conda" else pip)
        or package.url not in needed_by
    ]
