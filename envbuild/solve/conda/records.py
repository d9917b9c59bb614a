"""py-rattler's records: their dependencies, and how they become a lock's packages and back."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timezone
from itertools import chain
from urllib.parse import urljoin, urlsplit

from rattler import BuildString, PackageRecord, RepoDataRecord

from envbuild.config.channels import Channel
from envbuild.fetch.index_files import ALIAS_ORIGIN
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.lock.model import Package
from envbuild.model.specs import CondaSpec

# A spec, whose own brackets may hold anything, or one of the parentheses that group specs.
_TOKEN = re.compile(r"[()]|[^\s()\[]+(?:\[(?:[^\[\]]|\[[^\]]*\])*\])?")


def dependencies_of(record: PackageRecord) -> list[CondaSpec]:
    return list(map(CondaSpec.of, record.depends))


def dependency_names(record: PackageRecord) -> list[str]:
    return list(map(CondaSpec.name_in, record.depends))


def locked_dependencies(package: Package) -> list[CondaSpec]:
    """Return the dependencies that a lock records for a conda package."""
    return [CondaSpec.of(f"{name} {at}".strip()) for name, at in package.dependencies.items()]


def unreadable_spec(record: PackageRecord) -> str | None:
    """Return a spec that makes the solver pass over this record without a word, if it has one."""
    specs = chain(record.depends, record.constrains, *record.extra_depends.values())
    return next((spec for spec in specs if not CondaSpec.of(spec).is_readable), None)


def to_package(
    record: RepoDataRecord,
    channel: Channel,
    solved: Collection[str],
    applied: Iterable[CondaSpec] | None = None,
) -> Package:
    """Return a record as a lock's package. `solved` are the names in its solution.

    `applied` are the dependencies that apply there. Without them, a conditional dependency is
    taken to apply if the solution has its name.
    """
    if applied is None:
        applied = (s for s in dependencies_of(record) if s.name in solved or s.is_unconditional)
    conditions: dict[str, list[str]] = {}
    for spec in applied:
        name, condition = spec.name, spec.condition
        if "[" in condition or re.search(r"[,|<>=] |\w=", condition):
            condition = f"{spec.match_spec.version or '*'} {spec.match_spec.build or ''}"
        conditions.setdefault(name, []).append(condition.strip())
    url = real_url(record, channel)
    base, folder, _ = url.rsplit("/", 2)
    is_in_channel = base == channel.url and (folder == "noarch" or folder in SUBDIRS.values())
    moment = record.timestamp
    return Package(
        name=record.name.normalized,
        version=str(record.version),
        manager="conda",
        url=url,
        dependencies={name: _merged(stated) for name, stated in sorted(conditions.items())},
        sha256=record.sha256.hex() if record.sha256 else None,
        md5=record.md5.hex() if record.md5 else None,
        build=str(record.build),
        channel=channel.name,
        size=record.size,
        license=record.license or None,
        build_number=record.build_number,
        constrains=tuple(record.constrains),
        timestamp=round(moment.timestamp() * 1000) if moment else None,
        track_features=tuple(record.track_features),
        flags=tuple(record.flags),
        index_subdir=None if is_in_channel else record.subdir,
        python_site_packages_path=record.python_site_packages_path,
    )


def to_record(package: Package, alias: str = "file:///lock") -> RepoDataRecord:
    """Return a lock's package as a record. A solve sees its channel under `alias`."""
    moment = package.timestamp
    record = PackageRecord(
        package.name,
        package.version,
        BuildString.new_unchecked(package.build),
        package.build_number,
        package.subdir,
        depends=[spec.text for spec in locked_dependencies(package)],
        constrains=list(package.constrains),
        sha256=bytes.fromhex(package.sha256) if package.sha256 else None,
        md5=bytes.fromhex(package.md5) if package.md5 else None,
        size=package.size,
        license=package.license,
        timestamp=datetime.fromtimestamp(moment / 1000, timezone.utc) if moment else None,
        track_features=list(package.track_features),
        flags=list(package.flags),
        python_site_packages_path=package.python_site_packages_path,
    )
    url = f"{alias}/{package.subdir}/{package.url.rpartition('/')[2]}"
    return RepoDataRecord(record, package.filename, url, f"{alias}/")


def real_url(record: RepoDataRecord, channel: Channel) -> str:
    """Return a record's true URL. An index's `base_url` may lead out of its channel or its host."""
    url, alias = record.url, str(record.channel).rstrip("/")
    if url.startswith(f"{alias}/"):
        return channel.url + url.removeprefix(alias)
    if not url.startswith((ALIAS_ORIGIN, "file:")):
        return url
    is_rooted = not url.startswith(alias.rsplit("/", 2)[0].rstrip("/") + "/")
    path = urlsplit(url).path
    return urljoin(
        f"{channel.url}/", path if is_rooted else posixpath.relpath(path, urlsplit(alias).path)
    )


def _merged(conditions: list[str]) -> str:
    """Join the conditions on a dependency that a record names twice. A lock has one line for it."""
    distinct = [c for c in dict.fromkeys(conditions) if c not in ("", "*")]
    if len(distinct) < 2:
        return "".join(distinct)
    parts = [condition.partition(" ") for condition in distinct]
    versions = dict.fromkeys(f"({v})" if "|" in v else v for v, _, _ in parts if v != "*")
    build = max((build for _, _, build in parts), key=len)
    return f"{','.join(versions) or '*'} {build}".strip()


def applies(spec: CondaSpec, solution: Mapping[str, PackageRecord]) -> bool:
    """Return whether a spec's `when` (CEP 43) holds. `solution` includes the virtual packages."""
    condition = spec.match_spec.condition if "when" in spec.text else None
    return not condition or _either(_TOKEN.findall(condition)[::-1], solution)


def applied_dependencies(
    roots: Iterable[CondaSpec], solution: Mapping[str, PackageRecord]
) -> dict[str, list[CondaSpec]]:
    """Return each package's dependencies that apply, with those of its extras (CEP 44) in use."""
    applied = {
        name: [spec for spec in dependencies_of(record) if applies(spec, solution)]
        for name, record in solution.items()
    }
    pending = [spec for spec in roots if applies(spec, solution)]
    pending += [spec for specs in applied.values() for spec in specs]
    while pending:
        spec = pending.pop()
        if "extras" not in spec.text or spec.name not in solution:
            continue
        for extra in spec.match_spec.extras or ():
            for more in map(CondaSpec.of, solution[spec.name].extra_depends.get(extra, ())):
                if more not in applied[spec.name] and applies(more, solution):
                    applied[spec.name].append(more)
                    pending.append(more)
    return applied


def _either(tokens: list[str], solution: Mapping[str, PackageRecord]) -> bool:
    """Evaluate one group of a condition, taking `tokens` from their end up to its parenthesis."""
    alternatives = [True]
    while tokens and (token := tokens.pop()) != ")":
        if token == "or":
            alternatives.append(True)
        elif token == "(":
            alternatives[-1] &= _either(tokens, solution)
        elif token != "and":
            spec = CondaSpec.of(token)
            record = solution.get(spec.name)
            alternatives[-1] &= record is not None and spec.match_spec.matches(record)
    return any(alternatives)
