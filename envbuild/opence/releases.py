"""`envbuild releases`: which Open-CE releases the sources hold, and in which variants."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import zip_longest
from typing import NamedTuple

from envbuild.config.channels import RELEASE
from envbuild.errors import BadInput, DownloadFailed, Unsatisfiable
from envbuild.fetch import http
from envbuild.fetch.directories import subdirectories
from envbuild.fetch.fetcher import Fetcher
from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import FRAMEWORKS
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import SUBDIRS, parse_arch
from envbuild.opence.available_builds import (
    AvailableBuild,
    available_builds,
    by_variant,
    of_release,
)
from envbuild.solve.conda.pool import Indexes
from envbuild.util.urls import Location
from envbuild.util.versions import numbers

# Stands for the builds in a mixed channel that belong to no release that the table knows.
UNKNOWN = "unknown"


class ReleaseBuild(NamedTuple):
    python: str | None
    cuda: str
    frameworks: dict[str, str]


class Release(NamedTuple):
    release: str
    source: str
    arch: str
    builds: list[ReleaseBuild]


def releases(
    fetcher: Fetcher, release: str | None, arches: Sequence[str], source: str | None
) -> list[Release]:
    """Ask the sources. If one does not answer, the error's result holds what the others said."""
    wanted = release and release.strip().lower().removeprefix("opence-")
    if wanted is not None and not re.fullmatch(opence.RELEASE_NAME, wanted):
        raise BadInput(f"'{release}' is not the name of a release", hint="write it like 1.9.1")
    chosen = list(dict.fromkeys(map(parse_arch, arches))) or list(SUBDIRS)
    sources = [source] if source else opence.SOURCES
    found: list[Release] = []
    outages: list[DownloadFailed] = []
    with closing(Indexes(fetcher)) as indexes:
        for each in sources:
            with fetcher.reporter.progress(f"Asking {each}", 1):
                found += _ask(indexes, each, wanted, chosen, outages)
    found.sort(
        key=lambda each: (not numbers(each.release), numbers(each.release)[:3], each.release)
    )
    if outages:
        message = "\n".join(dict.fromkeys(outage.message for outage in outages))
        raise DownloadFailed(message, hint=outages[0].hint, result=found)
    if wanted and not found:
        raise Unsatisfiable(
            f"there is no Open-CE {wanted} for {', '.join(chosen)} at {' or '.join(sources)}",
            hint="`envbuild releases` lists those that there are",
            result=found,
        )
    return found


def _ask(
    indexes: Indexes,
    source: str,
    wanted: str | None,
    arches: list[str],
    outages: list[DownloadFailed],
) -> Iterator[Release]:
    """Yield the releases of one source, and add its outages to the list."""
    known = indexes.fetcher.channels

    def builds_at(release: str, arch: str) -> list[AvailableBuild] | None:
        channel = known.resolve(known.for_release(source, release))
        try:
            return available_builds(indexes.pool([channel], SUBDIRS[arch]), release)
        except DownloadFailed as outage:
            outages.append(outage)
            return None

    if known.for_release(source, UNKNOWN) == source:
        for arch in arches:
            for name, own in _unmixed(builds_at(UNKNOWN, arch) or []):
                if own and wanted in (None, name):
                    yield Release(name, source, arch, _builds(own, every_version=name == UNKNOWN))
        return
    for name in [wanted] if wanted else _listed(indexes, source, outages):
        for arch in arches:
            if (found := builds_at(name, arch)) is None:
                break
            if found:
                yield Release(name, source, arch, _builds(found, every_version=False))


def _listed(indexes: Indexes, source: str, outages: list[DownloadFailed]) -> list[str]:
    """Return the releases in the source's parent directory, or the known ones if it shows none."""
    fetcher, entry = indexes.fetcher, indexes.fetcher.channels.entries[source]
    reasons: dict[Location, http.Failure] = {}
    names: set[str] = set()
    for template in (location.text for location in entry.locations):
        before, _, after = (template if RELEASE in template else f"{template}/{RELEASE}").partition(
            RELEASE
        )
        parent, _, start = before.rpartition("/")
        form = f"{re.escape(start)}({opence.RELEASE_NAME}){re.escape(after.partition('/')[0])}"
        try:
            listed = subdirectories(fetcher, Location(parent))
        except http.Failure as failure:
            reasons[Location(parent)] = failure
            continue
        if names := {found[1] for name in listed if (found := re.fullmatch(form, name))}:
            return sorted(names)
    # A server that refuses to list a directory still serves what is in it.
    if any(failure.status not in (403, 404, 405, 410) for failure in reasons.values()):
        hint = "name a release" if fetcher.offline else http.WAYS_ON
        outages.append(http.failed(f"cannot list the releases of {source}:", reasons, hint))
        return []
    fetcher.reporter.notice(
        f"{source} shows no list of releases, so only known ones are looked for"
    )
    return list(opence.table())


def _unmixed(available: list[AvailableBuild]) -> Iterator[tuple[str, list[AvailableBuild]]]:
    """Split a mixed channel's builds into the table's releases, and then the rest."""
    left = dict.fromkeys(available)
    for name in opence.table():
        own = of_release(available, name)
        for each in own:
            left.pop(each, None)
        yield name, own
    yield UNKNOWN, list(left)


def _builds(available: Iterable[AvailableBuild], *, every_version: bool) -> list[ReleaseBuild]:
    """Return each variant's newest versions, which `lock` takes, or a row for each version."""
    builds = []
    for (python, cuda), found in by_variant(available).items():
        names = [name for name in FRAMEWORKS if name in found]
        versions = [dict.fromkeys(each.version for each in found[name]) for name in names]
        for row in list(zip_longest(*versions))[: None if every_version else 1]:
            frameworks = {name: v for name, v in zip(names, row, strict=True) if v}
            builds.append(ReleaseBuild(python, cuda, frameworks))
    return sorted(builds, key=lambda b: (b.cuda == CPU, numbers(b.cuda), numbers(b.python or "")))
