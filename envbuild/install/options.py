"""The choices that shape an install, and whether this host can run its result."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.lock.model import Lock
from envbuild.model.target import Target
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
    # The root of a generation that is to link, which keeps a store if the cache will not do.
    root: Path | None = None
    # Compare the store's files with their hashes, and not only their sizes and times.
    by_content: bool = False
    accept_license: tuple[str, ...] = ()
    # Unpack the packages again.
    rebuild: bool = False
    # Take the cached wheel of an equal build.
    reuse_wheels: bool = True
    # Tell conda, pip and uv not to change the result.
    frozen: bool = False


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
