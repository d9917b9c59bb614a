"""The MPI and CUDA that this shell has, as entries for a target's `externals`."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from envbuild.knowledge.mpi import implementation_named
from envbuild.util.processes import run_program

# What each implementation's `mpirun --version` says. MVAPICH's says what MPICH's does.
_MPI_VERSIONS = {
    "openmpi": r"(?:Open MPI|OpenRTE|Spectrum MPI)\) (\d[\d.]*\d)",
    "intelmpi": r"Intel\(R\) MPI .*?Version (\d[\d.]*)",
    "mpich": r"HYDRA build details:\s*Version:\s*(\d[\d.]*\d)",
}


def find_externals() -> dict[str, dict[str, str]]:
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
    """One in a conda environment is not the cluster's."""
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
