"""Metadata for a release that uv cannot read, or cannot build on the host that locks."""

import tempfile
from pathlib import Path

from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import (
    Metadata,
    readable_requirements,
    setup_argument,
    stated_requirements,
)
from envbuild.fetch.packages import fetch_package
from envbuild.fetch.sources import unpack_source
from envbuild.lock.model import Lock
from envbuild.solve.pip.inspection import Inspected
from envbuild.solve.pip.provided import as_version


def stated_metadata(
    fetcher: Fetcher, lock: Lock, item: Inspected, *, quiet: bool = False
) -> Metadata:
    package = item.package
    requires: list[str] | None = item.metadata.get_all("Requires-Dist", [])
    versions = [item.metadata["Version"], package.version]
    if package.needs_build:
        with tempfile.TemporaryDirectory() as folder:
            tree = unpack_source(package, fetch_package(fetcher, lock, package), Path(folder))
            requires = stated_requirements(tree)
            if package.version == "0":
                versions.insert(1, setup_argument(tree, "metadata", "version"))
    if requires is None and not quiet:
        fetcher.reporter.warning(
            f"only its build can tell what {package.name} needs: list that under `pip`"
        )
    version = next((str(v) for v in versions if as_version(str(v))), "0")
    return Metadata(package.name, version, tuple(map(str, readable_requirements(requires or []))))
