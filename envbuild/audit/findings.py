"""Comparing the distributions of one stack with the advisories."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from envbuild.audit.contents import Distribution, Installation, StackContents
from envbuild.audit.database import Database
from envbuild.audit.osv import Advisory, Verdict, latest_fix
from envbuild.lock.model import Package
from envbuild.lock.stored import StoredLock
from envbuild.model.checks import AuditSettings

NOT_PYTHON = "it ships no Python distribution, and OSV has no records for conda packages"
UNREAD = "its files were not seen, so a distribution that it bundles is not judged"


class Finding(NamedTuple):
    """One vulnerability in one distribution of a stack.

    `package` is the locked one, which ships `distribution`. `waived` is the recipe's reason. `path`
    locates a distribution that is bundled or was installed by hand. `prefix` is the environment, if
    one was read, and `in_service` says why a generation counts as published.
    """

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
    path: str = ""
    prefix: str | None = None
    in_service: str = ""


class NotCovered(NamedTuple):
    """A package that the audit could not judge, and why."""

    recipe: str
    variant: str
    package: str
    version: str
    reason: str


class AuditedLock(NamedTuple):
    """A lock to audit, with its waivers. `in_service` is as in `Finding`."""

    stored: StoredLock
    settings: AuditSettings
    in_service: str = ""


class _Vulnerability(NamedTuple):
    """The records that describe one vulnerability under its various names."""

    names: set[str]
    records: list[tuple[Advisory, Verdict]]


def audit_lock(
    audited: AuditedLock, contents: StackContents, database: Database
) -> Iterator[Finding | NotCovered]:
    """Yield a stack's vulnerabilities, and each part of it that could not be judged."""
    stored, place = audited.stored, contents.installation

    def gap(named: Package | Distribution, reason: str) -> NotCovered:
        return NotCovered(stored.stack.name, stored.variant.text, named.name, named.version, reason)

    suppliers = {each.package.name for each in contents.distributions if each.package}
    yield from (gap(p, NOT_PYTHON) for n, p in stored.lock.conda.items() if n not in suppliers)
    yield from (gap(package, UNREAD) for package in contents.unread if package.name in suppliers)
    for each in contents.distributions:
        named, advisories = each.package or each, database.by_distribution.get(each.name, ())
        if (version := _release(each.version, named.version if not each.path else "")) is None:
            if not each.path:
                yield gap(named, f"its version '{each.version}' cannot be compared")
            elif advisories:
                yield gap(named, f"{each.path} has no version that can be compared")
            continue
        if each.package and each.package.commit and not each.path:
            yield gap(named, "it is a git commit, and is judged only by the version that it states")
        verdicts = [(advisory, _judge(advisory, each.name, version)) for advisory in advisories]
        not_cleared = [pair for pair in verdicts if pair[1].is_affected is not False]
        for vulnerability in _group_by_alias(not_cleared):
            if any(verdict.is_affected for _, verdict in vulnerability.records):
                yield _finding(audited, place, each, version, vulnerability)
            else:
                advisory, _ = vulnerability.records[0]
                yield gap(named, f"{advisory.id} names no versions that can be compared")


def _release(stated: str, packaged: str) -> Version | None:
    """Return the upstream release of a version, or None if it cannot be parsed.

    A packager's 2.1.0.post100 or 2.1.0+cpu has the vulnerabilities of 2.1.0.
    """
    try:
        version = Version(stated)
    except InvalidVersion:
        return None
    return Version(version.base_version if version.base_version == packaged else version.public)


def _judge(advisory: Advisory, distribution: str, version: Version) -> Verdict:
    verdicts = [a.judge(version) for a in advisory.affected if a.distribution == distribution]
    if hits := [verdict.fixed for verdict in verdicts if verdict.is_affected]:
        return Verdict(True, latest_fix(hits))
    return Verdict(None) if Verdict(None) in verdicts else Verdict(False)


def _group_by_alias(records: list[tuple[Advisory, Verdict]]) -> list[_Vulnerability]:
    """Join the records that share a name, directly or through another record."""
    groups: dict[int, _Vulnerability] = {}
    group_of: dict[str, int] = {}
    for number, (advisory, verdict) in enumerate(records):
        joined = _Vulnerability(advisory.names, [])
        for earlier in sorted({group_of[name] for name in advisory.names if name in group_of}):
            group = groups.pop(earlier)
            joined.names.update(group.names)
            joined.records.extend(group.records)
        joined.records.append((advisory, verdict))
        groups[number] = joined
        group_of |= dict.fromkeys(joined.names, number)
    return list(groups.values())


def _finding(
    audited: AuditedLock,
    place: Installation,
    held: Distribution,
    version: Version,
    vulnerability: _Vulnerability,
) -> Finding:
    hits = [
        (advisory, verdict) for advisory, verdict in vulnerability.records if verdict.is_affected
    ]
    fixes: list[str | None] = [verdict.fixed for _, verdict in hits if verdict.fixed]
    fixed, first = latest_fix(fixes) if fixes else None, hits[0][0]
    names = {name.upper() for name in vulnerability.names}
    package, prefix = held.package or held, place.prefix
    return Finding(
        recipe=audited.stored.stack.name,
        variant=audited.stored.variant.text,
        package=package.name,
        version=package.version,
        id=first.id,
        fixed=fixed,
        distribution=held.name,
        aliases=sorted(vulnerability.names - {first.id}),
        summary=first.summary,
        remedy=_remedy(audited.stored, place, held, version, fixed) if fixed else "",
        waived=next((w.reason for w in audited.settings.waive if w.id.upper() in names), ""),
        path=held.path,
        prefix=str(prefix.path) if prefix else None,
        in_service=audited.in_service,
    )


def _remedy(
    stored: StoredLock, place: Installation, held: Distribution, version: Version, fixed: str
) -> str:
    """Return the command that brings in a fixed version."""
    if (package := held.package) is None:
        return shlex.join(["pip", "install", f"{held.name}>={fixed}"])
    is_same_version = not held.path and (
        package.manager == "pip" or _release(package.version, package.version) == version
    )
    wanted = package.name + (f">={fixed}" if is_same_version else "")
    if not (place.prefix and place.base):
        return _update_command(stored, wanted)
    layer = ["envbuild", "extend", str(place.prefix.path.parent)]
    if package.key in {p.key for p in place.base.stored_lock.lock.packages}:
        return shlex.join([*layer, "--rebase"])
    newer = wanted if is_same_version else f"{package.name}>{package.version}"
    return shlex.join([*layer, f"--{package.manager}", newer])


def _update_command(stored: StoredLock, wanted: str) -> str:
    stack, target = stored.stack, stored.stack.target
    words = ["envbuild", "lock", stack.name]
    words += ["--target", target.name] if target.name else ["--arch", target.arch]
    words += ["--python", stack.python] if stack.python else []
    return shlex.join([*words, *stack.accelerator.option.split(), "--update", wanted])
