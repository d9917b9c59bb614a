"""A conda package's record in a mirror's index."""

import json
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput
from envbuild.util.rattler_async import run_coroutine


def index_json(archive: Path) -> dict[str, Any]:
    """As the package states it, with the keys that py-rattler's own record would drop."""
    from rattler.package_streaming import PackageArchive

    async def read() -> bytes | None:
        return await (await PackageArchive.from_path(archive)).read_file("info/index.json")

    try:
        if (text := run_coroutine(read())) is None:
            raise ValueError("it has no info/index.json")
        return dict(json.loads(text))
    except Exception as why:  # py-rattler's errors share no base class.
        raise BadInput(f"{archive.name} is not a conda package: {why}") from None
