"""Asking a build backend what else it needs, on the host that locks (PEP 517)."""

import json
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
from envbuild.util.backend import LATE_REQUIREMENTS, BackendCall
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
    """Empty where the backend cannot run here. The build itself asks again, and says what lacks."""
    try:
        if system.requires:
            uv.install_here(work, system.requires, work / "tools")
    except (Refusal, DownloadFailed) as error:
        if isinstance(error, DownloadFailed) and not fetcher.offline:
            raise
        fetcher.reporter.detail(str(error))
    script = BackendCall(
        source=str(tree.relative_to(work)),
        backend=system.backend,
        backend_path=system.backend_path,
        config_settings=settings.filled(values).backend_settings,
        env=settings.env,
        libraries=("tools",),
        programs="tools/bin",
        hidden=tuple(site.getsitepackages()),
    ).write(work)
    # This host's programs come second: a backend that finds ninja here would not ask for it.
    for path in (str(work / "tools/bin"), os.defpath):
        done = run_program(
            [sys.executable, "-S", str(work / script), "requires"],
            env={"PATH": path, "HOME": str(work), "LANG": "C.UTF-8"} | _loader_path(),
            merge_output=True,
            timeout=_SECONDS,
        )
        if done.succeeded:
            return [str(line) for line in json.loads((work / LATE_REQUIREMENTS).read_text())]
    fetcher.reporter.detail(without_values(done.stdout, values))
    return []


def _loader_path() -> dict[str, str]:
    """A Python from a site's module may not start without it."""
    return {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}}
