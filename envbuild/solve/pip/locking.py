"""Adding the pip packages to a lock's conda half, which may change to suit them.

Where the recipe names no Python, the newest one for which the pip packages have wheels is taken.
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import NoFittingBuild, Unsatisfiable, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.python_indexes import StackIndexes
from envbuild.fetch.target_python import is_free_threaded
from envbuild.fetch.uv import ChosenRelease, Uv
from envbuild.fetch.uv_messages import UvRefusal
from envbuild.lock.model import Lock
from envbuild.model.specs import CondaSpec
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import CondaRequest, solve_conda
from envbuild.solve.pip.advice import note_pips_settings, report_pip_solution
from envbuild.solve.pip.build_tools import with_build_tools
from envbuild.solve.pip.pip_constraints import ConstraintSearch, asked_for, channel_versions
from envbuild.solve.pip.provided import conda_distributions
from envbuild.solve.pip.request import PipRequest
from envbuild.solve.pip.resolver import PipResolver, PipSolution
from envbuild.util.versions import minor_version, numbers

_OLDEST_PYTHON = (3, 6)
_MOST_PYTHONS_TRIED = 5


class OlderPython(NamedTuple):
    """A conda half with an older Python, and its request.

    `gains` are the pip packages that need no build with it.
    """

    request: CondaRequest
    lock: Lock
    gains: list[str]


def add_pip_packages(
    indexes: Indexes,
    request: CondaRequest,
    lock: Lock,
    previous: Lock | None,
    updates: Sequence[str],
) -> Lock:
    """Return the lock with its pip packages and their build tools.

    `request` is what gave the conda half `lock`.
    """
    fetcher = indexes.fetcher
    recorded = StackIndexes(fetcher, lock).to_record()
    note_pips_settings(fetcher, lock)
    with tempfile.TemporaryDirectory(prefix="envbuild-pip-") as scratch:
        folder = Path(scratch)

        def resolution(conda: Lock) -> PipResolver:
            return PipResolver(
                fetcher, conda, Path(tempfile.mkdtemp(dir=folder)), previous, updates
            )

        def solve(older: OlderPython | None) -> PipSolution:
            start = (older.request, older.lock) if older else (request, lock)
            return ConstraintSearch(indexes, *start, resolution).solve(keep_locked=not updates)

        has_python = previous is not None and "python" in previous.conda
        may_choose, older = lock.stack.python is None and not has_python, None
        if may_choose:
            older = _python_with_wheels(indexes, request, lock, _from_index(fetcher, lock), folder)
        try:
            resolved = solve(older)
        except NoFittingBuild as error:
            if not may_choose:
                raise
            resolved, older = _python_with_builds(
                indexes, request, older.lock if older else lock, solve, error
            )
        if may_choose and _builds_a_dependency(resolved):
            pins = [
                resolved.choice.pins[n] for n in resolved.lock.pip if resolved.choice.version(n)
            ]
            with suppress(Unsatisfiable):
                if better := _python_with_wheels(indexes, request, lock, pins, folder):
                    resolved, older = solve(better), better
        if older:
            python = minor_version(resolved.lock.conda["python"].version)
            fetcher.reporter.notice(
                f"took Python {python}, the newest with wheels of {abridge(older.gains)}"
            )
        report_pip_solution(fetcher, resolved, older.lock if older else lock, folder)
        lock = replace(with_build_tools(fetcher, resolved, previous, folder), indexes=recorded)
        return resolved.gpus.with_findings(lock, previous)


def _from_index(fetcher: Fetcher, lock: Lock) -> list[str]:
    """Return the recipe's requirements that an index is to meet."""
    supplied = conda_distributions(fetcher, lock)
    wanted = (w for w in PipRequest(lock).wanted if w.name and w.name not in supplied)
    return [each.text for each in wanted if "/" not in each.text]


def _builds_a_dependency(resolved: PipSolution) -> bool:
    roots = resolved.choice.needs.get("", [])
    return any(p.needs_build and p.name not in roots for p in resolved.lock.pip.values())


def _python_with_wheels(
    indexes: Indexes, request: CondaRequest, lock: Lock, lines: list[str], folder: Path
) -> OlderPython | None:
    """Return the newest Python that leaves the fewest of `lines` to build, unless `lock` has it."""

    def releases(python: str | None, wanted: list[str]) -> list[ChosenRelease] | None:
        try:
            return Uv(indexes.fetcher, lock, python).releases(folder, wanted)
        except UvRefusal:
            return None

    if is_free_threaded(lock):  # uv lists the wheels of every platform for it.
        return None
    first = releases(None, lines) if lines else []
    if first is not None and not _without_wheels(first):
        return None
    best, reference = None, first
    fewest = len(_without_wheels(first)) if first else len(lines) + 1
    for python in _older_pythons(indexes, lock):
        # The versions stay, since an older release with a wheel is no gain.
        pins = [release.pin for release in reference or []]
        found = releases(python, pins or lines)
        if found is None or len(_without_wheels(found)) >= fewest:
            continue
        if solved := _with_python(indexes, request, lock, python, may_downgrade=first is None):
            names = _without_wheels(first) if first else [release.name for release in found]
            best = OlderPython(
                *solved, [name for name in names if name not in _without_wheels(found)]
            )
            reference, fewest = found, len(_without_wheels(found))
            if not fewest:
                break
    return best


def _python_with_builds(
    indexes: Indexes,
    request: CondaRequest,
    lock: Lock,
    solve: Callable[[OlderPython], PipSolution],
    error: NoFittingBuild,
) -> tuple[PipSolution, OlderPython]:
    """Solve with the newest Python that has builds for the target's GPUs, after `lock`'s had none.

    The releases for an old driver or GPU have no wheels for a new Python.
    """
    for python in _older_pythons(indexes, lock)[:_MOST_PYTHONS_TRIED]:
        if not error.too_new:
            break
        if solved := _with_python(indexes, request, lock, python, may_downgrade=True):
            older = OlderPython(*solved, [f"{error.too_new} for {lock.stack.target.label}"])
            try:
                return solve(older), older
            except NoFittingBuild as again:
                error = again
            except Unsatisfiable:
                break
    raise error


def _without_wheels(releases: list[ChosenRelease]) -> list[str]:
    return [release.name for release in releases if not release.has_wheels]


def _older_pythons(indexes: Indexes, lock: Lock) -> list[str]:
    """Return the last release of each older Python on the channels, newest first."""
    current = numbers(lock.conda["python"].version)[:2]
    releases = sorted(channel_versions(indexes, lock, "python"))
    newest = {v.release[:2]: str(v) for v in releases if _OLDEST_PYTHON <= v.release[:2] < current}
    return list(reversed(newest.values()))


def _with_python(
    indexes: Indexes, request: CondaRequest, lock: Lock, python: str, *, may_downgrade: bool
) -> tuple[CondaRequest, Lock] | None:
    """Solve conda again for another Python.

    Unless `may_downgrade`, return None if a package that the recipe asks of conda would change.
    """
    limited = request._replace(
        updates=[*request.updates, CondaSpec(f"python {minor_version(python)}.*")],
        quick=True,
    )
    try:
        older = solve_conda(indexes, limited).lock
    except Unsatisfiable:
        return None
    asked = (asked_for(lock) - {"python", "pip"}) & lock.conda.keys() & older.conda.keys()
    stay = all(older.conda[name].version == lock.conda[name].version for name in asked)
    return (limited, older) if stay or may_downgrade else None
