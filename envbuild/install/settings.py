"""How a lock is to be installed, and whether this host can run the result."""

from typing import NamedTuple

from envbuild.model.target import InstallSettings, Target
from envbuild.util import host
from envbuild.util.versions import numbers


class Settings(NamedTuple):
    """`foreign` runs nothing from the packages. `copy` shares no file with the cache."""

    runtime_prefix: str
    foreign: bool = False
    pyc: bool = True
    copy: bool = False
    accept_license: tuple[str, ...] = ()
    # Unpack and build everything again.
    rebuild: bool = False
    # Tell conda, pip and uv not to change it.
    frozen: bool = False


def needs_copies(install: InstallSettings, *, is_generation: bool) -> bool:
    """Whether a hard link would let the environment's modes or its owner's edits reach the cache.

    Read-only and packed generations are parted from it afterwards.
    """
    has_own_modes = install.group is not None or install.umask != InstallSettings().umask
    return not install.is_packed and (
        not is_generation or (has_own_modes and not install.read_only)
    )


def why_foreign(target: Target) -> str | None:
    if target.arch != host.arch():
        return f"the lock is for {target.arch}, and this host is {host.arch()}"
    if numbers(target.glibc) > numbers(host.glibc()):
        return f"the lock is for glibc {target.glibc}, and this host has {host.glibc()}"
    return None


def can_run(target: Target) -> bool:
    return why_foreign(target) is None
