"""Settling whose copy stays, where several wheels ship one file.

Rivals are wheels that each need their own copy, as opencv-python and opencv-python-headless do. If
one can serve for the others, it stays whole, and only their metadata is left of them. A wheel's
RECORD no longer lists what it can do without, so the `files` check finds just the real clashes.
"""

import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from envbuild.errors import abridge
from envbuild.install.layout import python_layout
from envbuild.install.plan import InstallPlan
from envbuild.install.wheels import WheelInstaller
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, write_file
from envbuild.util.overlaps import (
    PackageFiles,
    differing_files,
    is_library_file,
    module_of,
    recorded_files,
)

# Unlike a plug-in or a library, an extension module has its Python's ABI in its name.
_MODULE_FILE = re.compile(r"\.(pyi?|(abi3|cpython-[^./]+)\.so)$")


def settle_overlaps(
    reporter: Reporter, plan: InstallPlan, prefix: Prefix, wheels: WheelInstaller
) -> None:
    """Give each file that wheels share to one of them. All of them must be installed."""
    if plan.base or wheels.have_differed:
        _Overlaps(reporter, plan, prefix, wheels).settle()


class _Overlaps:
    """The wheels of a prefix. For a layer, the distributions of its base take part and stay."""

    def __init__(
        self, reporter: Reporter, plan: InstallPlan, prefix: Prefix, wheels: WheelInstaller
    ) -> None:
        self._wheels = wheels
        self._reporter, self._lock, self._prefix = reporter, plan.lock, prefix
        self._library = library = python_layout(plan.lock, prefix).library
        self._own = recorded_files(str(prefix.path), library, wheels.installed)
        for wheel in self._own:
            wheel.originals = wheels.originals(wheel.name)
        self._base = recorded_files(str(plan.base.path), library) if plan.base else []
        names = {line.name for line in plan.lock.stack.pip.requirements}
        self._named = [wheel for wheel in self._own if wheel.name in names]

    def settle(self) -> None:
        replaced = self._replaced_rivals()
        # Each path, to the distribution whose copy stays, or to None if none does.
        keepers: dict[str, PackageFiles | None] = {}
        # The paths that each wheel can do without.
        spare = {wheel: set[str]() for wheel in self._own}
        for wheel, stand_in in replaced.items():
            spare[wheel] = _served_files(wheel, stand_in) & self._prefix.record.pip_files.keys()
            keepers |= dict.fromkeys(spare[wheel])
        staying = [each for each in (*self._own, *self._base) if each not in replaced]
        for path in [*keepers, *self._differing(staying)]:
            shippers = [each for each in staying if path in each.files]
            keepers[path] = keeper = max(shippers, key=lambda s: self._claim(s, path), default=None)
            for wheel in spare.keys() & shippers:
                if (
                    keeper
                    and keeper.files[path] != wheel.files[path]
                    and not wheel.would_miss(path)
                ):
                    spare[wheel].add(path)
        for path, keeper in keepers.items():
            self._give(path, keeper)
        for wheel, paths in spare.items():
            if paths:
                self._strike_from_record(wheel, paths)

    def _differing(self, packages: list[PackageFiles]) -> dict[str, list[PackageFiles]]:
        """Return the wheels' files that differ. Where conda has one too, its copy has stayed."""
        return {
            path: shippers
            for path, shippers in differing_files(packages).items()
            if path in self._prefix.record.pip_files and shippers[0] in self._own
        }

    def _claim(self, package: PackageFiles, path: str) -> tuple[bool, ...]:
        """Rank a package's claim to a file. Among equals, the wheel that came last keeps it."""
        would_miss, is_own = package.would_miss(path), package in self._own
        return (
            would_miss,
            package.declares_namespace(path),
            would_miss and package in self._named,
            is_own and self._prefix.record.pip_files[path][0] == package.name,
            is_own,
        )

    def _replaced_rivals(self) -> dict[PackageFiles, PackageFiles]:
        """Return each wheel that a rival serves for, to that rival."""
        # Each group of rivals, to the modules that they all ship.
        groups: dict[tuple[PackageFiles, ...], set[str]] = {}
        for path, shippers in self._differing([*self._own, *self._base]).items():
            rivals = tuple(each for each in shippers if module_of(path) and each.would_miss(path))
            if len({each.files[path] for each in rivals}) > 1 and rivals[0] in self._own:
                groups.setdefault(rivals, set()).add(module_of(path))
        replaced: dict[PackageFiles, PackageFiles] = {}
        seen: set[PackageFiles] = set()
        for rivals in sorted(groups, key=len, reverse=True):
            if seen.isdisjoint(rivals):
                seen.update(rivals)
                replaced |= self._choose_among(rivals, abridge(sorted(groups[rivals])))
        return replaced

    def _choose_among(
        self, rivals: tuple[PackageFiles, ...], modules: str
    ) -> dict[PackageFiles, PackageFiles]:
        """Return the rivals that one of them serves for, each to that one, and say why or not."""
        said = f"{' and '.join(f'{r.name} {r.version}' for r in rivals)} each ship {modules}"
        refusal = ""
        for keeper, why in self._candidates(rivals):
            others = [each for each in rivals if each is not keeper and each in self._own]
            found = [text for other in others for text in self._obstacles(keeper, other)]
            if not found:
                self._reporter.warning(f"{said}: only {keeper.name} is installed, as {why}")
                return dict.fromkeys(others, keeper)
            refusal = refusal or f": {keeper.name} cannot serve alone, as {found[0]}"
        refusal = refusal or ": name only the one that you want"
        self._reporter.warning(f"{said}, and the copies differ{refusal}")
        return {}

    def _candidates(self, rivals: tuple[PackageFiles, ...]) -> Iterator[tuple[PackageFiles, str]]:
        """Yield the rivals that may be meant to serve for all, each with the reason."""
        if rivals[-1] in self._base:
            yield rivals[-1], "the base has it"
            return
        named, choice = [each for each in rivals if each in self._named], ""
        if len(named) == 1:
            yield named[0], "it is named"
        else:
            choice = " (to choose another, name only that one)"
        for wheel in rivals:
            others = (each for each in rivals if each is not wheel)
            if all(_is_same_release(wheel, o) and _contents(wheel) > _contents(o) for o in others):
                yield wheel, f"it is the fuller build of one release{choice}"

    def _obstacles(self, keeper: PackageFiles, other: PackageFiles) -> Iterator[str]:
        """Yield each reason why `keeper` cannot serve those that need `other`."""
        if keeper in self._base and other in self._named:
            yield f"{other.name} was asked for, and a layer cannot replace a package of its base"
        theirs = {path for path in _contents(other) if other.needs(path)}
        lacking = theirs - keeper.files.keys()
        lost_modules = set(map(module_of, lacking)) - set(map(module_of, _contents(keeper)))
        if lost_modules or 2 * len(lacking) >= len(theirs):
            yield f"{other.name} is another project, with other files"
        # A later release may well have more modules. What its users need of it, they state.
        if _is_same_release(keeper, other):
            for path in sorted(filter(_MODULE_FILE.search, lacking)):
                yield f"it lacks {path.removeprefix(f'{self._library}/')} of {other.name}"
        for user, specifier in self._requirements_on(other.name):
            with suppress(InvalidSpecifier, InvalidVersion):
                if not SpecifierSet(specifier).contains(keeper.version, prereleases=True):
                    yield f"{user} needs {other.name}{specifier}"

    def _requirements_on(self, name: str) -> Iterator[tuple[str, str]]:
        """Yield each pip package that needs a distribution, with the versions that it takes."""
        for package in self._lock.pip.values():
            if package.dependencies.get(name, "*") != "*":
                yield package.name, package.dependencies[name]

    def _give(self, path: str, keeper: PackageFiles | None) -> None:
        """Put the keeper's copy at a path. A copy in the base shows once the layer has none."""
        file, pip_files = self._prefix.path / path, self._prefix.record.pip_files
        if keeper is None or keeper in self._base:
            file.unlink()
            del pip_files[path]
            with suppress(OSError):  # It ends at site-packages, which has the wheel's metadata.
                if is_library_file(path):
                    os.removedirs(file.parent)
            return
        if pip_files[path][0] != keeper.name:
            self._wheels.give(keeper.name, [path])

    def _strike_from_record(self, wheel: PackageFiles, paths: set[str]) -> None:
        file, kept = self._prefix.path / wheel.record, io.StringIO()
        for row in csv.reader(io.StringIO(file.read_text(encoding="utf-8"))):
            if row and os.path.normpath(f"{self._library}/{row[0]}") not in paths:
                csv.writer(kept, lineterminator="\n").writerow(row)
        write_file(file, kept.getvalue(), 0o644)
        self._prefix.record.pip_files[wheel.record] = (wheel.name, hash_file(file))


def _served_files(wheel: PackageFiles, stand_in: PackageFiles) -> set[str]:
    """Return the files that a wheel gives up to its stand-in.

    A module that only it has stays, and then so do the libraries that it bundles.
    """
    served = set(map(module_of, _contents(stand_in)))
    if served.issuperset(map(module_of, _contents(wheel))):
        served.add("")
    own = {path for path in wheel.files if is_library_file(path) and module_of(path) in served}
    return own | (wheel.files.keys() & stand_in.files.keys())


def _contents(wheel: PackageFiles) -> set[str]:
    """Return the files in a wheel's modules."""
    return set(filter(module_of, wheel.files))


def _is_same_release(one: PackageFiles, other: PackageFiles) -> bool:
    with suppress(InvalidVersion):
        return Version(Version(one.version).base_version) == Version(
            Version(other.version).base_version
        )
    return False
