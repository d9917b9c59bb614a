"""How a lock is to be installed, and whether this host can run the result."""

from typing import NamedTuple

from envbuild.model.target import Target
from envbuild.util import host
from envbuild.util.versions import numbers


class Settings(NamedTuple):
    """`foreign` runs nothing from the packages. `copy` shares no file with the cache."""

    runtime_prefix: str
    foreign: bool = False
    pyc: bool = True
    copy: bool = False
    accept_license: tuple[str, ...] = ()


def why_foreign(target: Target) -> str | None:
    if target.arch != host.arch():
        return f"the lock is for {target.arch}, and this host is {host.arch()}"
    if numbers(target.glibc) > numbers(host.glibc()):
        return f"the lock is for glibc {target.glibc}, and this host has {host.glibc()}"
    return None


def can_run(target: Target) -> bool:
    return why_foreign(target) is None
