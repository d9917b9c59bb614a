"""Where an environment's Python keeps packages and their headers."""

import json
from typing import NamedTuple

from envbuild.errors import InstallFailed
from envbuild.lock.model import Lock, Package
from envbuild.prefix import Prefix
from envbuild.util.files import stays_inside
from envbuild.util.versions import minor_version, numbers


class PythonLayout(NamedTuple):
    """`interpreter` is absolute. The others start at the prefix."""

    interpreter: str
    library: str
    headers: str


def versioned_name(python: Package) -> str:
    """Such as `python3.13`, or `python3.13t` for a free-threaded build."""
    version = minor_version(python.version)
    is_free_threaded = python.build.endswith(f"cp{version.replace('.', '')}t")
    return f"python{version}{'t' if is_free_threaded else ''}"


def python_layout(lock: Lock, prefix: Prefix) -> PythonLayout:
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
