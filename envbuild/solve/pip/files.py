"""Choosing each pip package's file for the target, and reading its metadata."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.errors import DownloadFailed
from envbuild.fetch.core_metadata import Described, describe_files, describe_if_quick
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.project_pages import ListedFile
from envbuild.fetch.uv import ChosenRelease, Uv
from envbuild.lock import condalock
from envbuild.lock.model import Package
from envbuild.model.indexes import pinned_index
from envbuild.model.requirements import LOCATION_OPTIONS, canonical_name
from envbuild.model.stack import Stack
from envbuild.solve.pip.request import PipRequest, is_barred_from_wheels
from envbuild.util.urls import Location


class KeptPackages(NamedTuple):
    """The packages of an earlier lock, and the stack that it was made for."""

    packages: Mapping[str, Package] = {}
    stack: Stack | None = None


NOTHING_KEPT = KeptPackages()


class InspectedFile(NamedTuple):
    """A chosen file, with its core metadata."""

    package: Package
    metadata: Message

    @property
    def extras(self) -> set[str]:
        """The canonical names of the extras that it declares, or that its requirements name."""
        requires = " ".join(self.metadata.get_all("Requires-Dist", []))
        named = re.findall(r"extra *== *.([\w.-]+)", requires)
        return set(map(canonical_name, [*self.metadata.get_all("Provides-Extra", []), *named]))


class FileChooser:
    """Chooses files for uv's pins, and finds the pins that do not suit the target after all.

    uv ignores upper bounds in Requires-Python, and knows only some versions of glibc. `unfit`
    collects such pins, each with its Requires-Python if that is why.
    """

    def __init__(self, fetcher: Fetcher, request: PipRequest, uv: Uv, folder: Path) -> None:
        self._fetcher, self._request, self._uv, self._folder = fetcher, request, uv, folder
        self._described: dict[tuple[str, str | None], Described] = {}
        self.unfit: dict[str, str | None] = {}
        self.yanked: dict[str, str] = {}

    def choose(
        self,
        pins: Sequence[str],
        kept: KeptPackages = NOTHING_KEPT,
        *,
        checked: bool = True,
        wheels_only: bool = False,
    ) -> dict[str, InspectedFile] | None:
        """Return each pin's file by name, or None if a release is unfit.

        Unless `checked`, Requires-Python is let pass.
        """
        releases = self._uv.releases(self._folder, pins, wheels_only=wheels_only) if pins else []
        chosen, unfit = [], dict[str, str | None]()
        for release in releases:
            if release.yanked is not None:
                self.yanked[release.pin] = release.yanked
            package = self._kept_file(release, kept)
            if package and not (wheels_only and package.needs_build):
                chosen.append(package)
            else:
                unfit[release.pin] = None
        found = {} if unfit else self._inspect(chosen, kept)
        for package, metadata in found.values() if checked else ():
            required = metadata["Requires-Python"] or ""
            with suppress(InvalidSpecifier):
                if not SpecifierSet(required).contains(self._uv.python):
                    unfit[f"{package.name}=={package.version}"] = required
        self.unfit |= unfit
        return None if unfit else found

    def wheels(self, pins: Sequence[str], kept: KeptPackages) -> dict[str, InspectedFile]:
        """Return the wheel of each pin that has one for the target, by name.

        The pins need not end up in the lock, so nothing is ruled out.
        """
        releases = self._uv.releases(self._folder, pins) if pins else []
        chosen = (self._kept_file(release, kept) for release in releases)
        wheels = [package for package in chosen if package and not package.needs_build]
        described = self._describe(wheels)
        return {item.package.name: _parsed(item) for item in described}

    def best_wheels(self, name: str, listed: Iterable[ListedFile]) -> dict[str, Package]:
        """Return each version's best wheel for the target, among the files on an index's page."""
        fitting = []
        for file in (file for file in listed if file.yanked is None):
            wheel = Package(
                name, "", "pip", file.url, {}, file.hashes.get("sha256"), size=file.size
            )
            if not wheel.needs_build and (rank := self._rank(wheel)) is not None:
                version = str(parse_wheel_filename(wheel.filename)[1])
                fitting.append((rank, wheel._replace(version=version)))
        return {wheel.version: wheel for _, wheel in sorted(fitting, key=lambda pair: -pair[0])}

    def inspect(self, wheel: Package) -> InspectedFile:
        """Return one of `best_wheels` with its metadata."""
        return _parsed(self._describe([self._recorded(wheel)])[0])

    def inspect_if_quick(self, wheel: Package) -> InspectedFile | None:
        """Return one of `best_wheels` with its metadata, unless that would take its download."""
        described = describe_if_quick(self._fetcher, self._request.lock, self._recorded(wheel))
        return _parsed(described) if described else None

    def _recorded(self, wheel: Package) -> Package:
        url = Location(self._uv.placeholders_in(wheel.url)).recorded
        return condalock.check_package(wheel._replace(url=url))

    def _describe(self, chosen: list[Package]) -> list[Described]:
        """Return the files' metadata. Each is read once."""
        new = [package for package in chosen if _identity(package) not in self._described]
        found = describe_files(self._fetcher, self._request.lock, new)
        self._described.update(zip(map(_identity, new), found, strict=True))
        return [self._described[_identity(package)] for package in chosen]

    def _inspect(self, chosen: list[Package], kept: KeptPackages) -> dict[str, InspectedFile]:
        found = {}
        for package, described in zip(chosen, self._describe(chosen), strict=True):
            _check_hash(self._request, described.package)
            locked = self._as_locked(described.package, kept.packages.get(package.name))
            locked = locked._replace(version=package.version)
            found[package.name] = _parsed(described._replace(package=locked))
        return found

    def _as_locked(self, package: Package, old: Package | None) -> Package:
        """Return the file as the lock records it. One from a mirror keeps its earlier address."""
        mirror = self._fetcher.channels.python_mirror
        is_mirrored = mirror and package.url.startswith(f"{mirror.text}/")
        if is_mirrored and old and old.sha256 == package.sha256 and old.url.startswith("http"):
            return package._replace(url=old.url)
        return package

    def _kept_file(self, release: ChosenRelease, kept: KeptPackages) -> Package | None:
        """Return the file of the earlier lock if the version stays, or else the best file.

        A wheel that was uploaded since, or other bytes under the same name, must not slip in.
        """
        best, old = self._best_file(release), kept.packages.get(release.name)
        before, stack = kept.stack, self._request.lock.stack
        if not (best and old and before) or old.version != best.version or old.commit:
            return best
        if is_barred_from_wheels(old.name, before) and not is_barred_from_wheels(old.name, stack):
            return best
        same = [
            file
            for file in release.files
            if unquote(file.url.partition("#")[0]).endswith(f"/{old.filename}")
        ]
        offered = self._best_file(release._replace(files=same))
        if not offered or (release.is_direct and old.url != best.url and "://" in old.url):
            return best
        if offered.url != old.url and _places(before, old.name) != _places(stack, old.name):
            return offered  # The recipe now asks another place.
        if offered.sha256 not in (None, old.sha256):
            return old
        return offered._replace(sha256=old.sha256, size=offered.size or old.size)

    def _best_file(self, release: ChosenRelease) -> Package | None:
        """Return the release's best wheel, or else its sdist or its commit."""
        package = Package(release.name, release.version, "pip", "", {})
        if release.git_url:
            return condalock.check_package(package._replace(url=release.git_url))
        offered = [
            package._replace(url=file.url.partition("#")[0], sha256=file.sha256, size=file.size)
            for file in release.files
        ]
        fitting = [(rank, p) for p in offered if (rank := self._rank(p)) is not None]
        ranked = [p for _, p in sorted(fitting, key=lambda pair: (pair[0], pair[1].filename))]
        allowed = self._request.allowed_hashes(release.name)
        # Only a download tells whether `--hash` allows a file whose index states no hash.
        hashed = (
            p if p.sha256 else self._describe([condalock.check_package(p)])[0].package
            for p in ranked
            if allowed
        )
        best = next((p for p in hashed if f"sha256:{p.sha256}" in allowed), None)
        return condalock.check_package(best or ranked[0]) if ranked else None

    def _rank(self, package: Package) -> int | None:
        """Return how well a file suits the target, 0 being best, or None if it does not."""
        ranks = self._request.tag_ranks
        if package.needs_build:
            return max(ranks.values()) + 1
        try:
            tags = parse_wheel_filename(package.filename)[3]
        except InvalidWheelFilename:
            return None
        return min((ranks[tag] for tag in tags if tag in ranks), default=None)


