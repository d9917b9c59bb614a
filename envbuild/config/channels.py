"""`channels.yaml`: where each channel and each Python index is, and their mirrors."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from envbuild.config.pip_settings import PipIndex, pips_index
from envbuild.errors import BadInput, Place, nearest
from envbuild.knowledge.platforms import SUBDIRS, parse_arch
from envbuild.model.indexes import is_index_name
from envbuild.model.locations import read_location
from envbuild.util import nodes
from envbuild.util.files import digest_of, safe_name
from envbuild.util.importing import IMPORTING_RATTLER
from envbuild.util.nodes import Node
from envbuild.util.urls import Location, without_fragment

RELEASE = "{release}"
# The directory that marks a mirror.
MIRROR_STATE = ".envbuild-mirror"


@dataclass(frozen=True, kw_only=True)
class ChannelEntry:
    """A channel as channels.yaml states it. Its locations may have `{release}` in them."""

    url: Location | None = None
    mirrors: tuple[Location, ...] = ()
    platforms: tuple[str, ...] = ()

    @property
    def locations(self) -> tuple[Location, ...]:
        """Its own URL, where it states one, and then its mirrors."""
        return (self.url, *self.mirrors) if self.url else self.mirrors


@dataclass(frozen=True, kw_only=True)
class Channel:
    """A channel that is ready to be read.

    `url` is what a lock records. `locations` are its mirrors and then itself, in the order in which
    they are tried.
    """

    name: str
    url: str
    locations: tuple[Location, ...]
    platforms: tuple[str, ...] = ()

    @classmethod
    def at(cls, name: str, location: Location) -> "Channel":
        """Return a channel that has one location and no mirror."""
        return cls(name=name, url=location.recorded, locations=(location,))

    @property
    def origin(self) -> Location:
        """The channel itself, which is tried after its mirrors."""
        return self.locations[-1]

    def serves(self, subdir: str) -> bool:
        return subdir == "noarch" or not self.platforms or subdir in self.platforms


@dataclass(frozen=True, kw_only=True)
class Channels:
    """All that the channels files say, and the lookups by name and by URL."""

    entries: dict[str, ChannelEntry]
    stated_python_index: Location | None = None
    python_indexes: dict[str, Location] = field(default_factory=dict)
    # Those of `python_indexes` that only the bundled file names.
    bundled_indexes: frozenset[str] = frozenset()
    # For a layer: the site's index, which serves in place of PyPI where nothing names another.
    inherited_python_index: Location | None = None

    @cached_property
    def pips_index(self) -> PipIndex | None:
        """pip's configured index, which serves where no channels file states one."""
        return None if self.stated_python_index else pips_index()

    @property
    def python_index(self) -> Location | None:
        """The index that stands in for PyPI, if there is one.

        A fault in pip's files is passed over here, since it must not stop a lock from installing.
        """
        with suppress(BadInput):
            if self.pips_index:
                return self.pips_index.location
        return self.stated_python_index or self.inherited_python_index

    @property
    def python_mirror(self) -> Location | None:
        """The Python index, if it is a local directory."""
        index = self.python_index
        return index if index and index.is_local else None

    def with_channel_at(self, reference: str, url: str) -> "Channels":
        """Return a copy in which `reference`, such as `osu/1.9.1`, leads to `url`."""
        name, _, release = reference.partition("/")
        if release and release in url:
            url = RELEASE.join(url.rsplit(release, 1))
        entry = replace(self.entries.get(name, ChannelEntry()), url=Location(url))
        return replace(self, entries=self.entries | {name: entry})

    def inheriting(self, index: Location | None) -> "Channels":
        """Return a copy in which `index` stands in for PyPI, unless something names another."""
        return replace(self, inherited_python_index=index)

    def resolve(self, reference: str, place: Place | None = None) -> Channel:
        """Return the channel that a name, `name/release` or a URL stands for."""
        if "://" in reference:
            url = without_fragment(reference)
            # A mirror files a URL's packages apart from those that locks asked for by name.
            if name := plain_name(url) if plain_name(url) in self.entries else self.name_of(url):
                known = self.resolve(name)
                return replace(known, name=url, url=url)
            return Channel.at(url, Location(url))
        name, _, rest = reference.partition("/")
        if name not in self.entries:
            match = nearest(name, self.entries)
            raise BadInput(
                f"unknown channel '{name}'",
                place=place,
                hint=f"did you mean '{match}'?"
                if match
                else f"add it to channels.yaml; `{name}: {{}}` means conda's usual place for it",
            )
        entry = self.entries[name]
        base = entry.url or Location(usual_url(name))
        if RELEASE in base.text and not rest:
            raise BadInput(
                f"the channel '{name}' has one directory for each release",
                place=place,
                hint=f"name one, as in {name}/1.9.1",
            )
        locations = tuple(_with_release(url, rest) for url in (*entry.mirrors, base))
        return Channel(
            name=reference,
            url=locations[-1].recorded,
            locations=locations,
            platforms=entry.platforms,
        )

    def for_release(self, source: str, release: str) -> str:
        """Return the reference to an Open-CE release at the channel `source`.

        That is `source` alone where one channel holds all its releases.
        """
        entry = self.entries.get(source)
        has_releases = entry and entry.url and RELEASE in entry.url.text
        return f"{source}/{release}" if has_releases else source

    def name_of(self, url: str) -> str | None:
        """Return the name, such as `osu/current`, of the entry that `url` belongs to."""
        address = Location(without_fragment(url)).anonymous
        for name, entry in self.entries.items():
            if entry.url is None and not address.endswith(f"/{name}"):
                continue
            pattern = re.escape((entry.url or Location(usual_url(name))).anonymous)
            if found := re.fullmatch(pattern.replace(re.escape(RELEASE), "([^/]+)"), address):
                return "/".join([name, *found.groups()[:1]])
        return None


