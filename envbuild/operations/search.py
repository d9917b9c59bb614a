"""`envbuild search`: the conda builds that match a spec."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from envbuild.config.channels import Channel
from envbuild.config.selection import Selection, named_targets
from envbuild.errors import DownloadFailed, Unsatisfiable, nearest
from envbuild.knowledge.platforms import SUBDIRS, parse_arch
from envbuild.model.recipe import Recipe
from envbuild.model.specs import CondaSpec
from envbuild.operations.context import Context
from envbuild.solve.conda.pool import Indexes, Pool
from envbuild.solve.conda.records import real_url
from envbuild.util import host

_NAME_PATTERN = re.compile(r"[\w.+*-]*")


class FoundPackage(NamedTuple):
    """One build. `arch` is an architecture, or `noarch`."""

    name: str
    version: str
    build: str
    channel: str
    arch: str
    subdir: str
    size: int | None
    depends: list[str]
    url: str


def search(
    context: Context,
    spec: str,
    recipe_name: str | None,
    channel_names: Sequence[str],
    selection: Selection,
) -> list[FoundPackage]:
    """Ask the channels. If one does not answer, the error's result holds what the others have."""
    only, rest = CondaSpec(spec).channel, CondaSpec(spec).without_channel
    condition = _NAME_PATTERN.sub("", rest, count=1)
    pattern = rest.removesuffix(condition).lower()
    CondaSpec.parse(pattern.replace("*", "x") + condition).check()
    recipe = context.files.recipes.load(recipe_name) if recipe_name else Recipe(name="")
    names = [only] if only else channel_names or _channels_of(context, recipe)
    channels = [context.files.channels.resolve(name) for name in dict.fromkeys(names)]
    subdirs = _subdirs(context, recipe, selection)
    found: dict[str, FoundPackage] = {}
    outages: dict[str, DownloadFailed] = {}
    with closing(Indexes(context.fetcher)) as indexes:
        pools = list(_pools(indexes, channels, subdirs, outages))
        for pool in pools:
            found |= {each.url: each for each in _matching(pool, pattern, condition)}
        if not found and not outages:
            raise _no_match(spec, pattern, pools)
    if outages:
        message = "\n".join(outage.message for outage in outages.values())
        raise DownloadFailed(
            message, hint=next(iter(outages.values())).hint, result=[*found.values()]
        )
    return list(found.values())


def _channels_of(context: Context, recipe: Recipe) -> list[str]:
    known, release = context.files.channels, recipe.opence
    suppliers = [known.for_release(source, release) for source in recipe.sources] if release else []
    named = (dependency.spec.channel for dependency in recipe.dependencies)
    return [*suppliers, *recipe.channels, *filter(None, named)]


def _subdirs(context: Context, recipe: Recipe, selection: Selection) -> list[str]:
    """Return the platforms to search. For Open-CE, that is both unless one is named."""
    if selection.arch or selection.target or not (recipe.arch or recipe.opence):
        arches = [target.arch for target in named_targets(context.files, selection)]
        return [SUBDIRS[arch] for arch in dict.fromkeys(arches or [parse_arch(host.arch())])]
    return [SUBDIRS[arch] for arch in recipe.arch or ("ppc64le", "x86_64")]


def _pools(
    indexes: Indexes,
    channels: list[Channel],
    subdirs: list[str],
    outages: dict[str, DownloadFailed],
) -> Iterator[Pool]:
    for channel in channels:
        try:
            for subdir in subdirs:
                yield indexes.pool([channel], subdir)
        except DownloadFailed as outage:
            outages[channel.name] = outage


def _matching(pool: Pool, pattern: str, condition: str) -> Iterator[FoundPackage]:
    channel = pool.channels[0]
    names = sorted(fnmatch.filter(pool.names(), pattern)) if "*" in pattern else [pattern]
    pool.prefetch(names)
    arch = parse_arch(pool.subdir)
    for name in names:
        records = filter(CondaSpec(name + condition).match_spec.matches, pool.records(name))
        for record in sorted(records, key=lambda r: (r.version, r.build_number, str(r.build))):
            is_noarch = record.subdir == "noarch"
            yield FoundPackage(
                name,
                str(record.version),
                str(record.build),
                channel.name,
                "noarch" if is_noarch else arch,
                "noarch" if is_noarch else pool.subdir,
                record.size,
                list(record.depends),
                real_url(record, channel),
            )


def _no_match(spec: str, name: str, pools: list[Pool]) -> Unsatisfiable:
    channels = ", ".join(dict.fromkeys(pool.channels[0].name for pool in pools))
    subdirs = " or ".join(dict.fromkeys(pool.subdir for pool in pools))
    similar = nearest(name, {each for pool in pools for each in pool.names()})
    hints = {None: "", name: f"`envbuild search {name}` lists the builds that there are"}
    return Unsatisfiable(
        f"nothing in {channels} matches {spec} for {subdirs}",
        hint=hints.get(similar, f"did you mean '{similar}'?"),
        result=[],
    )
