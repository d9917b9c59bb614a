"""Finding the two requirements that cannot both hold, each with the chain that leads to it."""

from collections import deque
from typing import NamedTuple

from rattler import BuildString, PackageRecord, RepoDataRecord

from envbuild.errors import abridge
from envbuild.model.specs import spec_name
from envbuild.solve.conda.problem import Need, Problem, virtual_packages
from envbuild.solve.conda.records import matcher

_MAX_DEPTH = 5
_MAX_DEMANDS = 600


class _Demand(NamedTuple):
    """Every way to meet the chain's first step needs `name` to match one of `specs`."""

    chain: tuple[str, ...]
    name: str
    specs: tuple[str, ...]
    is_constraint: bool

    def __str__(self) -> str:
        return " -> ".join(self.chain)


def find_clash(problem: Problem, needs: list[Need]) -> list[str] | None:
    """Follow what each need forces, breadth first, until two demands exclude each other."""
    pending = deque(_Demand((n.label,), n.name, (n.spec,), n.is_constraint) for n in needs)
    limits = [need for need in needs if need.is_constraint]
    seen: dict[str, list[tuple[_Demand, set[str]]]] = {}
    for _ in range(_MAX_DEMANDS):
        if not pending:
            break
        demand = pending.popleft()
        if demand.name.startswith("__"):
            if lines := _against_target(problem, demand):
                return lines
            continue
        earlier = seen.setdefault(demand.name, [])
        if any(other.specs == demand.specs for other, _ in earlier):
            continue
        records = {r.url: r for spec in demand.specs for r in problem.candidates(spec)}
        if not records and not demand.is_constraint:
            return [
                f"no channel has {_any_of(demand.specs)} for {problem.pool.subdir}",
                f"  {demand}",
            ]
        for other, allowed in earlier:
            if allowed.isdisjoint(records) and not (demand.is_constraint and other.is_constraint):
                return [f"two requirements clash on {demand.name}:", f"  {other}", f"  {demand}"]
        earlier.append((demand, set(records)))
        if not demand.is_constraint and len(demand.chain) < _MAX_DEPTH:
            mine = [matcher(limit.spec) for limit in limits if limit.name == demand.name]
            usable = [r for r in records.values() if all(limit.matches(r) for limit in mine)]
            pending += _forced(problem, demand, usable or list(records.values()))
    return None


def _forced(problem: Problem, demand: _Demand, records: list[RepoDataRecord]) -> list[_Demand]:
    channels = ", ".join(dict.fromkeys(problem.pool.channel_of(r).name for r in records))
    chain = (*demand.chain[:-1], f"{demand.chain[-1]} [{channels}]")
    forced = []
    for is_constraint in (False, True):
        stated = [
            {
                spec_name(spec): spec
                for spec in sorted(r.constrains if is_constraint else r.depends, key=len)
            }
            for r in records
        ]
        for name in sorted(set(stated[0]).intersection(*stated)):
            specs = tuple(sorted({specs[name] for specs in stated}))
            forced.append(_Demand((*chain, _any_of(specs)), name, specs, is_constraint))
    return forced


def _against_target(problem: Problem, demand: _Demand) -> list[str] | None:
    has = virtual_packages(problem.stack).get(demand.name)
    what = demand.name.lstrip("_")
    if has is None:
        if demand.is_constraint:
            return None
        fact = "this is a CPU variant" if what == "cuda" else f"the target is not {what}"
    else:
        record = PackageRecord(demand.name, has[0], BuildString(has[1]), 0, "noarch")
        if any(matcher(spec).matches(record) for spec in demand.specs):
            return None
        fact = f"the target has {what} {has[what == 'archspec'].removesuffix('.999')}"
    return [f"{_any_of(demand.specs)} is needed, and {fact}:", f"  {demand}"]


def _any_of(specs: tuple[str, ...]) -> str:
    return specs[0] if len(specs) == 1 else f"one of {abridge((f'`{s}`' for s in specs), 3)}"
