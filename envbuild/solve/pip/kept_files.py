"""Keeping the file and the address of a pip package whose version stays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.condalock import checked
from envbuild.lock.model import Package
from envbuild.model.requirements import LOCATION_OPTIONS
from envbuild.solve.pip.files import Inspected, choose_file
from envbuild.solve.pip.request import PipRequest, is_barred_from_wheels


def kept_file(
    entry: dict[str, Any],
    request: PipRequest,
    folder: Path,
    kept: dict[str, Package],
    old_lines: Sequence[str],
) -> Package:
    """A wheel uploaded since, or other bytes under the same name, must not slip in."""
    best = checked(choose_file(entry, request, folder))
    old, lines = kept.get(best.name), request.lock.stack.pip
    if old is None or old.version != best.version or old.commit:
        return best
    if is_barred_from_wheels(old.name, old_lines) and not is_barred_from_wheels(old.name, lines):
        return best
    same = [
        file
        for file in entry["files"]
        if unquote(file["url"].partition("#")[0]).endswith(f"/{old.filename}")
    ]
    if not same or ("archive" in entry and old.url != best.url and "://" in old.url):
        return best
    offered = choose_file(entry | {"files": same}, request, folder)
    if offered.url != old.url and _locations(old_lines) != _locations(lines):
        return offered  # The recipe now asks another place.
    if offered.sha256 not in (None, old.sha256):
        return old
    return offered._replace(sha256=old.sha256)


def kept_address(fetcher: Fetcher, item: Inspected, kept: dict[str, Package]) -> Inspected:
    """A mirror stands in for the address that a file was locked at, and does not replace it."""
    package, mirror = item.package, fetcher.channels.pypi_mirror
    old = kept.get(package.name)
    is_mirrored = mirror and package.url.startswith(f"{mirror}/")
    if is_mirrored and old and old.sha256 == package.sha256 and old.url.startswith("http"):
        return item._replace(package=package._replace(url=old.url))
    return item


def _locations(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line.partition(" ")[0] in LOCATION_OPTIONS]
