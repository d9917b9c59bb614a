"""Adding the pip packages to a lock's conda half, which may change to suit them."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.errors import Unsatisfiable, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.python_indexes import StackIndexes
from envbuild.lock.model import Lock
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request
from envbuild.solve.pip.advice import note_pips_settings, review
from envbuild.solve.pip.build_tools import with_build_tools
from envbuild.solve.pip.provided import conda_distributions
from envbuild.solve.pip.python_choice import OlderPython, python_with_wheels
from envbuild.solve.pip.request import PipRequest
from envbuild.solve.pip.resolver import Resolution, Resolved
from envbuild.solve.pip.steering import Steering
from envbuild.util.versions import minor_version


def add_pip_packages(
    indexes: Indexes, request: Request, lock: Lock, previous: Lock | None, updates: Sequence[str]
) -> Lock:
    """`request` is what gave the conda half `lock`."""
    fetcher = indexes.fetcher
    recorded = StackIndexes(fetcher, lock).to_record()
    note_pips_settings(fetcher, lock)
    with tempfile.TemporaryDirectory(prefix="envbuild-pip-") as scratch:
        folder = Path(scratch)

        def resolution(conda: Lock) -> Resolution:
            return Resolution(fetcher, conda, Path(tempfile.mkdtemp(dir=folder)), previous, updates)

        def solve(older: OlderPython | None) -> Resolved:
            start = (older.request, older.lock) if older else (request, lock)
            return Steering(indexes, *start, resolution).solve(keep_locked=not updates)

        has_python = previous is not None and "python" in previous.conda
        may_choose, older = lock.stack.python is None and not has_python, None
        if may_choose:
            older = python_with_wheels(indexes, request, lock, _from_index(fetcher, lock), folder)
        resolved = solve(older)
        if may_choose and _builds_a_dependency(resolved):
            pins = [
                resolved.choice.pins[n] for n in resolved.lock.pip if resolved.choice.version(n)
            ]
            with suppress(Unsatisfiable):
                if better := python_with_wheels(indexes, request, lock, pins, folder):
                    resolved, older = solve(better), better
        if older:
            python = minor_version(resolved.lock.conda["python"].version)
            fetcher.reporter.notice(
                f"took Python {python}, the newest with wheels of {abridge(older.gains)}"
            )
        review(fetcher, resolved, older.lock if older else lock, folder)
        return replace(with_build_tools(fetcher, resolved, previous, folder), indexes=recorded)


def _from_index(fetcher: Fetcher, lock: Lock) -> list[str]:
    """The recipe's requirements that an index is to meet."""
    supplied = conda_distributions(fetcher, lock)
    wanted = (w for w in PipRequest(lock).wanted if w.name and w.name not in supplied)
    return [each.text for each in wanted if "/" not in each.text]


def _builds_a_dependency(resolved: Resolved) -> bool:
    roots = resolved.choice.needs.get("", [])
    return any(p.needs_build and p.name not in roots for p in resolved.lock.pip.values())
