"""Which Python indexes a stack has: the usual ones, and those that its `indexes` key names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import urlsplit

from packageurl.validate import PypiTypeDefinition

from envbuild.config.channels import MIRROR_STATE, Channels, index_entry
from envbuild.errors import BadInput, suggest
from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.model import Lock
from envbuild.model.indexes import is_index_name, pinned_index
from envbuild.model.requirements import LOCATION_OPTIONS, PipLine
from envbuild.util import urls
from envbuild.util.urls import Location

PYPI = f"{PypiTypeDefinition.default_repository_url}/simple"
# In `indexes`, this name stands for PyPI or for what the site uses in its place.
_DEFAULT_NAME = "pypi"
# In an index's URL, it stands for the variant's, as `cu128`. With a `$` it would be a variable.
ACCELERATOR = re.compile(r"(?<!\$)\{accelerator\}")


class PythonIndex(NamedTuple):
    """A Python index. A flat one is a single list of files, as `--find-links` takes."""

    location: Location
    is_flat: bool = False

    @property
    def is_pypi(self) -> bool:
        return _address(self.location).partition("://")[2] == PYPI.partition("://")[2]

    @property
    def is_mirror(self) -> bool:
        """Whether `envbuild mirror` wrote it."""
        folder = self.location.path.parent.parent if self.location.is_local else None
        return folder is not None and not self.is_flat and os.path.isdir(folder / MIRROR_STATE)

    def __str__(self) -> str:
        return str(self.location)


def private_index(channels: Channels) -> Location | None:
    """Return the index that channels.yaml names, unless it is PyPI or a mirror of locked files."""
    if not channels.stated_python_index:
        return None
    index = PythonIndex(channels.stated_python_index)
    return None if index.is_pypi or index.is_mirror else index.location


class StackIndexes:
    """The Python indexes of a lock's stack, from its pip lines, its `indexes` and channels.yaml."""

    def __init__(self, fetcher: Fetcher, lock: Lock) -> None:
        self._fetcher, self._stack, self._recorded = fetcher, lock.stack, lock.indexes
        self._templates: dict[str, Location] = {}

    @cached_property
    def usual(self) -> list[PythonIndex]:
        """The indexes that serve a name with no entry under `indexes`, in order."""
        stated: dict[str | None, list[Location]] = defaultdict(list)
        for line in self._stack.pip.options(*LOCATION_OPTIONS):
            if location := self._option_location(line):
                stated[line.option].append(location)
        found = [PythonIndex(location, is_flat=True) for location in stated["--find-links"]]
        if not self._stack.pip.has("--no-index"):
            main = stated["--index-url"][-1:] or [self._default()]
            found += map(PythonIndex, [*stated["--extra-index-url"], *main])
        return list(dict.fromkeys(found))

    @property
    def follows_default(self) -> bool:
        """Whether the recipe leaves its main index to the site."""
        return not self._stack.pip.has("--index-url", "--no-index")

    @property
    def has_templates(self) -> bool:
        """Whether one of the usual indexes has `{accelerator}` in its URL."""
        return any(map(self.template_of, self.usual))

    def template_of(self, index: PythonIndex) -> Location | None:
        """Return the URL with `{accelerator}` in it from which this index's was made, if any."""
        return self._templates.get(_address(index.location))

    def _for_accelerator(self, location: Location) -> Location:
        filled = Location(ACCELERATOR.sub(self._stack.accelerator.wheel_tag, location.text))
        if filled != location:
            self._templates[_address(filled)] = location
        return filled

    def pinned(self, name: str) -> PythonIndex | None:
        """Return the index that `indexes` gives to this name, if any."""
        reference = pinned_index(self._stack.indexes, name)
        return self.resolve(reference) if reference else None

    def resolve(self, reference: str) -> PythonIndex:
        """Return the index that a value under `indexes` stands for."""
        if (location := self._location(reference)) is None:
            named = self._fetcher.channels.python_indexes
            raise BadInput(
                f"`indexes` names '{reference}', which is no known Python index",
                hint=suggest(reference, named)
                or f"add `pypi: {{indexes: {{{reference}: {{url: URL}}}}}}` to channels.yaml",
            )
        same = (index for index in self.usual if _address(index.location) == _address(location))
        known = next(same, PythonIndex(location))
        has_login = "@" in urlsplit(location.text).netloc
        return known._replace(location=location if has_login else self.with_login(known.location))

    def reference_to(self, index: PythonIndex) -> str:
        """Return what to write under `indexes` for it: its name, or else its URL."""
        for name, location in self._fetcher.channels.python_indexes.items():
            if _address(self._for_accelerator(location)) == _address(index.location):
                return name
        return str(index)

    def to_record(self) -> dict[str, str]:
        """Return where the names and relative paths under `indexes` lead, for the lock to keep."""
        recorded = {}
        for reference in sorted(set(self._stack.indexes.values())):
            location = self.resolve(reference).location
            if is_index_name(reference) or reference.startswith("./"):
                recorded[reference] = location.recorded
        return recorded

    @cached_property
    def stated_urls(self) -> list[str]:
        """Every text that may hold an index's credentials or variables."""
        channels, options = self._fetcher.channels, self._stack.pip.options(*LOCATION_OPTIONS)
        locations = [
            channels.stated_python_index,
            channels.python_index if self.follows_default else None,
            *map(self._location, self._stack.indexes.values()),
            *(Location.parse(line.value, self._fetcher.base) for line in options),
        ]
        filled = (self._for_accelerator(location) for location in locations if location)
        return [*(location.text for location in filled), *self._stack.pip.texts]

    def with_login(self, location: Location) -> Location:
        """Add the login of the stated URL on the same host that has the most in common with it."""
        parts = re.split("[/@#]", location.text.removeprefix("git+"))

        def shared_parts(source: str) -> int:
            pairs = zip(re.split("[/@#]", _address(Location(source))), parts, strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        texts = (_with_start_filled(Location(text)).text for text in self.stated_urls)
        stated = re.findall(r"https?://\S+", " ".join(texts))
        return location.with_login(sorted(stated, key=shared_parts, reverse=True))

    def expanded_with_logins(self) -> list[str]:
        """Return the URLs of the indexes that have a login, with their secrets filled in."""
        pinned = filter(None, map(self._location, self._stack.indexes.values()))
        stated = [*(index.location for index in self.usual), *pinned]
        filled = (location.expanded() for location in stated if not location.unset_variables)
        return [url for url in dict.fromkeys(filled) if re.match(r"https?://[^/]*@", url)]

    def _default(self) -> Location:
        """Return the site's index, or PyPI.

        This raises if pip's settings cannot be read, or PyPI would take the site's place unseen.
        """
        channels = self._fetcher.channels
        if channels.pips_index:
            return channels.pips_index.location
        return self._for_accelerator(channels.python_index or Location(PYPI))

    def _location(self, reference: str) -> Location | None:
        """Return where a value under `indexes` leads, by the lock if this host cannot say."""
        channels = self._fetcher.channels
        # The site that made the lock may have its own index under a bundled name.
        is_overruled = reference in channels.bundled_indexes and reference in self._recorded
        if not is_overruled and (named := channels.python_indexes.get(index_entry(reference))):
            return self._for_accelerator(named)
        if reference == _DEFAULT_NAME:
            return self._default()
        recorded = Location(self._recorded[reference]) if reference in self._recorded else None
        if is_index_name(reference):
            return recorded
        location = self._for_accelerator(Location.parse(reference, self._fetcher.base))
        return recorded if recorded and _is_gone(location) else location

    def _option_location(self, line: PipLine) -> Location | None:
        """Return where an option such as `--index-url` leads, or None if a mirror stands in."""
        location = self._for_accelerator(Location.parse(line.value, self._fetcher.base))
        is_out_of_reach = _is_gone(location) or (self._fetcher.offline and not location.is_local)
        if is_out_of_reach and self._fetcher.channels.python_mirror:
            return None
        if _is_gone(location) and not ACCELERATOR.search(line.value):
            raise BadInput(f"there is no '{line.value}'", place=line.place)
        return self._for_accelerator(Location(line.value)) if "://" in line.value else location


def concealed(url: str, sources: Iterable[str]) -> str:
    """Return a file's URL with a placeholder wherever the index repeats a variable's value."""
    for source in sources:
        if urls.VARIABLE.fullmatch(source):
            url = _relative_to_variable(url, source)
        # A user's name is no secret, and a short value could be any word.
        for name in urls.VARIABLE.findall(re.sub(r"://[^/:@]*:(?=[^/]*@)", "://", source)):
            if len(value := os.environ.get(name, "")) >= 8:
                whole_part = rf"(?<=[/=]){re.escape(value)}(?=[/&#]|$)"
                url = re.sub(whole_part, f"${{{name}}}", url)
    return url


def _relative_to_variable(url: str, variable: str) -> str:
    """Write `url` as a path from the variable that holds its index's whole URL.

    Any directory in that URL may be a token.
    """
    parts = _address(Location(variable)).split("/")
    for count in range(len(parts), 3, -1) if url.startswith("http") else ():
        if url.startswith(start := "/".join(parts[:count]) + "/"):
            return f"{variable}/{'../' * (len(parts) - count)}{url.removeprefix(start)}"
    return url


def _with_start_filled(location: Location) -> Location:
    """Expand a location that starts with a variable, which may hold its host and login."""
    can_fill = location.text.startswith("${") and not location.unset_variables
    return Location(location.expanded()) if can_fill else location


def _address(location: Location) -> str:
    """Return the form in which two spellings of one index are equal."""
    return _with_start_filled(location).anonymous.rstrip("/")


def _is_gone(location: Location) -> bool:
    return location.is_local and "${" not in location.text and not location.path.exists()
