"""What a module of `export/formats/` declares, and what its function is given."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envbuild.export.sbom_facts import ImageFacts
from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock


class Export(NamedTuple):
    """`lock` is the stored one with real URLs throughout. `output` is None for stdout.

    `image` is given where the lock was read from an image.
    """

    stored: StoredLock
    lock: Lock
    fetcher: Fetcher
    output: Path | None
    image: ImageFacts | None = None


class Format(NamedTuple):
    render: Callable[[Export], str]


def pip_line_by_url(package: Package) -> str:
    has_room = package.sha256 and "#" not in package.url
    return f"{package.name} @ {package.url}" + (f"#sha256={package.sha256}" if has_room else "")


def by_name(packages: dict[str, Package]) -> list[Package]:
    return [packages[name] for name in sorted(packages)]
