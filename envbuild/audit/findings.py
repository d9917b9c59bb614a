"""Holding the distributions of one lock against the advisories."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from envbuild.audit.database import Database
from envbuild.audit.osv import Advisory, Verdict, latest_fix
from envbuild.lock.model import Package
from envbuild.lock.stored import StoredLock
from envbuild.model.audit import AuditSettings

NOT_PYTHON = "it ships no Python distribution, and OSV has no records for conda packages"


class Finding(NamedTuple):
    """`package` is the locked one, which ships `distribution`. `waived` is the recipe's reason."""

    recipe: str
    variant: str
    package: str
    version: str
    id: str
    fixed: str | None
    distribution: str
    aliases: list[str]
    summary: str
    remedy: str
    waived: str


class NotCovered(NamedTuple):
    recipe: str
    variant: str
    package: str
    version: str
    reason: str


class Subject(NamedTuple):
    """`shipped` maps each distribution of conda's to its package and version."""

    stored: StoredLock
    shipped: dict[str, tuple[str, str]]
    settings: AuditSettings


class _Hole(NamedTuple):
    """The records that describe one vulnerability under its various names."""

    names: set[str]
    records: list[tuple[Advisory, Verdict]]


def examine(subject: Subject, database: Database) -> Iterator[Finding | NotCovered]:
    stored, lock = subject.stored, subject.stored.lock

    def gap(package: Package, reason: str) -> NotCovered:
        return NotCovered(stored.stack.name, stored.variant, package.name, package.version, reason)

    suppliers = {supplier for supplier, _ in subject.shipped.values()}
    yield from (gap(p, NOT_PYTHON) for name, p in lock.conda.items() if name not in suppliers)
    distributions = [(name, lock.conda[by], at) for name, (by, at) in subject.shipped.items()]
    distributions += [(name, package, package.version) for name, package in lock.pip.items()]
    for name, package, stated in sorted(distributions, key=lambda entry: entry[0]):
        if (version := _release(stated, package)) is None:
            yield gap(package, f"its version '{stated}' cannot be compared")
            continue
        if package.commit:
            yield gap(
                package, "it is a git commit, and is judged only by the version that it states"
            )
        verdicts = [(a, _judge(a, name, version)) for a in database.by_distribution.get(name, ())]
        for hole in _holes([pair for pair in verdicts if pair[1].is_affected is not False]):
            if any(verdict.is_affected for _, verdict in hole.records):
                yield _finding(subject, package, name, version, hole)
            else:
                yield gap(
                    package, f"{hole.records[0][0].id} names no versions that can be compared"
                )


def _release(stated: str, package: Package) -> Version | None:
    """A packager's 2.1.0.post100 or 2.1.0+cpu has the holes of 2.1.0."""
    try:
        version = Version(stated)
    except InvalidVersion:
        return None
    return Version(
        version.base_version if version.base_version == package.version else version.public
    )


def _judge(advisory: Advisory, distribution: str, version: Version) -> Verdict:
    verdicts = [a.judge(version) for a in advisory.affected if a.distribution == distribution]
    if hits := [verdict.fixed for verdict in verdicts if verdict.is_affected]:
        return Verdict(True, latest_fix(hits))
    return Verdict(None) if Verdict(None) in verdicts else Verdict(False)


def _holes(records: list[tuple[Advisory, Verdict]]) -> list[_Hole]:
    holes: list[_Hole] = []
    for record in records:
        same = [hole for hole in holes if hole.names & record[0].names]
        names = record[0].names.union(*(hole.names for hole in same))
        joined = _Hole(names, [*(each for hole in same for each in hole.records), record])
        holes = [*(hole for hole in holes if hole not in same), joined]
    return holes


def _finding(
    subject: Subject, package: Package, distribution: str, version: Version, hole: _Hole
) -> Finding:
    hits = [(advisory, verdict) for advisory, verdict in hole.records if verdict.is_affected]
    fixes: list[str | None] = [verdict.fixed for _, verdict in hits if verdict.fixed]
    fixed, first = latest_fix(fixes) if fixes else None, hits[0][0]
    names = {name.upper() for name in hole.names}
    is_same_version = package.manager == "pip" or _release(package.version, package) == version
    bound = f">={fixed}" if is_same_version else ""
    return Finding(
        recipe=subject.stored.stack.name,
        variant=subject.stored.variant,
        package=package.name,
        version=package.version,
        id=first.id,
        fixed=fixed,
        distribution=distribution,
        aliases=sorted(hole.names - {first.id}),
        summary=first.summary,
        remedy=_update_command(subject.stored, package, bound) if fixed else "",
        waived=next((w.reason for w in subject.settings.waive if w.id.upper() in names), ""),
    )


def _update_command(stored: StoredLock, package: Package, bound: str) -> str:
    stack, target = stored.stack, stored.stack.target
    words = ["envbuild", "lock", stack.name]
    words += ["--target", target.name] if target.name else ["--arch", target.arch]
    words += ["--python", stack.python] if stack.python else []
    return shlex.join([*words, "--cuda", stack.cuda, "--update", package.name + bound])
