"""Lock, prove and publish ML software stacks on HPC clusters. See docs/reference/python-api.md."""

from typing import TYPE_CHECKING

from envbuild.errors import (
    BadInput,
    CheckFailed,
    DownloadFailed,
    EnvbuildError,
    InstallFailed,
    Unsatisfiable,
)
from envbuild.report import Reporter
from envbuild.version import VERSION as __version__

if TYPE_CHECKING:
    from envbuild.api import Workspace

__all__ = [
    "BadInput",
    "CheckFailed",
    "DownloadFailed",
    "EnvbuildError",
    "InstallFailed",
    "Reporter",
    "Unsatisfiable",
    "Workspace",
    "__version__",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `envbuild --help` and shell completion start at once.
    if name == "Workspace":
        from envbuild.api import Workspace

        return Workspace
    raise AttributeError(f"module 'envbuild' has no attribute '{name}'")
