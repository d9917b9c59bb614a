"""A conda package's record in a mirror's index."""

import json
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput
from envbuild.lock.model import Package
from envbuild.util.importing import IMPORTING_RATTLER
from envbuild.util.rattler_async import run_coroutine


def index_json(archive: Path) -> dict[str, Any]:
    """As the package states it, with the keys that py-rattler's own record would drop."""
    with IMPORTING_RATTLER:
        from rattler.package_streaming import PackageArchive

    async def read() -> bytes | None:
        return await (await PackageArchive.from_path(archive)).read_file("info/index.json")

    try:
        if (text := run_coroutine(read())) is None:
            raise ValueError("it has no info/index.json")
        return dict(json.loads(text))
    except Exception as why:  # py-rattler's errors share no base class.
        raise BadInput(f"{archive.name} is not a conda package: {why}") from None


def as_locked(package: Package, depends: list[str]) -> dict[str, Any]:
    """What the lock says of a package, which its channel may have patched since it was built."""
    lists = {"depends": depends, "constrains": list(package.constrains)}
    facts = {
        "subdir": package.subdir,
        "license": package.license,
        "timestamp": package.timestamp,
        "track_features": " ".join(package.track_features),
        "flags": list(package.flags),
        "python_site_packages_path": package.python_site_packages_path,
    }
    stated = {key: value for key, value in (lists | facts).items() if value}
    # Another tool's lock has no sizes, and there an empty list only means that it does not say.
    return (
        stated if package.size is None else stated | lists | {"build_number": package.build_number}
    )
