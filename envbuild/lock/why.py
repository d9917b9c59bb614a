"""The chains of requirements that pull a package into a lock."""

import re
from collections import deque

from envbuild.errors import BadInput, suggest
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import spec_name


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


def chains(lock: Lock, wanted: Package) -> list[list[str]]:
    """The shortest chain from each of the recipe's requests that leads to the package."""
    needed_by: dict[str, list[Package]] = {}
    for package in lock.packages:
        for need in lock.requirements_of(package):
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
    return sorted(found, key=lambda chain: (len(chain), chain))


def _roots(lock: Lock, needed_by: dict[str, list[Package]]) -> list[Package]:
    conda = {spec_name(spec) for spec in (*lock.stack.dependencies, *lock.implied)}
    pip = {canonical_name(re.split(r"[^\w.-]", line)[0]) for line in lock.stack.pip}
    conda |= {lock.provided[name][0] for name in pip & lock.provided.keys()}
    return [
        package
        for package in lock.packages
        if package.name in (conda if package.manager == "conda" else pip)
        or package.url not in needed_by
    ]
