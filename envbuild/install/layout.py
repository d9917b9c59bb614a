"""Where each file of an environment goes, decided before anything is written.

Every path in a `Layout` has only real directories above it, so no write follows a package's link.
"""

import json
import os
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from envbuild.errors import InstallFailed
from envbuild.install.conda_archive import EntryPoint, PathEntry, UnpackedPackage
from envbuild.lock.model import Lock, Package
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.util.files import stays_inside
from envbuild.util.versions import minor_version, numbers

ENTRY_POINT = "unix_python_entry_point"
# The directories of an unpacked wheel whose place depends on Python. Its other files keep theirs,
# and can have none of these names.
WHEEL_LIBRARY = f"{STATE_DIRECTORY}/library/"
WHEEL_SCRIPTS = f"{STATE_DIRECTORY}/scripts/"
WHEEL_HEADERS = f"{STATE_DIRECTORY}/headers/"
_MAX_LINK_HOPS = 40
_OURS = "envbuild"


class PlacedPackage(NamedTuple):
    """Where one conda package's files go. Paths are relative to the prefix."""

    unpacked: UnpackedPackage
    # Each path as the package names it, which may pass through another package's link.
    declared: dict[str, PathEntry]
    # What it really writes: its own files, less those that other packages replace.
    written: dict[str, PathEntry]
    replaced: list[str]
    # Once it is linked: those of `written` that are unchanged, to their paths in the package.
    verbatim: dict[str, str]


class Layout(NamedTuple):
    """Where all the conda packages' files go. `directories` lists parents first."""

    directories: list[str]
    packages: list[PlacedPackage]
    site_packages: str | None


def lay_out(packages: Sequence[UnpackedPackage], site_packages: str | None) -> Layout:
    """Decide the place of each file of the packages, which must be in dependency order.

    As with conda, the last package to name a path has it.
    """
    placed = [PlacedPackage(each, _declared(each, site_packages), {}, [], {}) for each in packages]
    tree = _PathTree()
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


def _declared(unpacked: UnpackedPackage, site_packages: str | None) -> dict[str, PathEntry]:
    """Map the paths that a package asks for to their entries, with `noarch` paths filled in."""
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


class _PathTree:
    """The prefix as it will be: its directories, its links, and the owner of each file."""

    def __init__(self) -> None:
        self.directories: set[str] = set()
        self.owners: dict[str, PlacedPackage] = {}
        self._links: dict[str, str] = {}
        # Each directory as packages name it, to where it really is, with a closing slash.
        self._homes: dict[str, str] = {"": ""}

    def add_links(self, placed: list[PlacedPackage]) -> None:
        """Add the packages' symbolic links.

        Shallow ones go first, since others may lie behind them.
        """
        links = []
        for each in placed:
            if targets := each.unpacked.entry.note["links"]:
                for path, entry in each.declared.items():
                    if entry["_path"] in targets:
                        links.append((path, targets[entry["_path"]]))
        for path, target in sorted(links, key=lambda link: link[0].count("/")):
            folder, _, name = path.rpartition("/")
            if (home := self._resolved(folder)) is not None:
                self._links[home + name] = target

    def add_files(self, placed: PlacedPackage) -> None:
        """Give a package its files, and take each from any earlier owner."""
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
        """Add a directory with its parents, and return where it really is."""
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
        """Return where `folder` leads by the kernel's rules, or None if that is outside."""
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


class PythonLayout(NamedTuple):
    """Where a Python keeps packages and headers, from the prefix. `interpreter` is absolute."""

    interpreter: str
    library: str
    headers: str


def python_layout(lock: Lock, prefix: Prefix) -> PythonLayout:
    """Return the layout of a prefix whose conda packages are linked."""
    python = lock.conda["python"]
    name = versioned_name(python)
    stated = python.python_site_packages_path
    for record in () if stated else (prefix.path / "conda-meta").glob("python-[0-9]*.json"):
        stated = json.loads(record.read_bytes()).get("python_site_packages_path")
    if stated and not stays_inside(stated):
        raise InstallFailed(f"{python} puts its site-packages outside the environment: {stated}")
    return PythonLayout(
        f"{prefix.record.runtime_prefix}/bin/python",
        stated or f"lib/{name}/site-packages",
        f"include/{name}{'m' if numbers(python.version) < (3, 8) else ''}",
    )


def site_packages_of(python: Package, packages: Sequence[UnpackedPackage]) -> str:
    """Return the site-packages directory for packages that are yet to be linked.

    Python's record may state it (CEP 17), in the channel's index or in the archive.
    """
    records = [each.contents.record for each in packages if each.package.name == python.name]
    stated = python.python_site_packages_path
    stated = stated or next((record.get("python_site_packages_path") for record in records), None)
    return posixpath.normpath(stated or f"lib/{versioned_name(python)}/site-packages")


def versioned_name(python: Package) -> str:
    """Return a name such as `python3.13`, or `python3.13t` for a free-threaded build."""
    version = minor_version(python.version)
    is_free_threaded = python.build.endswith(f"cp{version.replace('.', '')}t")
    return f"python{version}{'t' if is_free_threaded else ''}"
