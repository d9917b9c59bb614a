"""The files that a Python index lists under a name (PEP 503 and PEP 691)."""

import html
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.http import limited
from envbuild.fetch.python_indexes import PythonIndex
from envbuild.model.requirements import canonical_name
from envbuild.util.files import make_directories, read_cached_json, share_like_parent, write_file
from envbuild.util.urls import Location

_PAGE_LIMIT = 256 << 20
# Only the JSON form has dates and sizes.
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.01"
)
_WHEEL = re.compile(r"([^-]+)-([^-]+)-.+\.whl")
_SDIST = re.compile(r"(.+)-(v?\d[^-]*)\.(?:zip|tgz|tar(?:\.(?:gz|bz2|xz))?)")


class ListedFile(NamedTuple):
    """A file on an index's page. `yanked` is the reason, which may be empty, or else None."""

    url: str
    hashes: dict[str, str]
    size: int | None = None
    uploaded: str | None = None
    requires_python: str | None = None
    yanked: str | None = None
    has_metadata: bool = False

    @property
    def filename(self) -> str:
        return unquote(self.url.partition("?")[0].rpartition("/")[2])

    @property
    def release(self) -> tuple[str, str]:
        """The canonical name and the version. Both are empty unless it is a wheel or sdist."""
        found = _WHEEL.fullmatch(self.filename) or _SDIST.fullmatch(self.filename)
        return (canonical_name(found[1]), found[2]) if found else ("", "")

    @property
    def date(self) -> datetime | None:
        try:
            moment = datetime.fromisoformat(re.sub(r"\.\d+|Z$", "", self.uploaded or ""))
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc)


class ProjectPages:
    """Reads the indexes' pages, each once, and keeps them in the cache for `--offline`."""

    def __init__(self, fetcher: Fetcher, trusted_hosts: Sequence[str]) -> None:
        self._fetcher, self._trusted_hosts = fetcher, trusted_hosts
        self._read: dict[tuple[PythonIndex, str], list[ListedFile]] = {}

    def files(self, index: PythonIndex, name: str) -> list[ListedFile]:
        """Return the files that the index lists under `name`. A flat one has all under ""."""
        if (index, name) not in self._read:
            if index.is_flat and name:
                found = [file for file in self.files(index, "") if file.release[0] == name]
            else:
                found = self._fetch(index, name)
            self._read[index, name] = found
        return self._read[index, name]

    def folders(self, location: Location) -> list[str] | None:
        """Return the names that a directory or its page lists, or None if there is none such."""
        place = location.resolved(self._fetcher.base)
        if place.is_local:
            return os.listdir(place.path) if place.path.is_dir() else None
        with (
            suppress(http.Failure),
            http.get(place / "", trusted_hosts=self._trusted_hosts) as page,
        ):
            text = b"".join(limited(http.body(page, decode=True), _PAGE_LIMIT))
            return re.findall(r"""([\w.-]+)/?["']\s*>""", text.decode(errors="replace"))
        return None

    def _fetch(self, index: PythonIndex, name: str) -> list[ListedFile]:
        base = index.location.resolved(self._fetcher.base)
        root = Location(base.text.rstrip("/"))
        page = root / f"{name}/" if name else base
        try:
            if base.is_local:
                return _local(base.path, name)
            if self._fetcher.offline:
                return self._cached(index, name)
            files = self._remote(page, root) if name else http.retrying(lambda: self._get(page))
        except http.Failure as failure:
            hint = http.OFFLINE_HINT if self._fetcher.offline else http.WAYS_ON
            raise http.failed("cannot read a Python index:", {page: failure}, hint) from None
        if not has_secret_path(base.text):
            with suppress(OSError):
                self._keep(index, name, files)
        return files

    def _remote(self, page: Location, root: Location) -> list[ListedFile]:
        try:
            return http.retrying(lambda: self._get(page))
        except http.Failure as failure:
            if failure.is_absence or (failure.status == 403 and self._admits(root)):
                return []
            raise

    def _admits(self, root: Location) -> bool:
        """Return whether the index lets this user in at all.

        One in an object store answers 403 for a name that it lacks, as it does to a stranger.
        """
        with suppress(http.Failure), http.get(root / "", trusted_hosts=self._trusted_hosts):
            return True
        return False

    def _get(self, page: Location) -> list[ListedFile]:
        with http.get(page, {"Accept": _ACCEPT}, trusted_hosts=self._trusted_hosts) as response:
            data = b"".join(limited(http.body(response, decode=True), _PAGE_LIMIT))
        is_json = "json" in response.headers.get("Content-Type", "")
        try:
            return (_from_json if is_json else _from_html)(data, response.url)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise http.Failure("it is not a page of a Python index") from None

    def _copy(self, index: PythonIndex, name: str) -> Path:
        folder = self._fetcher.cache.index_directory(index.location)
        return folder / f"{name}.page"

    def _keep(self, index: PythonIndex, name: str, files: list[ListedFile]) -> None:
        if self._fetcher.cache.is_writable():
            make_directories((copy := self._copy(index, name)).parent)
            write_file(copy, json.dumps({"files": files}))
            share_like_parent(copy)

    def _cached(self, index: PythonIndex, name: str) -> list[ListedFile]:
        try:
            return [
                ListedFile(*file) for file in read_cached_json(self._copy(index, name))["files"]
            ]
        except (KeyError, TypeError):
            raise http.Failure("not tried, because of --offline") from None


