"""Which Python indexes a stack has: the usual ones, and those that its `indexes` key names."""

import os
import re
from collections.abc import Iterable, Iterator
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
from envbuild.model.requirements import LOCATION_OPTIONS
from envbuild.util import urls
from envbuild.util.urls import Location

PYPI = f"{PypiTypeDefinition.default_repository_url}/simple"
# In `indexes`, this name stands for PyPI or for what the site uses in its place.
_DEFAULT_NAME = "pypi"


class PythonIndex(NamedTuple):
    """`url` may hold secrets. A flat one is a single list of files, as `--find-links` takes."""

    url: str
    is_flat: bool = False

    @property
    def is_pypi(self) -> bool:
        return _address(self.url).partition("://")[2] == PYPI.partition("://")[2]

    @property
    def is_mirror(self) -> bool:
        """Whether `envbuild mirror` wrote it."""
        folder = urls.local_path(self.url).parent.parent if urls.is_local(self.url) else None
        return folder is not None and not self.is_flat and os.path.isdir(folder / MIRROR_STATE)

    def __str__(self) -> str:
        return urls.masked(urls.without_secrets(self.url))


def private_index(channels: Channels) -> Location | None:
    """Return the index that channels.yaml names, unless it is PyPI or a mirror of locked files."""
    index = PythonIndex(channels.stated_pypi_index or "")
    return Location(index.url) if index.url and not (index.is_pypi or index.is_mirror) else None


class StackIndexes:
    def __init__(self, fetcher: Fetcher, lock: Lock) -> None:
        self._fetcher, self._stack, self._recorded = fetcher, lock.stack, lock.indexes

    @cached_property
    def usual(self) -> list[PythonIndex]:
        """Those that serve a name with no entry under `indexes`, in order."""
        stated = list(self._stated())

        def given(option: str) -> list[str]:
            return [url for name, url in stated if name == option]

        found = [PythonIndex(url, is_flat=True) for url in given("--find-links")]
        if "--no-index" not in self._stack.pip:
            main = given("--index-url")[-1:] or [self._default()]
            found += map(PythonIndex, [*given("--extra-index-url"), *main])
        return list(dict.fromkeys(found))

    def pinned(self, name: str) -> PythonIndex | None:
        reference = pinned_index(self._stack.indexes, name)
        return self.resolve(reference) if reference else None

    def resolve(self, reference: str) -> PythonIndex:
        """The index that a value under `indexes` stands for."""
        if (url := self._url(reference)) is None:
            named = self._fetcher.channels.pypi_indexes
            raise BadInput(
                f"`indexes` names '{reference}', which is no known Python index",
                hint=suggest(reference, named)
                or f"add `pypi: {{indexes: {{{reference}: {{url: URL}}}}}}` to channels.yaml",
            )
        same = (index for index in self.usual if _address(index.url) == _address(url))
        known = next(same, PythonIndex(url))
        has_credentials = "@" in urlsplit(url).netloc
        return known._replace(url=url if has_credentials else self.with_credentials(known.url))

    def reference_to(self, index: PythonIndex) -> str:
        """What to write under `indexes` for it."""
        named = self._fetcher.channels.pypi_indexes.items()
        return next((n for n, url in named if _address(url) == _address(index.url)), str(index))

    def to_record(self) -> dict[str, str]:
        """Where the names and relative paths under `indexes` lead, for a reader elsewhere."""
        references = sorted(set(self._stack.indexes.values()))
        found = {reference: self.resolve(reference).url for reference in references}
        return {
            reference: urls.without_secrets(url)
            for reference, url in found.items()
            if is_index_name(reference) or reference.startswith("./")
        }

    @cached_property
    def stated_urls(self) -> list[str]:
        """Every text that may hold an index's credentials or variables."""
        pinned = map(self._url, self._stack.indexes.values())
        paths = (urls.as_url(value, self._fetcher.base) for _, value in self._options())
        default = self._fetcher.channels.pypi_index if self.follows_default else None
        known = [self._fetcher.channels.stated_pypi_index, default, *pinned, *paths]
        return [*filter(None, known), *self._stack.pip]

    def with_credentials(self, url: str) -> str:
        """Give `url` the credentials of the stated URL on its host that lies nearest to it."""
        parts = re.split("[/@#]", url.removeprefix("git+"))

        def shared_parts(source: str) -> int:
            pairs = zip(re.split("[/@#]", _address(source)), parts, strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        stated = re.findall(r"https?://\S+", " ".join(map(_whole, self.stated_urls)))
        sources = sorted(stated, key=shared_parts, reverse=True)
        return urls.with_credentials(url, sources)

    def with_passwords(self) -> list[str]:
        """The filled-in URLs of the indexes that have credentials."""
        pinned = filter(None, map(self._url, self._stack.indexes.values()))
        stated = [*(index.url for index in self.usual), *pinned]
        filled = (urls.expand(url) for url in stated if not urls.unset_variables(url))
        return [url for url in dict.fromkeys(filled) if re.match(r"https?://[^/]*@", url)]

    @property
    def follows_default(self) -> bool:
        """Whether the recipe leaves its main index to the site."""
        return not any(line.startswith(("--index-url", "--no-index")) for line in self._stack.pip)

    def _default(self) -> str:
        """Settings of pip's that cannot be read must not make PyPI take the site's place."""
        channels = self._fetcher.channels
        return channels.pips_index.value if channels.pips_index else channels.pypi_index or PYPI

    def _url(self, reference: str) -> str | None:
        channels = self._fetcher.channels
        if named := channels.pypi_indexes.get(index_entry(reference)):
            return named
        if reference == _DEFAULT_NAME:
            return self._default()
        if is_index_name(reference):
            return self._recorded.get(reference)
        url = urls.as_url(reference, self._fetcher.base)
        return self._recorded.get(reference, url) if _is_gone(url) else url

    def _options(self) -> Iterator[tuple[str, str]]:
        parts = (line.partition(" ") for line in self._stack.pip)
        return ((option, value) for option, _, value in parts if option in LOCATION_OPTIONS)

    def _stated(self) -> Iterator[tuple[str, str]]:
        for option, value in self._options():
            url = urls.as_url(value, self._fetcher.base)
            is_out_of_reach = _is_gone(url) or (self._fetcher.offline and not urls.is_local(url))
            if is_out_of_reach and self._fetcher.channels.pypi_mirror:
                continue  # A mirror has taken over.
            if _is_gone(url):
                place = self._stack.places.get(f"{option} {value}")
                raise BadInput(f"there is no '{value}'", place=place)
            yield option, value if "://" in value else url


def concealed(url: str, sources: Iterable[str]) -> str:
    """A file's URL, with a placeholder where the index has repeated a variable's value in it."""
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
    """Where a variable holds an index's whole URL, any directory in that may be a token."""
    parts = urls.anonymous(_whole(variable)).rstrip("/").split("/")
    for count in range(len(parts), 3, -1) if url.startswith("http") else ():
        if url.startswith(start := "/".join(parts[:count]) + "/"):
            return f"{variable}/{'../' * (len(parts) - count)}{url.removeprefix(start)}"
    return url


def _whole(source: str) -> str:
    """A variable that stands for a URL's beginning may hold its credentials too."""
    is_filled = source.startswith("${") and not urls.unset_variables(source)
    return urls.expand(source) if is_filled else source


def _address(url: str) -> str:
    return urls.anonymous(_whole(url)).rstrip("/")


def _is_gone(url: str) -> bool:
    return urls.is_local(url) and "${" not in url and not urls.local_path(url).exists()
