"""Why a solve failed, with the cause first."""

import re
from contextlib import suppress
from datetime import datetime

from envbuild.errors import EnvbuildError, abridge, nearest
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.model.specs import split_channel
from envbuild.solve.conda.explain.clash import find_clash
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.problem import Need, Problem


def explain(problem: Problem, indexes: Indexes) -> list[str]:
    required = [need for need in problem.needs if not need.is_constraint]
    if absent := [line for need in required if (line := _absence(problem, need, indexes))]:
        return absent
    core = _smallest_failing(problem)
    lines = find_clash(problem, core)
    labels = list(dict.fromkeys(need.label for need in core))
    if lines is None:
        if len(labels) == 1:
            return [f"no build of {labels[0]} can have all its dependencies (-v shows each)"]
        return [f"these cannot be installed together: {'; '.join(labels)}"]
    if lacking := re.match(r"no channel has (?:one of \(')?([\w.+-]+)", lines[0]):
        lines[0] += _elsewhere(problem, lacking[1], indexes)
    unmentioned = [label for label in labels if label not in "\n".join(lines)]
    return lines + ([f"  given {' and '.join(unmentioned)}"] if unmentioned else [])


def _absence(problem: Problem, need: Need, indexes: Indexes) -> str | None:
    if matching := problem.candidates(need.spec):
        cutoff = problem.stack.exclude_newer
        moment = datetime.fromisoformat(cutoff) if cutoff else None
        if moment and all(r.timestamp and r.timestamp > moment for r in matching):
            return f"every build of {need.label} is newer than exclude_newer ({moment:%Y-%m-%d})"
        return None
    pool = problem.pool
    channel = split_channel(need.spec)[0]
    searched = channel or ", ".join(channel.name for channel in pool.channels)
    place = problem.stack.places.get(need.label)
    line = f"{need.label}{f' ({place})' if place else ''} is not in {searched} for {pool.subdir}"
    elsewhere = _elsewhere(problem, need.spec, indexes)
    if others := problem.candidates(f"{channel}::{need.name}" if channel else need.name):
        versions = [str(v) for v in sorted({record.version for record in others}, reverse=True)]
        return f"{line}, which has {abridge(versions, 8)}{elsewhere}"
    if (
        not elsewhere
        and not pool.records(need.name)
        and (match := nearest(need.name, pool.names()))
    ):
        return f"{line}; did you mean '{match}'?"
    return line + elsewhere


def _elsewhere(problem: Problem, spec: str, indexes: Indexes) -> str:
    found = []
    for subdir in SUBDIRS.values():
        with suppress(EnvbuildError):  # This only adds to a message.
            if subdir != problem.pool.subdir:
                other = problem._replace(pool=indexes.pool(problem.pool.channels, subdir))
                found += [subdir] if other.candidates(spec) else []
    if not found or problem.candidates(spec):
        return ""
    return f"; it exists for {' and '.join(found)}"


def _smallest_failing(problem: Problem) -> list[Need]:
    """Drop needs, in halves and then one by one, for as long as the rest still fails."""
    core = list(problem.needs)
    size = max(len(core) // 2, 1)
    while size:
        start = 0
        while start < len(core):
            rest = core[:start] + core[start + size :]
            if rest and not problem._replace(needs=tuple(rest)).has_solution():
                core = rest
            else:
                start += size
        size //= 2
    return core