def usual_url(name: str) -> str:
    """Return conda's usual place for a channel of this name."""
    with IMPORTING_RATTLER:
        from rattler import Channel as RattlerChannel

    return RattlerChannel(name).base_url.rstrip("/")


def plain_name(reference: str) -> str:
    """Return a name for the channel that can be a path and tells nothing of its host."""
    if "://" not in reference:
        return reference
    address = Location(reference).anonymous
    tail = re.sub(r"[^A-Za-z0-9]+", "-", urlsplit(address).path.rpartition("/")[2]).strip("-")
    return f"{tail or 'channel'}-{digest_of(address)[:8]}"


def index_entry(reference: str) -> str:
    """Return the key in `pypi.indexes` for a value of a recipe's `indexes`.

    A URL or a path has a key too, under which a mirror's channels.yaml lists its stand-in.
    """
    if is_index_name(reference):
        return reference
    return plain_name(reference if "://" in reference else f"file:///{reference}")


def load_channels(paths: list[Path]) -> Channels:
    """Read the files in order, the bundled one first. An entry replaces one of the same name."""
    entries: dict[str, ChannelEntry] = {}
    index, indexes = None, dict[str, Location]()
    bundled: set[str] = set()
    for path in paths:
        top = nodes.load(path).document(["channels", "pypi"])
        for name, node in top["channels"].mapping().items() if "channels" in top else ():
            entries[safe_name(name, "channel", node.place)] = _entry(node, path.parent)
        if "pypi" in top:
            stated = top["pypi"].fields(["index", "indexes"])
            _refuse_blank(top["pypi"], "index", "PyPI")
            if "index" in stated or "indexes" not in stated:
                index = read_location(stated["index"], path.parent) if "index" in stated else None
            for name, node in stated["indexes"].mapping().items() if "indexes" in stated else ():
                indexes[safe_name(name, "Python index", node.place)] = _index_url(node, path.parent)
                bundled = bundled | {name} if path == paths[0] else bundled - {name}
    return Channels(
        entries=entries,
        stated_python_index=index,
        python_indexes=indexes,
        bundled_indexes=frozenset(bundled),
    )


def _refuse_blank(node: Node, key: str, public: str) -> None:
    """Refuse a key with a blank value, as a template's unset variable leaves.

    Read as absent, it would let a public server take the site's place.
    """
    if (value := node.mapping().get(key)) and value.is_null and not value.says_null:
        raise value.error("it is blank", f"give its URL, or remove the key to use {public}")


def _index_url(node: Node, base: Path) -> Location:
    if isinstance(node.value, str) and not node.is_null:
        return read_location(node, base)
    if "url" not in (fields := node.fields(["url"])):
        raise node.error("it has no 'url'", "write {url: https://pip.example.org/simple}")
    return read_location(fields["url"], base)


def _entry(node: Node, base: Path) -> ChannelEntry:
    if isinstance(node.value, str) and not node.is_null:
        return ChannelEntry(url=read_location(node, base))
    fields = node.fields(["url", "mirrors", "platforms"])
    _refuse_blank(node, "url", "conda's usual place for the name")
    lists = {key: value.items() for key, value in fields.items()}
    return ChannelEntry(
        url=read_location(fields["url"], base) if "url" in fields else None,
        mirrors=tuple(read_location(mirror, base) for mirror in lists.get("mirrors", [])),
        platforms=tuple(SUBDIRS[parse_arch(p.text(), p.place)] for p in lists.get("platforms", [])),
    )


def _with_release(location: Location, release: str) -> Location:
    if RELEASE in location.text:
        return Location(location.text.replace(RELEASE, release))
    return location / release if release else location
