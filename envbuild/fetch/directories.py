"""The subdirectories of a web server's or a disk's directory, as a user would browse them."""

import re
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import Failure
from envbuild.util.urls import Location

_PAGE_LIMIT = 4 << 20


def subdirectories(fetcher: Fetcher, location: Location) -> list[str]:
    """Return the names of the directories in `location`, or raise `Failure`.

    A server's page is not cached, so it cannot be had offline.
    """
    location = location.resolved(fetcher.base)
    if location.is_local:
        try:
            return [path.name for path in location.path.iterdir() if path.is_dir()]
        except (FileNotFoundError, NotADirectoryError):
            raise Failure("no such directory", status=404) from None
    if fetcher.offline:
        raise Failure("a list of directories is not cached")
    links = _Links()
    page, address = http.retrying(lambda: _read(location / ""))
    links.feed(page)
    inside = re.escape(urlsplit(address).path.rstrip("/")) + "/([^/]+)/?"
    paths = (urlsplit(urljoin(address, link)).path for link in links.found)
    return list({unquote(found[1]) for path in paths if (found := re.fullmatch(inside, path))})


def _read(location: Location) -> tuple[str, str]:
    """Return the page, and its address after any redirect."""
    page = b""
    with http.get(location, seconds=http.INDEX_SECONDS) as response:
        for block in http.body(response, decode=True):
            if len(page := page + block) > _PAGE_LIMIT:
                raise Failure(f"the page is larger than {_PAGE_LIMIT >> 20} MiB")
        return page.decode(errors="replace"), response.url


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # A bracket would be taken for a broken IPv6 host, and no release has one.
        links = (link for key, link in attrs if (tag, key) == ("a", "href") and link)
        self.found += (link for link in links if not re.search(r"[\[\]]", link))
