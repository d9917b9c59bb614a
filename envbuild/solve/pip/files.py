"""Choosing each pip package's file for the target. A version that stays keeps its file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.pypi import Uv
from envbuild.lock import condalock
from envbuild.lock.model import Package
from envbuild.model.indexes import pinned_index
from envbuild.model.requirements import LOCATION_OPTIONS
from envbuild.model.stack import Stack
from envbuild.solve.pip.inspection import Inspected, inspect
from envbuild.solve.pip.request import PipRequest, is_barred_from_wheels
from envbuild.util import urls


class Kept(NamedTuple):
    """The packages of an earlier lock, and the stack that it was made for."""

    packages: Mapping[str, Package] = {}
    stack: Stack | None = None


NOTHING_KEPT = Kept()


class FileChooser:
    """uv ignores upper bounds in Requires-Python, and knows only some versions of glibc.

    `unfit` has the pins that proved unusable so, each with its Requires-Python if that is why.
    """

    def __init__(self, fetcher: Fetcher, request: PipRequest, uv: Uv, folder: Path) -> None:
        self._fetcher, self._request, self._uv, self._folder = fetcher, request, uv, folder
        self._inspected: dict[str, Inspected] = {}
        self.unfit: dict[str, str | None] = {}
        self.yanked: dict[str, str] = {}

    def choose(
        self,
        pins: Sequence[str],
        kept: Kept = NOTHING_KEPT,
        *,
        checked: bool = True,
        wheels_only: bool = False,
    ) -> dict[str, Inspected] | None:
        """None if any of the releases is unfit. Unless `checked`, Requires-Python is let pass."""
        entries = self._uv.files(self._folder, pins, wheels_only=wheels_only) if pins else []
        chosen, unfit = [], dict[str, str | None]()
        for entry in entries:
            pin = f"{entry['name']}=={entry.get('version', '')}"
            if entry["yanked"] is not None:
                self.yanked[pin] = entry["yanked"]
            package = self._kept_file(entry, kept)
            if package and not (wheels_only and package.needs_build):
                chosen.append(package)
            else:
                unfit[pin] = None
        found = {} if unfit else self._inspect(chosen, kept)
        for package, metadata in found.values() if checked else ():
            required = metadata["Requires-Python"] or ""
            with suppress(InvalidSpecifier):
                if not SpecifierSet(required).contains(self._uv.python):
                    unfit[f"{package.name}=={package.version}"] = required
        self.unfit |= unfit
        return None if unfit else found

    def _inspect(self, chosen: list[Package], kept: Kept) -> dict[str, Inspected]:
        new = [package for package in chosen if package.url not in self._inspected]
        with ThreadPoolExecutor(8) as pool:
            results = pool.map(lambda package: inspect(self._fetcher, self._request, package), new)
            self._inspected.update(zip((package.url for package in new), results, strict=True))
        return {p.name: self._as_locked(p, kept.packages.get(p.name)) for p in chosen}

    def _as_locked(self, chosen: Package, old: Package | None) -> Inspected:
        """A mirror stands in for the address that a file was locked at, and does not replace it."""
        item, mirror = self._inspected[chosen.url], self._fetcher.channels.pypi_mirror
        package = item.package._replace(version=chosen.version)
        is_mirrored = mirror and package.url.startswith(f"{mirror}/")
        if is_mirrored and old and old.sha256 == package.sha256 and old.url.startswith("http"):
            package = package._replace(url=old.url)
        return item._replace(package=package)

    def _kept_file(self, entry: dict[str, Any], kept: Kept) -> Package | None:
        """A wheel uploaded since, or other bytes under the same name, must not slip in."""
        best, old = self._best_file(entry), kept.packages.get(entry["name"])
        before, stack = kept.stack, self._request.lock.stack
        if not (best and old and before) or old.version != best.version or old.commit:
            return best
        if is_barred_from_wheels(old.name, before) and not is_barred_from_wheels(old.name, stack):
            return best
        same = [
            file
            for file in entry["files"]
            if unquote(file["url"].partition("#")[0]).endswith(f"/{old.filename}")
        ]
        offered = self._best_file(entry | {"files": same})
        if not offered or ("archive" in entry and old.url != best.url and "://" in old.url):
            return best
        if offered.url != old.url and _places(before, old.name) != _places(stack, old.name):
            return offered  # The recipe now asks another place.
        if offered.sha256 not in (None, old.sha256):
            return old
        return offered._replace(sha256=old.sha256)

    def _best_file(self, entry: dict[str, Any]) -> Package | None:
        """From one of uv's pylock entries: the best wheel, else the sdist or the commit."""
        release = Package(entry["name"], entry.get("version", ""), "pip", "", {})
        if vcs := entry.get("vcs"):
            remote = urls.without_secrets(vcs.get("url") or urls.as_url(vcs["path"], self._folder))
            part = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
            return condalock.check_package(
                release._replace(url=f"git+{remote}@{vcs['commit-id']}{part}")
            )
        offered = [
            release._replace(
                url=urls.without_secrets(file["url"]).partition("#")[0],
                sha256=file.get("hashes", {}).get("sha256"),
                size=file.get("size"),
            )
            for file in entry["files"]
        ]
        fitting = [(rank, p) for p in offered if (rank := self._rank(p)) is not None]
        ranked = [p for _, p in sorted(fitting, key=lambda pair: (pair[0], pair[1].filename))]
        allowed = self._request.allowed_hashes(release.name)
        preferred = [p for p in ranked if f"sha256:{p.sha256}" in allowed] or ranked
        return condalock.check_package(preferred[0]) if preferred else None

    def _rank(self, package: Package) -> int | None:
        ranks = self._request.tag_ranks
        if package.needs_build:
            return max(ranks.values()) + 1
        try:
            tags = parse_wheel_filename(package.filename)[3]
        except InvalidWheelFilename:
            return None
        return min((ranks[tag] for tag in tags if tag in ranks), default=None)


def _places(stack: Stack, name: str) -> list[str]:
    """Where the recipe says to look for the package."""
    if pinned := pinned_index(stack.indexes, name):
        return [pinned]
    return [line for line in stack.pip if line.partition(" ")[0] in LOCATION_OPTIONS]
