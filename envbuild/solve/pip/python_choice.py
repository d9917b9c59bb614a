"""Where a recipe names no Python, preferring one for which its pip packages have wheels."""

from pathlib import Path
from typing import Any, NamedTuple

from envbuild.errors import Unsatisfiable
from envbuild.fetch.pypi import Uv
from envbuild.fetch.target_python import is_free_threaded
from envbuild.fetch.uv_messages import Refusal
from envbuild.lock.model import Lock
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request, solve_conda
from envbuild.solve.pip.steering import asked_for, channel_versions
from envbuild.util.versions import minor_version, numbers

_OLDEST = (3, 6)


class OlderPython(NamedTuple):
    """`request` gives `lock`. `gains` are the pip packages that need no build with it."""

    request: Request
    lock: Lock
    gains: list[str]


def python_with_wheels(
    indexes: Indexes, request: Request, lock: Lock, lines: list[str], folder: Path
) -> OlderPython | None:
    """The newest Python that leaves the fewest of `lines` to build, if that is not `lock`'s."""

    def entries(python: str | None, wanted: list[str]) -> list[dict[str, Any]] | None:
        try:
            return Uv(indexes.fetcher, lock, python).files(folder, wanted)
        except Refusal:
            return None

    if is_free_threaded(lock):  # uv lists the wheels of every platform for it.
        return None
    first = entries(None, lines) if lines else []
    if first is not None and not _unbuilt(first):
        return None
    best, reference = None, first
    fewest = len(_unbuilt(first)) if first else len(lines) + 1
    for python in _older_pythons(indexes, lock):
        # The versions stay, since an older release with a wheel is no gain.
        pins = [f"{entry['name']}=={entry['version']}" for entry in reference or []]
        found = entries(python, pins or lines)
        if found is None or len(_unbuilt(found)) >= fewest:
            continue
        if solved := _with_python(indexes, request, lock, python, may_downgrade=first is None):
            names = _unbuilt(first) if first else [entry["name"] for entry in found]
            best = OlderPython(*solved, [name for name in names if name not in _unbuilt(found)])
            reference, fewest = found, len(_unbuilt(found))
            if not fewest:
                break
    return best


def _unbuilt(entries: list[dict[str, Any]]) -> list[str]:
    return [entry["name"] for entry in entries if not entry.get("wheels")]


def _older_pythons(indexes: Indexes, lock: Lock) -> list[str]:
    current = numbers(lock.conda["python"].version)[:2]
    releases = sorted(channel_versions(indexes, lock, "python"))
    newest = {v.release[:2]: str(v) for v in releases if _OLDEST <= v.release[:2] < current}
    return list(reversed(newest.values()))


def _with_python(
    indexes: Indexes, request: Request, lock: Lock, python: str, *, may_downgrade: bool
) -> tuple[Request, Lock] | None:
    """To spare a build, the packages that the recipe asks of conda do not go back."""
    limited = request._replace(
        sources=[lock.source] if lock.source else [],
        updates=[*request.updates, f"python {minor_version(python)}.*"],
        quick=True,
    )
    try:
        older = solve_conda(indexes, limited).lock
    except Unsatisfiable:
        return None
    asked = (asked_for(lock) - {"python", "pip"}) & lock.conda.keys() & older.conda.keys()
    stay = all(older.conda[name].version == lock.conda[name].version for name in asked)
    return (limited, older) if stay or may_downgrade else None
