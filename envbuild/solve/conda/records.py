"""Between py-rattler's specs and records, and the packages of a lock."""

import posixpath
import re
from collections.abc import Collection, Iterable
from datetime import datetime, timezone
from functools import lru_cache
from itertools import chain
from urllib.parse import urljoin, urlsplit

from rattler import BuildString, MatchSpec, PackageRecord, RepoDataRecord, Version, VersionSpec

from envbuild.config.channels import Channel
from envbuild.errors import BadInput, Place
from envbuild.fetch.index_files import ALIAS_ORIGIN
from envbuild.knowledge.platforms import SUBDIRS
from envbuild.lock.model import Package
from envbuild.model.specs import SPEC_HINT, as_conda_reads, spec_condition, spec_name, split_channel


@lru_cache(maxsize=1 << 16)
def matcher(spec: str) -> MatchSpec:
    """A spec without its channel."""
    return MatchSpec(as_conda_reads(split_channel(spec)[1]))


@lru_cache(maxsize=1 << 16)
def parsed(spec: str) -> MatchSpec | None:
    """A spec of a channel's, which may be one that py-rattler cannot read."""
    try:
        return matcher(spec)
    except Exception:  # py-rattler's errors share no base class.
        return None


def unreadable_spec(record: PackageRecord) -> str | None:
    """The solver passes over a record with a spec that it cannot read, and says nothing."""
    specs = chain(record.depends, record.constrains, *record.extra_depends.values())
    return next((spec for spec in specs if not parsed(spec)), None)


def admits(spec: str, version: str) -> bool:
    """Whether the spec allows this version, in whatever build."""
    wanted = parsed(spec)
    return wanted is not None and VersionSpec(wanted.version or "*").matches(Version(version))


def check_spec(spec: str, place: Place | None) -> None:
    try:
        build = matcher(spec).build
    except Exception as error:  # py-rattler's errors share no base class.
        raise BadInput(
            f"'{spec}' is not a conda spec: {error}", place=place, hint=SPEC_HINT
        ) from None
    # The lenient parser takes whatever follows a blank for a build string.
    if build and not re.fullmatch(r"[\w.*+]+|\^.*\$", build):
        raise BadInput(
            f"'{spec}' is not a conda spec: '{build}' would be its build string",
            place=place,
            hint="join version conditions with a comma, as in `numpy >=1.19,<2`",
        )


def depends_of(package: Package) -> list[str]:
    return [f"{name} {condition}".strip() for name, condition in package.dependencies.items()]


def dependency_names(record: PackageRecord) -> list[str]:
    return [spec_name(spec) for spec in record.depends]


def to_package(
    record: RepoDataRecord,
    channel: Channel,
    solved: Collection[str],
    applied: Iterable[str] | None = None,
) -> Package:
    """`applied` are the dependencies that apply in the solution, whose names are `solved`.

    Without them, a conditional dependency is taken to apply if the solution has its name.
    """
    if applied is None:
        applied = (s for s in record.depends if spec_name(s) in solved or not matcher(s).condition)
    conditions: dict[str, list[str]] = {}
    for spec in applied:
        name, condition = spec_name(spec), spec_condition(spec)
        if "[" in condition or re.search(r"[,|<>=] |\w=", condition):
            condition = f"{matcher(spec).version or '*'} {matcher(spec).build or ''}"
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
    """`alias` is the address under which a solve sees the package's channel."""
    moment = package.timestamp
    record = PackageRecord(
        package.name,
        package.version,
        BuildString.new_unchecked(package.build),
        package.build_number,
        package.subdir,
        depends=depends_of(package),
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
    """An index's `base_url` may lead out of its channel, or to another host."""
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
    """Many records name a dependency twice, and the lock has one line for each name."""
    distinct = [c for c in dict.fromkeys(conditions) if c not in ("", "*")]
    if len(distinct) < 2:
        return "".join(distinct)
    parts = [condition.partition(" ") for condition in distinct]
    versions = dict.fromkeys(f"({v})" if "|" in v else v for v, _, _ in parts if v != "*")
    build = max((build for _, _, build in parts), key=len)
    return f"{','.join(versions) or '*'} {build}".strip()