def has_secret_path(text: str) -> bool:
    """Return whether a URL in `text` may hold a secret outside its login.

    A cache that drops the login would still keep that secret.
    """
    return bool(re.search(r"://[^/\s]*/\S*\$\{|/t/|(^|\s)\$\{", text))


def page_text(files: Iterable[ListedFile]) -> str:
    """Return an index page that lists just these files."""
    lines = []
    for file in files:
        algorithm = "sha256" if "sha256" in file.hashes else min(file.hashes, default=None)
        attributes = {
            "href": file.url + (f"#{algorithm}={file.hashes[algorithm]}" if algorithm else ""),
            "data-size": file.size,
            "data-requires-python": file.requires_python,
            "data-yanked": file.yanked,
            "data-core-metadata": "true" if file.has_metadata else None,
        }
        stated = (f'{k}="{html.escape(str(v))}"' for k, v in attributes.items() if v is not None)
        lines.append(f"<a {' '.join(stated)}>{html.escape(file.filename)}</a>\n")
    return "".join(lines)


def _local(location: Path, name: str) -> list[ListedFile]:
    if not location.exists():
        raise http.Failure("no such directory")
    if not name and location.is_dir():
        return [
            ListedFile(file.as_uri(), {}) for file in sorted(location.iterdir()) if file.is_file()
        ]
    page = location / name / "index.html" if name else location
    return _from_html(page.read_bytes(), page.as_uri()) if page.is_file() else []


def _from_json(data: bytes, base: str) -> list[ListedFile]:
    def listed(entry: dict[str, Any]) -> ListedFile:
        yanked, size = entry.get("yanked"), entry.get("size")
        return ListedFile(
            url=_joined(base, entry["url"]),
            hashes=_known_hashes(entry.get("hashes") or {}),
            size=size if isinstance(size, int) else None,
            uploaded=str(entry.get("upload-time") or "") or None,
            requires_python=entry.get("requires-python"),
            yanked=("" if yanked is True else str(yanked)) if yanked else None,
            has_metadata=bool(entry.get("core-metadata") or entry.get("dist-info-metadata")),
        )

    return [listed(entry) for entry in json.loads(data)["files"]]


def _from_html(data: bytes, base: str) -> list[ListedFile]:
    parser = _Anchors(base)
    parser.feed(data.decode(errors="replace"))
    return parser.files


class _Anchors(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self._base = base
        self.files: list[ListedFile] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        stated = {name: value or "" for name, value in attrs}
        if tag == "base":
            self._base = urljoin(self._base, stated.get("href", ""))
        elif tag == "a" and (link := stated.get("href")):
            algorithm, _, digest = link.partition("#")[2].partition("=")
            metadata = stated.get("data-core-metadata") or stated.get("data-dist-info-metadata")
            size = stated.get("data-size", "")
            file = ListedFile(
                url=_joined(self._base, link),
                hashes=_known_hashes({algorithm: digest}),
                size=int(size) if size.isdecimal() else None,
                uploaded=stated.get("data-upload-time"),
                requires_python=stated.get("data-requires-python"),
                yanked=stated.get("data-yanked"),
                has_metadata=metadata not in (None, "", "false"),
            )
            self.files += [file] if file.release[0] else []


def _joined(base: str, link: str) -> str:
    """Return the URL of a link on the page at `base`."""
    url = urljoin(base, link).partition("#")[0]
    if Location(url).is_local and not Location(base).is_local:
        raise ValueError("a server's page leads to a file of this host")
    return url


def _known_hashes(stated: dict[str, str]) -> dict[str, str]:
    return {
        algorithm: digest.lower()
        for algorithm, digest in stated.items()
        if re.fullmatch(r"md5|sha(256|384|512)", algorithm) and digest
    }
