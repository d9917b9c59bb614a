"""Splitting an environment into layers, each of which depends on its own packages alone.

A large package is a layer. Small ones share a few, by a hash of their names, so that an update
moves no other package. Files that hold the prefix's path are kept apart from those that do not.
"""

import mmap
import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.image.pack import (
    UNDATED,
    ArchiveEntry,
    file_entry,
    link_entry,
    sorted_paths,
    with_parents,
)
from envbuild.prefix import Prefix

# A layer's bytes include its paths, so stacks can share one only if their files lie in one place.
SHARED_PLACE = "/opt/envbuild/.layers"
LAST_LAYER = "rest"

_LARGE_BYTES = 1 << 20
# Overlay filesystems take about 125 layers, and the base needs some.
_MOST_LARGE = 48
_BUCKETS = 8
_BUILD_SECONDS = 24 * 3600
_BYTECODE = re.compile(r"__pycache__/([^/]+?)\.[\w-]+(\.opt-\d)?\.pyc$")


class _Part(NamedTuple):
    """Those files of a package that hold the prefix's path, or those that do not."""

    manager: str
    package: str
    holds_prefix: bool

    @property
    def own_layer(self) -> str:
        return f"{self.manager}-{self.package}" + "-prefixed" * self.holds_prefix

    @property
    def shared_layer(self) -> str:
        return f"small-{self.manager}-{zlib.crc32(self.package.encode()) % _BUCKETS}"


def split(prefix: Prefix, place: str, installed_at: float) -> dict[str, list[ArchiveEntry]]:
    """Return an environment's layers by name, large ones first, with their files under `place`.

    `installed_at` is when the install began: a later time on a file is not its package's own.
    """
    parts, rest = _parts(prefix, place, installed_at)
    sizes = {part: sum(entry.member.size for entry in parts[part]) for part in parts}
    by_size = sorted(parts, key=lambda part: (-sizes[part], part))
    large = [part for part in by_size[:_MOST_LARGE] if sizes[part] >= _LARGE_BYTES]
    layers = {part.own_layer: parts[part] for part in large}
    for part in sorted(parts.keys() - large, key=lambda part: (part.shared_layer, part)):
        layers.setdefault(part.shared_layer, []).extend(parts[part])
    if place != (runtime_prefix := prefix.record.runtime_prefix):
        link = posixpath.relpath(place, posixpath.dirname(runtime_prefix))
        rest.append(link_entry(runtime_prefix, link, UNDATED))
    layers[LAST_LAYER] = rest
    return {name: list(with_parents(entries, UNDATED)) for name, entries in layers.items()}


def _parts(
    prefix: Prefix, place: str, installed_at: float
) -> tuple[dict[_Part, list[ArchiveEntry]], list[ArchiveEntry]]:
    """Return the entries of each part, and those that belong to no package."""
    owners, conda = dict(_owners(prefix)), prefix.stored_lock.lock.conda
    needle = prefix.record.runtime_prefix.encode()
    parts, rest = defaultdict(list), []
    for path in sorted_paths(prefix.path):
        source = prefix.path / path
        entry = file_entry(f"{place}/{path}", source, UNDATED)
        owner = owners.get(path) or owners.get(_BYTECODE.sub(r"\1.py", path))
        if entry.member.isdir():
            rest += [] if any(source.iterdir()) else [entry]
        elif owner is None:
            rest.append(entry)
        else:
            manager, package = owner
            if manager == "conda" and entry.member.isfile() and not path.startswith("conda-meta/"):
                _keep_own_time(entry, source, conda[package].timestamp or 0, installed_at)
            # A conda-meta record names the prefix through the hashes of the files that hold it.
            holds_prefix = path.startswith("conda-meta/") or _holds(entry, needle)
            parts[_Part(manager, package, holds_prefix)].append(entry)
    return parts, rest


def _keep_own_time(entry: ArchiveEntry, source: Path, timestamp: int, installed_at: float) -> None:
    """Date a file as its package did, since the package's .pyc files record that time."""
    built = (timestamp // 1000 if timestamp > 10**11 else timestamp) + _BUILD_SECONDS
    if UNDATED < (mtime := int(source.lstat().st_mtime)) < min(built, int(installed_at)):
        entry.member.mtime = mtime


def _owners(prefix: Prefix) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each installed path, with its package's manager and name."""
    for record in prefix.conda_records():
        own_record = f"conda-meta/{record['name']}-{record['version']}-{record['build']}.json"
        for path in (own_record, *record.get("files", ())):
            yield path, ("conda", record["name"].lower())
    for path, (name, _) in prefix.record.pip_files.items():
        yield path, ("pip", name)


def _holds(entry: ArchiveEntry, needle: bytes) -> bool:
    """Return whether a file's content, or a link's target, holds some bytes."""
    if not isinstance(entry.content, Path) or not entry.member.size:
        return needle.decode() in entry.member.linkname
    with entry.content.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(needle) >= 0
