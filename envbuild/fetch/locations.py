"""Where a locked package can be had today: mirrors first, then the URL in the lock."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote, urljoin, urlsplit

from envbuild.config.channels import Channel
from envbuild.errors import BadInput, DownloadFailed, Place
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.python_indexes import StackIndexes
from envbuild.lock.model import PYPI_FILES, Lock, Package
from envbuild.util import urls

_PLACEHOLDER = re.compile(r"\$\{(ENVBUILD_CHANNEL_\w+)\}")


def channel_of(fetcher: Fetcher, name: str, base: str) -> Channel:
    """The channel behind the base URL that a lock records under `name`."""
    if placeholder := _PLACEHOLDER.fullmatch(base):
        if stated := os.environ.get(placeholder[1]):
            urls.refuse_broken(stated, Place(f"${placeholder[1]}"))
            url = urls.as_url(stated, fetcher.base)
            return Channel(name=name, url=urls.without_secrets(url), locations=(url,))
        if name == base:
            raise BadInput(
                f"the lock needs the variable {placeholder[1]}, which is not set",
                hint="set it to the channel's URL, or keep stack.json beside the lock",
            )
        return fetcher.channels.resolve(name)
    entry, _, release = name.partition("/")
    if "://" in name or entry not in fetcher.channels.entries:
        return (
            fetcher.channels.resolve(base)
            if "://" in base
            else Channel(name=name, url=base, locations=(base,))
        )
    # The name may have moved since. The hash decides whether a file is the right one.
    known = fetcher.channels.resolve(
        fetcher.channels.for_release(entry, release) if release else entry
    )
    locations = known.locations if known.url == base else (*known.locations, base)
    return Channel(name=name, url=base, locations=locations)


def locations(fetcher: Fetcher, lock: Lock, package: Package) -> Iterator[str]:
    if package.index_subdir:
        yield from _relocated(fetcher, lock, package)
        return
    if package.manager == "conda":
        base, subdir, filename = package.url.rsplit("/", 2)
        channel = channel_of(fetcher, package.channel or base, base)
        yield from (f"{location}/{subdir}/{filename}" for location in channel.locations)
        return
    index = fetcher.channels.pypi_index
    if fetcher.channels.pypi_mirror:
        yield f"{index}/{package.name}/{quote(package.filename)}"
    if not package.url.startswith(PYPI_FILES) or not urls.unset_variables(PYPI_FILES):
        yield _with_credentials(fetcher, lock, package.url)
    if vendored := vendored_file(fetcher, lock, package):
        yield vendored
    elif not package.commit and (index or lock.stack.indexes or package.url.startswith(PYPI_FILES)):
        from envbuild.fetch.pypi import find_files

        try:
            found = find_files(fetcher, lock, [package]).get(package.filename)
        except DownloadFailed:
            if package.url.startswith(PYPI_FILES):
                raise
            return
        if found and found != package.url:
            yield _with_credentials(fetcher, lock, found)


def _relocated(fetcher: Fetcher, lock: Lock, package: Package) -> Iterator[str]:
    """A mirror may hold the file beside its index, or where the channel itself does (CEP 15)."""
    folder, _, filename = package.url.rpartition("/")
    base = lock.channels.get(package.channel, folder)
    channel = channel_of(fetcher, package.channel or base, base)
    here, there = urlsplit(urls.anonymous(channel.url)), urlsplit(urls.anonymous(package.url))
    is_on_its_host = here[:2] == there[:2]
    for location in channel.locations:
        if urls.without_secrets(location) != channel.url:
            yield f"{location}/{package.index_subdir}/{filename}"
        if is_on_its_host:
            yield urljoin(f"{location}/", posixpath.relpath(there.path, here.path or "/"))
    if not is_on_its_host:
        yield package.url


def vendored_file(fetcher: Fetcher, lock: Lock, package: Package) -> str | None:
    """The URL of a wheel or sdist that the recipe names by a path in the workspace."""
    paths = (
        path
        for line in lock.stack.pip
        for path in re.findall(r"(?:^|@ ?)(\./[^;]*?\.\w+)(?:$|[ ;])", line)
    )
    found = next((path for path in paths if path.endswith(f"/{package.filename}")), None)
    return urls.as_url(found, fetcher.base) if found else None


def _with_credentials(fetcher: Fetcher, lock: Lock, url: str) -> str:
    """A file on an index's host is fetched with that index's credentials."""
    return StackIndexes(fetcher, lock).with_credentials(url)


def with_channel_urls(fetcher: Fetcher, lock: Lock) -> Lock:
    """The lock with a real URL in place of each channel's placeholder."""
    real = {
        base: channel_of(fetcher, name, base).url
        for name, base in lock.channels.items()
        if _PLACEHOLDER.fullmatch(base)
    }

    def filled(package: Package) -> Package:
        base, separator, rest = package.url.partition("/")
        return package._replace(url=real.get(base, base) + separator + rest)

    return replace(
        lock,
        channels={name: real.get(base, base) for name, base in lock.channels.items()},
        packages=tuple(filled(package) for package in lock.packages),
    )
