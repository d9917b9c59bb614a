"""Finding the two requirements that cannot both hold, each with the chain that leads to it."""

from collections import deque
from collections.abc import Sequence

from rattler import RepoDataRecord

from envbuild.knowledge.gpus import CPU
from envbuild.model.specs import spec_name
from envbuild.solve.conda.explain.causes import (
    Clash,
    Demand,
    MissingDependency,
    TargetLacks,
    any_of,
)
from envbuild.solve.conda.problem import Need, Problem, virtual_records
from envbuild.solve.conda.records import matcher, parsed

_MAX_DEPTH = 5
_MAX_DEMANDS = 600


def find_clash(
    problem: Problem, needs: Sequence[Need]
) -> Clash | MissingDependency | TargetLacks | None:
    """Follow what each need forces, breadth first, until two demands exclude each other."""
    pending = deque(Demand(n.label, (n.label,), n.name, (n.spec,), n.is_constraint) for n in needs)
    limits = [need for need in needs if need.is_constraint]
    seen: dict[str, list[tuple[Demand, set[str]]]] = {}
    for _ in range(_MAX_DEMANDS):
        if not pending:
            break
        demand = pending.popleft()
        if demand.name.startswith("__"):
            if lack := _against_target(problem, demand):
                return lack
            continue
        earlier = seen.setdefault(demand.name, [])
        if any(other.specs == demand.specs for other, _ in earlier):
            continue
        records = {r.url: r for spec in demand.specs for r in problem.candidates(spec)}
        if not records and not demand.is_constraint:
            return MissingDependency(demand, problem.pool.subdir)
        for other, allowed in earlier:
            if allowed.isdisjoint(records) and not (demand.is_constraint and other.is_constraint):
                return Clash(other, demand)
        earlier.append((demand, set(records)))
        if not demand.is_constraint and len(demand.chain) < _MAX_DEPTH:
            mine = [matcher(limit.spec) for limit in limits if limit.name == demand.name]
            usable = [r for r in records.values() if all(limit.matches(r) for limit in mine)]
            pending += _forced(problem, demand, usable or list(records.values()))
    return None


def _forced(problem: Problem, demand: Demand, records: list[RepoDataRecord]) -> list[Demand]:
    channels = ", ".join(dict.fromkeys(filter(None, map(problem.channel_name, records))))
    chain = (*demand.chain[:-1], demand.chain[-1] + (f" [{channels}]" if channels else ""))
    forced = []
    for is_constraint in (False, True):
        stated = [
            {
                spec_name(spec): spec
                for spec in sorted(r.constrains if is_constraint else r.depends, key=len)
                if _is_unconditional(spec)
            }
            for r in records
        ]
        for name in sorted(set(stated[0]).intersection(*stated)):
            specs = tuple(sorted({specs[name] for specs in stated}))
            forced.append(Demand(demand.root, (*chain, any_of(specs)), name, specs, is_constraint))
    return forced


def _against_target(problem: Problem, demand: Demand) -> TargetLacks | None:
    record = virtual_records(problem.stack).get(demand.name)
    is_cpu_variant = problem.stack.cuda == CPU
    if record is None:
        return None if demand.is_constraint else TargetLacks(demand, None, is_cpu_variant)
    if any(matcher(spec).matches(record) for spec in demand.specs):
        return None
    has = record.build if demand.name == "__archspec" else record.version
    return TargetLacks(demand, str(has).removesuffix(".999"), is_cpu_variant)


def _is_unconditional(spec: str) -> bool:
    wanted = parsed(spec)
    return wanted is not None and not wanted.condition
