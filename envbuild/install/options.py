"""The choices that shape an install, and whether this host can run its result."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.lock.model import Lock
from envbuild.model.target import InstallSettings, Target
from envbuild.util import host
from envbuild.util.versions import numbers

_WMLCE_PACKAGES = {"powerai-license", "powerai-release"}
_WMLCE_NAMES = {"wmlce", "powerai", "ibm-powerai", *_WMLCE_PACKAGES}
WMLCE_VARIABLE = "IBM_POWERAI_LICENSE_ACCEPT"


class InstallOptions(NamedTuple):
    # The path that is written into the files. For an image, it is not where they lie now.
    runtime_prefix: str
    # Run nothing from the packages, and leave such steps to `finish.sh`.
    foreign: bool = False
    pyc: bool = True
    # Share no file with the store.
    copy: bool = False
    accept_license: tuple[str, ...] = ()
    # Unpack the conda packages again.
    rebuild: bool = False
    # Take the cached wheel of an equal build.
    reuse_wheels: bool = True
    # Tell conda, pip and uv not to change the result.
    frozen: bool = False


def needs_copies(install: InstallSettings, *, is_generation: bool) -> bool:
    """Whether the environment must hold copies of the store's files, and no hard links.

    A link would let its modes or its owner's edits reach the store. Read-only and packed
    generations may link, since they are parted from the store afterwards.
    """
    has_own_modes = install.group is not None or install.umask != InstallSettings().umask
    return not install.is_packed and (
        not is_generation or (has_own_modes and not install.read_only)
    )


def why_foreign(target: Target) -> str | None:
    """Return why this host cannot run the target's programs, or None if it can."""
    if target.arch != host.arch():
        return f"the lock is for {target.arch}, and this host is {host.arch()}"
    if numbers(target.glibc) > numbers(host.glibc()):
        return f"the lock is for glibc {target.glibc}, and this host has {host.glibc()}"
    return None


def can_run(target: Target) -> bool:
    return why_foreign(target) is None


def license_variables(lock: Lock, accepted: Sequence[str]) -> dict[str, str]:
    """Return the variables that tell post-link scripts which licences the admin accepted.

    Raises `BadInput` if the lock needs a licence that is not among them.
    """
    if _WMLCE_NAMES.intersection(name.lower() for name in accepted):
        return {WMLCE_VARIABLE: "yes"}
    if accepted:
        raise BadInput(f"unknown licence '{accepted[0]}'", hint="the one known licence is wmlce")
    if _WMLCE_PACKAGES.intersection(lock.conda):
        raise BadInput(
            "IBM's WML CE licence must be accepted before this lock is installed",
            hint="if you accept its terms, pass --accept-license wmlce",
        )
    return {}
