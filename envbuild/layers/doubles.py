"""New conda packages that the base already has from pip. conda's solve knows nothing of those."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.model import Lock, Package
from envbuild.model.specs import spec_name
from envbuild.solve import closure
from envbuild.solve.conda.records import depends_of, matcher, to_record
from envbuild.solve.pip.provided import as_version, conda_distributions


class Double(NamedTuple):
    conda: Package
    pip: Package


class Doubles(NamedTuple):
    """pip's package can stand for each of `spare`. Those of `hiding` have another version."""

    spare: set[str]
    hiding: list[Double]


def find_doubles(fetcher: Fetcher, solved: Lock, base: Lock) -> Doubles:
    new = tuple(package for package in solved.packages if package.name not in base.conda)
    supplied = conda_distributions(fetcher, replace(solved, packages=new)) if base.pip else {}
    counts = Counter(supplier for supplier, _ in supplied.values())
    doubles = [
        (Double(solved.conda[supplier], base.pip[name]), version)
        for name, (supplier, version) in supplied.items()
        if name in base.pip
    ]
    # Others may link to a compiled package's libraries, which a wheel keeps elsewhere.
    pure = {d.conda.name: d for d, _ in doubles if d.conda.subdir == "noarch"}
    asked = set(map(spec_name, solved.stack.dependencies))
    needs = [spec for package in new if package.name not in pure for spec in depends_of(package)]
    spare = {
        name
        for name, double in pure.items()
        if name not in asked and counts[name] == 1 and _meets(double, needs)
    }
    differing = (d for d, version in doubles if as_version(version) != as_version(d.pip.version))
    return Doubles(spare, [double for double in differing if double.conda.name not in spare])


def _meets(double: Double, needs: list[str]) -> bool:
    record = to_record(double.conda._replace(version=double.pip.version))
    ours = (spec for spec in needs if spec_name(spec) == double.conda.name)
    return all(matcher(spec).matches(record) for spec in ours)


def without_spare(solved: Lock, spare: set[str], base: Lock) -> Lock:
    """Less those packages, and what only they needed."""
    if not spare:
        return solved
    packages = (
        p._replace(dependencies={n: at for n, at in p.dependencies.items() if n not in spare})
        for p in solved.packages
    )
    lock = replace(solved, packages=tuple(packages))
    roots = [*base.conda, *map(spec_name, (*lock.stack.dependencies, *lock.implied))]
    gone = set(closure.unneeded(lock, roots, []))
    return replace(lock, packages=tuple(p for p in lock.packages if p.name not in gone))