def _places(stack: Stack, name: str) -> list[str]:
    """Return where the recipe says to look for the package."""
    if pinned := pinned_index(stack.indexes, name):
        return [pinned]
    return [line.text for line in stack.pip.options(*LOCATION_OPTIONS)]


def _identity(package: Package) -> tuple[str, str | None]:
    return package.url, package.sha256


def _check_hash(request: PipRequest, package: Package) -> None:
    """Refuse a file that the recipe's `--hash` options do not allow."""
    allowed = request.allowed_hashes(package.name)
    if allowed and f"sha256:{package.sha256}" not in allowed:
        line = next(w.line for w in request.wanted if w.name == package.name and w.line.hashes)
        raise DownloadFailed(
            f"{package.filename} has sha256 {package.sha256}, which no --hash allows",
            place=line.place,
        )


def _parsed(described: Described) -> InspectedFile:
    """Parse a file's metadata, and give the package its licence."""
    package, text = described
    # The description is most of the text, and of no use here.
    metadata = HeaderParser().parsestr(text.partition("\n\n")[0])
    licence = metadata["License-Expression"] or metadata["License"] or ""
    is_short = len(licence) < 80 and "\n" not in licence and licence not in ("", "UNKNOWN")
    package = package._replace(license=licence if is_short else None)
    return InspectedFile(package, metadata)
