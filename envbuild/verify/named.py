"""The packages that a recipe names, and what each of them offers to be loaded."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from envbuild.knowledge.frameworks import framework_of
from envbuild.lock.model import Lock, Package
from envbuild.prefix import Prefix
from envbuild.verify.probes import loadables
from envbuild.verify.probes.loadables import MAIN, SIDE, InstalledPackage, Loadable
from envbuild.verify.subject import Subject

_ABOUT_A_PACKAGE = re.compile(r"-info/|/licen[cs]e[^/]*(/[^/]+){0,2}$", re.I)


class NamedPackage(NamedTuple):
    """A package that must be proven to load.

    A module that only `checks.imports` lists stands for itself, under an empty `name`.
    """

    name: str
    loadables: list[Loadable]
    # The files in its `bin`, of any kind.
    programs: tuple[str, ...] = ()
    unmet_extras: tuple[str, ...] = ()
    # A node has yet to build it, so only there can its files be known.
    awaits_build: bool = False
    # It belongs to the base of a new layer. It is imported only together with the layer's own.
    is_proven: bool = False


@lru_cache(maxsize=1)  # The static and the runtime checks both ask.
def named_packages(subject: Subject) -> list[NamedPackage]:
    """Return what the recipe names, with the frameworks' modules and `checks.imports`."""
    lock, named = subject.lock, []
    if lock:
        homes = [subject, *([Subject(Prefix(subject.base))] if subject.base else [])]
        named = list(_Finder(lock, homes).packages())
    listed = []
    for name in subject.modules_to_import:
        wanted = loadables.module(name)
        owners = [each for each in named if name in (other.name for other in each.loadables)]
        for owner in owners:
            owner.loadables[:] = [wanted, *(each for each in owner.loadables if each.name != name)]
        if not owners:
            is_in_base = subject.is_new_layer and not _has_own(subject, name)
            listed.append(NamedPackage("", [wanted], is_proven=is_in_base))
    return [*named, *listed]


def _has_own(layer: Subject, module: str) -> bool:
    top = module.partition(".")[0]
    return any((folder / top).exists() for folder in layer.site_packages)


class _Finder:
    """Finds the named packages' files in `homes`: an environment, and then its base if any."""

    def __init__(self, lock: Lock, homes: list[Subject]) -> None:
        self._lock, self._homes = lock, homes
        self._located: dict[str, tuple[Subject, list[str]]] = {}
        self._folders = [str(folder) for home in homes for folder in home.site_packages]

    def packages(self) -> Iterator[NamedPackage]:
        """Yield each named package."""
        meant = (each for package in self._asked_for() for each in self._meant_by(package, ()))
        packages = list({package.url: package for package in meant}.values())
        needed = {need.url for each in packages for need in self._lock.requirements_of(each)}
        for package in packages:
            named = self._read(package)
            # A frozen list names every helper, and some work only with packages that are absent.
            if package.url in needed and self._is_pinned(package):
                ranked = [e._replace(rank=SIDE) if e.rank == MAIN else e for e in named.loadables]
                named = named._replace(loadables=ranked)
            yield named

    def _is_pinned(self, package: Package) -> bool:
        stack = self._lock.stack
        texts = [spec.condition for spec in stack.dependencies if spec.name == package.name]
        texts += [line.bare for line in stack.pip.requirements if line.name == package.name]
        return not framework_of(package.name) and any(package.version in text for text in texts)

    def _meant_by(self, package: Package, above: tuple[Package, ...]) -> list[Package]:
        """Return the package, or what it stands for if it is a metapackage.

        That is the dependency with a module of its name, or else all of them.
        """
        _, paths = self._locate(package)
        if package.needs_build or not all(map(_ABOUT_A_PACKAGE.search, paths)):
            return [package]
        needs = (need for need in self._lock.requirements_of(package) if need not in above)
        parts = [part for need in needs for part in self._meant_by(need, (*above, package))]
        name = package.name.replace("-", "_")
        namesakes = [
            p for p in parts if any(e.name.lower() == name for e in self._read(p).loadables)
        ]
        return namesakes or parts

    def _locate(self, package: Package) -> tuple[Subject, list[str]]:
        """Return the home that has a package, and its files there."""
        if package.url not in self._located:
            found = ((home, paths) for home in self._homes if (paths := _files(home, package)))
            self._located[package.url] = next(found, (self._homes[0], []))
        return self._located[package.url]

    def _asked_for(self) -> Iterator[Package]:
        lock, lines = self._lock, self._lock.stack.pip.requirements
        names = [spec.name for spec in lock.stack.dependencies]
        names += filter(framework_of, lock.conda)
        names += [lock.provided[line.name][0] for line in lines if line.name in lock.provided]
        yield from (lock.conda[name] for name in names if name in lock.conda)
        yield from (lock.pip[line.name] for line in lines if line.name in lock.pip)
        # A bare path or URL gives the file of its name, or else what nothing else needs.
        if bare := {os.path.basename(line.location or "") for line in lines if line.name is None}:
            needed = {name for package in lock.pip.values() for name in package.dependencies}
            yield from (p for p in lock.pip.values() if p.filename in bare or p.name not in needed)

    def _read(self, package: Package) -> NamedPackage:
        own, (home, paths) = self._homes[0], self._locate(package)
        if package.needs_build and not paths:
            return NamedPackage(package.name, [], awaits_build=True)
        installed = InstalledPackage(package.name, paths, self._folders)
        offered = []
        if "python" in self._lock.conda and package.name != "python":
            offered = installed.modules()
            # A script that a package ships without depending on Python is only an accessory.
            if offered or package.manager == "pip" or "python" in package.dependencies:
                offered += installed.programs(str(home.path))
        in_bin = [path for path in paths if os.path.dirname(path) == f"{own.path}/bin"]
        return NamedPackage(
            package.name,
            offered,
            programs=tuple(f"bin/{os.path.basename(path)}" for path in in_bin),
            unmet_extras=tuple(installed.unmet_extras()) if offered else (),
            is_proven=home is not own and own.is_new_layer,
        )


def _files(home: Subject, package: Package) -> list[str]:
    """Return the absolute paths of a package's files, or none if it is not installed there."""
    if package.manager == "conda":
        files = home.packages.get(package.name, {}).get("files", ())
        return [f"{home.path}/{path}" for path in files]
    found = (loadables.distribution_files(str(f), package.name) for f in home.site_packages)
    return [path for paths in found for path in paths]
