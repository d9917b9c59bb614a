"""`envbuild probe`: this host, described as a target."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.activation.oneapi import find_oneapi_root
from envbuild.knowledge.accelerators import Vendor
from envbuild.knowledge.mpi import implementation_named
from envbuild.operations.probe_gpus import find_gpus
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.util.files import safe_name
from envbuild.util.nodes import quoted
from envbuild.util.processes import run_program

# What each implementation's `mpirun --version` says. MVAPICH's says what MPICH's does.
_MPI_VERSIONS = {
    "openmpi": r"(?:Open MPI|OpenRTE|Spectrum MPI)\) (\d[\d.]*\d)",
    "intelmpi": r"Intel\(R\) MPI .*?Version (\d[\d.]*)",
    "mpich": r"HYDRA build details:\s*Version:\s*(\d[\d.]*\d)",
}


class Probed(NamedTuple):
    """The result of `probe`. `target` holds the target's keys, and `yaml` a whole targets.yaml."""

    name: str
    target: dict[str, Any]
    yaml: str


def probe(reporter: Reporter, name: str | None) -> Probed:
    """Describe this host as a target, which is named after the host unless `name` is given."""
    node = re.sub(r"[^A-Za-z0-9_-]", "", os.uname().nodename.partition(".")[0]).strip("-")
    name = safe_name(name or node or "node", "target")
    gpus = find_gpus(reporter)
    facts = {
        "arch": host.arch(),
        "cpu": host.cpu_level(),
        "glibc": host.glibc(),
        "page_size": os.sysconf("SC_PAGESIZE"),
        "cuda_driver": host.cuda_driver() if gpus.vendor in (Vendor.NVIDIA, Vendor.NONE) else None,
        # An empty list asks for CPU builds.
        "gpus": None if gpus.unknown and not gpus.known else gpus.known,
        "oneapi_root": find_oneapi_root(),
        "externals": find_externals() or None,
    }
    target = {key: value for key, value in facts.items() if value is not None}
    lines = [f"default: {quoted(name)}", "targets:", f"  {quoted(name)}:", *_yaml(target, "    ")]
    return Probed(name, target, "\n".join(lines) + "\n")


def _yaml(mapping: dict[str, Any], indent: str) -> Iterator[str]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _yaml(value, f"{indent}  ")
        elif isinstance(value, list):
            yield f"{indent}{key}: [{', '.join(map(quoted, value))}]"
        else:
            yield f"{indent}{key}: {value if isinstance(value, int) else quoted(value)}"


def find_externals() -> dict[str, dict[str, str]]:
    """Return the MPI and the CUDA that this shell has, as a target's `externals`."""
    found = {"mpi": _mpi(), "cuda": _cuda()}
    return {name: entry for name, entry in found.items() if entry}


def _mpi() -> dict[str, str]:
    launcher = _site_program("mpirun") or _site_program("mpiexec")
    said = _version_text(launcher) if launcher else ""
    for kind, pattern in _MPI_VERSIONS.items():
        if launcher and (version := re.search(pattern, said)):
            modules = (m for m in _loaded_modules() if any(map(implementation_named, m.split("/"))))
            return _entry(launcher, next(modules, None), kind=kind, version=version[1])
    return {}


def _cuda() -> dict[str, str]:
    home = os.environ.get("CUDA_HOME")
    nvcc = _site_program("nvcc") or (_site_program("nvcc", f"{home}/bin") if home else None)
    if not nvcc or not (version := re.search(r"release (\d+\.\d+)", _version_text(nvcc))):
        return {}
    modules = (m for m in _loaded_modules() if re.search(r"(^|/)cuda(toolkit)?(/|$)", m, re.I))
    return _entry(nvcc, next(modules, None), version=version[1])


def _entry(program: Path, module: str | None, **facts: str) -> dict[str, str]:
    return facts | ({"module": module} if module else {}) | {"prefix": str(program.parent.parent)}


def _site_program(name: str, path: str | None = None) -> Path | None:
    """Find a program of the cluster's on PATH, and pass over those of conda environments."""
    folders = (path or os.environ.get("PATH", "")).split(":")
    own = [f for f in folders if os.path.isabs(f) and not os.path.isdir(f"{f}/../conda-meta")]
    found = shutil.which(name, path=":".join(own))
    # /bin is a link to /usr/bin on most systems.
    return Path(re.sub("^/bin/", "/usr/bin/", found)) if found else None


def _version_text(program: Path) -> str:
    with suppress(OSError):
        return run_program([str(program), "--version"], timeout=30, merge_output=True).stdout
    return ""


def _loaded_modules() -> list[str]:
    return os.environ.get("LOADEDMODULES", "").split(":")
