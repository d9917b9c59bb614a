"""Making room for pip packages that need an older copy of a tool that came with conda's Python.

Nobody asked for these tools, so their newest versions must not refuse a pin, nor push a package
back to some old release that does without them.
"""

from collections.abc import Sequence
from contextlib import suppress

from packaging.version import Version

from envbuild.errors import DownloadFailed, Unsatisfiable
from envbuild.lock.model import Lock
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request, solve_conda
from envbuild.solve.pip.resolver import solve_pip

TOOLS = frozenset({"packaging", "pip", "setuptools", "wheel"})


def solve_pip_lowering_python_tools(
    indexes: Indexes, lock: Lock, previous: Lock | None, updates: Sequence[str]
) -> Lock:
    """`lock` is the conda half. Of its packages, only the tools may change."""

    def with_older_tools(strict: Lock | None) -> Lock | None:
        with suppress(Unsatisfiable):
            free = _solve_freely(indexes, lock, previous, updates)
            if free and (strict is None or _versions(strict) != _versions(free)):
                older = _lowered(indexes, lock, free)
                return older and solve_pip(indexes.fetcher, older, previous, updates)
        return None

    try:
        strict = solve_pip(indexes.fetcher, lock, previous, updates)
    except Unsatisfiable:
        if roomy := with_older_tools(None):
            return roomy
        raise
    return strict if TOOLS.isdisjoint(strict.provided) else with_older_tools(strict) or strict


def _solve_freely(
    indexes: Indexes, lock: Lock, previous: Lock | None, updates: Sequence[str]
) -> Lock | None:
    """What pip would choose if conda supplied none of the tools."""
    if TOOLS.isdisjoint(lock.conda):
        return None
    try:
        return solve_pip(indexes.fetcher, lock, previous, updates, ignoring=TOOLS)
    except DownloadFailed:
        if indexes.fetcher.offline:  # An outage, by contrast, must not change the result.
            return None
        raise


def _versions(lock: Lock) -> dict[str, str]:
    return {name: package.version for name, package in lock.pip.items() if name not in TOOLS}


def _lowered(indexes: Indexes, lock: Lock, free: Lock) -> Lock | None:
    limits = [
        f"{name} <={free.pip[name].version}"
        for name in sorted(TOOLS & free.pip.keys() & lock.conda.keys())
        if Version(free.pip[name].version) < Version(lock.conda[name].version)
    ]
    if not limits:
        return None
    sources = [lock.source] if lock.source else []
    older = solve_conda(indexes, Request(lock.stack, sources, lock.packages, limits, quick=True))
    moved = {p.name for p in older.lock.packages if lock.conda.get(p.name, p).url != p.url}
    return older.lock if moved <= TOOLS else None
