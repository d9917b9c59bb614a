"""Which of a package's dependencies apply in a solution: `when` (CEP 43) and extras (CEP 44)."""

import re
from collections.abc import Iterable, Mapping

from rattler import PackageRecord

from envbuild.model.specs import spec_name
from envbuild.solve.conda.records import matcher

# A spec, whose own brackets may hold anything, or one of the parentheses that group specs.
_TOKEN = re.compile(r"[()]|[^\s()\[]+(?:\[(?:[^\[\]]|\[[^\]]*\])*\])?")


def applies(spec: str, solution: Mapping[str, PackageRecord]) -> bool:
    """`solution` includes the virtual packages."""
    condition = matcher(spec).condition if "when" in spec else None
    return not condition or _either(_TOKEN.findall(condition)[::-1], solution)


def applied_dependencies(
    roots: Iterable[str], solution: Mapping[str, PackageRecord]
) -> dict[str, list[str]]:
    """Each package's dependencies that apply, with those of the extras that are asked of it."""
    applied = {
        name: [spec for spec in record.depends if applies(spec, solution)]
        for name, record in solution.items()
    }
    pending = [spec for spec in roots if applies(spec, solution)]
    pending += [spec for specs in applied.values() for spec in specs]
    while pending:
        spec = pending.pop()
        if "extras" in spec and (name := spec_name(spec)) in solution:
            offered = solution[name].extra_depends
            more = [each for extra in matcher(spec).extras or () for each in offered.get(extra, ())]
            more = [each for each in more if each not in applied[name] and applies(each, solution)]
            applied[name] += more
            pending += more
    return applied


def _either(tokens: list[str], solution: Mapping[str, PackageRecord]) -> bool:
    """Reads `tokens` from their end, up to the parenthesis that closes this group."""
    alternatives = [True]
    while tokens and (token := tokens.pop()) != ")":
        if token == "or":
            alternatives.append(True)
        elif token == "(":
            alternatives[-1] &= _either(tokens, solution)
        elif token != "and":
            record = solution.get(spec_name(token))
            alternatives[-1] &= record is not None and matcher(token).matches(record)
    return any(alternatives)
