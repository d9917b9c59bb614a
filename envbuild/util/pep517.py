"""Calling a project's build backend (PEP 517 and PEP 660) in another Python.

A `Backend` lays out a work directory with `pep517_runner.py` and a description of the call. The
caller starts each hook's command in the environment that it chooses, and reads the results there.

pyproject-hooks would not do: that Python may be 3.6, and `finish.sh` has no envbuild.
"""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from envbuild.util import overlaps
from envbuild.util import pep517_runner as runner
from envbuild.util.enums import StrEnum

# The directory of the build's requirements in the work directory, with `lib` and `bin`.
TOOLS = "tools"


class BackendHook(StrEnum):
    WHEEL_REQUIREMENTS = "get_requires_for_build_wheel"
    BUILD_WHEEL = "build_wheel"
    EDITABLE_REQUIREMENTS = "get_requires_for_build_editable"
    EDITABLE_METADATA = "prepare_metadata_for_build_editable"
    BUILD_EDITABLE = "build_editable"


class ExpectedWheel(NamedTuple):
    """The release that a build is to give. Another name is always refused."""

    name: str
    version: str
    # Whether to refuse another version, and one that differs only after its `+`.
    fixes_public: bool
    fixes_local: bool
    # The next step after a refusal.
    hint: str

    def judge(self, wheel: Path) -> tuple[str, bool]:
        """Return how a wheel differs from this release, or "", and whether to refuse it."""
        return runner.judge_release(str(wheel), self._asdict())


@dataclass(frozen=True, kw_only=True)
class Backend:
    """One project's build backend, and what it is to see."""

    work: Path
    source: Path
    # `build-backend` and `backend-path` of the project's `build-system`.
    name: str
    backend_path: tuple[str, ...]
    config_settings: Mapping[str, object] = field(default_factory=dict)
    # The variables in `config_settings` that get their values at the call, from `carrier_of`.
    secrets: tuple[str, ...] = ()
    # Variables to set. `${NAME}` in a value reads the environment of the call.
    env: tuple[tuple[str, str], ...] = ()
    # Whether a value may name a variable that is not set, which is then empty.
    allows_unset: bool = False
    # The directories of `work` to import from first.
    libraries: tuple[str, ...] = (f"{TOOLS}/lib",)
    # The site-packages that an isolated build must not import from.
    hidden: tuple[str, ...] = ()

    def prepare(self) -> None:
        """Write the runner and the description of the call. `work` may be moved afterwards."""
        is_inside = self.source.is_relative_to(self.work)
        call = {
            "source": str(self.source.relative_to(self.work) if is_inside else self.source),
            "backend": self.name,
            "backend_path": self.backend_path,
            "config_settings": self.config_settings,
            "secrets": self.secrets,
            "env": self.env,
            "allows_unset": self.allows_unset,
            "libraries": self.libraries,
            "programs": f"{TOOLS}/bin",
            "hidden": self.hidden,
        }
        (self.work / runner.CALL).write_text(json.dumps(call))
        shutil.copyfile(runner.__file__, self.work / "runner.py")

    def command(self, python: str, hook: BackendHook, moved_to: str | None = None) -> list[str]:
        """Return the command that calls a hook. `moved_to` is where `work` will lie by then."""
        isolation = ["-S"] if self.hidden else []
        return [python, *isolation, f"{moved_to or self.work}/runner.py", str(hook)]

    def script_command(self, python: str, moved_to: str, script: str) -> list[str]:
        """Return the command that runs a script of the work directory with a hook's variables."""
        return [python, f"{moved_to}/runner.py", "script", f"{moved_to}/{script}"]

    def prepare_install(self, expected: ExpectedWheel) -> None:
        """Write what `overlap_command` and `install_command` need."""
        shutil.copyfile(overlaps.__file__, self.work / "overlaps.py")
        (self.work / runner.EXPECTED).write_text(json.dumps(expected._asdict()))

    def overlap_command(self, python: str, moved_to: str, *arguments: str) -> list[str]:
        """Return the command that calls `refuse_overwriting` on the built wheel and `arguments`."""
        return [python, f"{moved_to}/overlaps.py", f"{moved_to}/{runner.WHEELS}", *arguments]

    def install_command(self, python: str, moved_to: str) -> list[str]:
        """Return the command by which pip installs the built wheel, where there is no envbuild."""
        return [python, f"{moved_to}/runner.py", "install"]

    def requirements(self) -> list[str]:
        """Return what the backend asked for when a hook for requirements last ran."""
        file = self.work / runner.REQUIREMENTS
        return list(json.loads(file.read_text())) if file.exists() else []

    def wheel(self) -> Path | None:
        """Return the wheel that a build hook made."""
        return min((self.work / runner.WHEELS).glob("*.whl"), default=None)

    def dist_info(self) -> Path | None:
        """Return the directory that the metadata hook made."""
        return min((self.work / runner.METADATA).glob("*.dist-info"), default=None)

    def why_unusable(self) -> str | None:
        """Return why a call failed, if the backend could not be imported or lacked the hook."""
        file = self.work / runner.UNUSABLE
        return file.read_text(encoding="utf-8") if file.exists() else None


def carrier_of(secret: str) -> str:
    """Return the variable that brings the value of one of a backend's `secrets` to the call."""
    return runner.CARRIER + secret
