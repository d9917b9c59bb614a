"""PyPI's own wheels as an index on loopback, so that no network adds noise to an install."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from benchmarks.timing import Command, run
from envbuild.util.files import digest_of, hash_file, write_file

PYTHON = "3.11"
_PLATFORMS = [f"manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)]


def build_index(folder: Path, requirements: Sequence[str]) -> None:
    """Download the wheels that the requirements need, once, and list all under `simple`."""
    wheels, mark = folder / "wheels", folder / "wheels" / f".{digest_of(requirements)}"
    if mark.exists():
        return
    options = ["--quiet", "--only-binary=:all:", f"--python-version={PYTHON}", f"--dest={wheels}"]
    options += [f"--platform={name}" for name in (*_PLATFORMS, "manylinux2014_x86_64")]
    run(
        Command(
            [sys.executable, "-m", "pip", "download", *options, *requirements],
            folder,
            dict(os.environ),
        )
    )
    files: dict[str, list[dict[str, object]]] = {}
    for wheel in sorted(wheels.glob("*.whl")):
        file = {"filename": wheel.name, "url": f"../../wheels/{wheel.name}"}
        facts = {"hashes": {"sha256": hash_file(wheel)}, "size": wheel.stat().st_size}
        files.setdefault(parse_wheel_filename(wheel.name)[0], []).append({**file, **facts})
    for name, listed in files.items():
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": listed}
        write_file(folder / "simple" / name / "index.json", json.dumps(page))
    mark.touch()
