"""Asking a build backend what else it needs, on the host that locks (PEP 517)."""

import os
import site
import sys
from pathlib import Path

from envbuild.errors import DownloadFailed
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.pypi import Uv
from envbuild.fetch.sources import BuildSystem
from envbuild.fetch.uv_messages import Refusal
from envbuild.model.build import BuildSettings, without_values
from envbuild.util.pep517 import TOOLS, Backend, BackendHook
from envbuild.util.processes import run_program

_SECONDS = 600


def late_requirements(
    fetcher: Fetcher,
    uv: Uv,
    tree: Path,
    system: BuildSystem,
    settings: BuildSettings,
    values: dict[str, str],
    work: Path,
) -> list[str]:
    """Return what a source's backend asks for, besides the requirements that it states.

    The list is empty if the backend cannot run here. The real build asks again, and names what
    lacks.
    """
    try:
        if system.requires:
            uv.install_here(work, system.requires, work / TOOLS)
    except (Refusal, DownloadFailed) as error:
        if isinstance(error, DownloadFailed) and not fetcher.offline:
            raise
        fetcher.reporter.detail(str(error))
    backend = Backend(
        work=work,
        source=tree,
        name=system.backend,
        backend_path=system.backend_path,
        config_settings=settings.filled(values).backend_settings,
        env=settings.env,
        allows_unset=True,  # The environment that would set them does not exist yet.
        libraries=(TOOLS,),
        hidden=tuple(site.getsitepackages()),
    )
    backend.prepare()
    # This host's programs come second: a backend that finds ninja here would not ask for it.
    for path in (str(work / TOOLS / "bin"), os.defpath):
        done = run_program(
            backend.command(sys.executable, BackendHook.WHEEL_REQUIREMENTS),
            env={"PATH": path, "HOME": str(work), "LANG": "C.UTF-8"} | _loader_path(),
            merge_output=True,
            timeout=_SECONDS,
        )
        if done.succeeded:
            return backend.requirements()
    fetcher.reporter.detail(without_values(done.stdout, values))
    return []


def _loader_path() -> dict[str, str]:
    """Return LD_LIBRARY_PATH, without which a Python from a site's module may not start."""
    return {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}}
