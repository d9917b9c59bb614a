"""Where each file of each conda package goes, decided before anything is written.

Every path here has only real directories above it, so no write can follow a package's link.
"""

import os
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from envbuild.errors import InstallFailed
from envbuild.install.contents import EntryPoint, PathEntry
from envbuild.install.python_layout import versioned_name
from envbuild.install.store import Unpacked
from envbuild.lock.model import Package
from envbuild.prefix import STATE_DIRECTORY

ENTRY_POINT = "unix_python_entry_point"
_MAX_LINK_HOPS = 40
_OURS = "envbuild"


class Placed(NamedTuple):
    """One package's part. Paths are relative to the prefix."""

    unpacked: Unpacked
    # Each path as the package names it, which may pass through another package's link.
    declared: dict[str, PathEntry]
    # What it really writes: its own files, less those that other packages replace.
    written: dict[str, PathEntry]
    replaced: list[str]


class Layout(NamedTuple):
    """`directories` lists parents first."""

    directories: list[str]
    packages: list[Placed]
    site_packages: str | None


def lay_out(packages: Sequence[Unpacked], site_packages: str | None) -> Layout:
    """`packages` are in dependency order. As with conda, the last to name a path has it."""
    placed = [Placed(each, _declared(each, site_packages), {}, []) for each in packages]
    tree = _Tree()
    tree.add_links(placed)
    tree.add_directory("conda-meta", _OURS)
    for each in placed:
        tree.add_files(each)
    for path in tree.directories & tree.owners.keys():  # A directory wins over a file.
        loser = tree.owners[path]
        entry = loser.written.pop(path)
        loser.replaced.append(path)
        for name in [name for name, other in loser.declared.items() if other is entry]:
            del loser.declared[name]
    return Layout(sorted(tree.directories), placed, site_packages)


def site_packages_of(python: Package, packages: Sequence[Unpacked]) -> str:
    """Python's record may state it (CEP 17), in the channel's index or in the archive."""
    records = [each.contents.record for each in packages if each.package.name == python.name]
    stated = python.python_site_packages_path
    stated = stated or next((record.get("python_site_packages_path") for record in records), None)
    return posixpath.normpath(stated or f"lib/{versioned_name(python)}/site-packages")


def _declared(unpacked: Unpacked, site_packages: str | None) -> dict[str, PathEntry]:
    contents = unpacked.contents
    if not contents.is_noarch_python:
        return {entry["_path"]: entry for entry in contents.entries}
    if site_packages is None:
        raise InstallFailed(f"{unpacked.package} needs Python, and the lock has none")
    homes = {"site-packages": site_packages, "python-scripts": "bin"}
    declared = {}
    for entry in contents.entries:
        top, slash, rest = entry["_path"].partition("/")
        declared[homes.get(top, top) + slash + rest] = entry
    for point in contents.entry_points:
        declared[f"bin/{point.command}"] = _as_entry(point)
    return declared


def _as_entry(point: EntryPoint) -> PathEntry:
    return {"_path": f"bin/{point.command}", "path_type": ENTRY_POINT, "entry_point": point}


class _Tree:
    def __init__(self) -> None:
        self.directories: set[str] = set()
        self.owners: dict[str, Placed] = {}
        self._links: dict[str, str] = {}
        # Each directory as packages name it, to where it really is, with a closing slash.
        self._homes: dict[str, str] = {"": ""}

    def add_links(self, placed: list[Placed]) -> None:
        """Shallow links go first, since a deeper one may lie behind them."""
        links = [
            (path, each.unpacked.links[entry["_path"]])
            for each in placed
            if each.unpacked.links
            for path, entry in each.declared.items()
            if entry["_path"] in each.unpacked.links
        ]
        for path, target in sorted(links, key=lambda link: link[0].count("/")):
            folder, _, name = path.rpartition("/")
            if (home := self._resolved(folder)) is not None:
                self._links[home + name] = target

    def add_files(self, placed: Placed) -> None:
        homes, owners, package = self._homes, self.owners, placed.unpacked.package.name
        for path, entry in placed.declared.items():
            if entry.get("path_type") == "directory":
                self.add_directory(path, package)
                continue
            folder, _, name = path.rpartition("/")
            home = homes.get(folder)
            real = (self.add_directory(folder, package) if home is None else home) + name
            if (earlier := owners.get(real)) and earlier is not placed:
                del earlier.written[real]
                earlier.replaced.append(real)
            owners[real] = placed
            placed.written[real] = entry

    def add_directory(self, folder: str, package: str) -> str:
        home = self._resolved(folder)
        if home is None or home.startswith(f"{STATE_DIRECTORY}/"):
            raise InstallFailed(
                f"refusing to install {package}: '{folder}' is a link that leads outside the "
                "environment"
            )
        self._homes[folder] = home
        parent = home[:-1]
        while parent and parent not in self.directories:
            self.directories.add(parent)
            parent = parent.rpartition("/")[0]
        return home

    def _resolved(self, folder: str) -> str | None:
        """Where `folder` leads, by the kernel's rules. None if that is outside."""
        pending, reached, hops = folder.split("/")[::-1], "", 0
        while pending:
            name = pending.pop()
            if name == os.pardir:
                if not reached:
                    return None
                reached = posixpath.dirname(reached[:-1])
                reached += "/" if reached else ""
            elif (target := self._links.get(reached + name)) is not None:
                hops += 1
                if target.startswith("/") or hops > _MAX_LINK_HOPS:
                    return None
                pending += target.split("/")[::-1]
            elif name not in ("", os.curdir):
                reached += f"{name}/"
        return reached
