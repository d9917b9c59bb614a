"""What any download needs: where to look, where to keep the result, and whom to tell."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from envbuild.config.channels import Channels
from envbuild.fetch.cache import Cache
from envbuild.report import Reporter
from envbuild.util.urls import Location


@dataclass(frozen=True, kw_only=True)
class Fetcher:
    """The settings that all downloads of a command share.

    A relative path in a lock or a URL starts at `base`.
    """

    cache: Cache
    base: Path
    offline: bool
    reporter: Reporter
    # Called on first use, so that a command that fetches nothing works without channels.yaml.
    read_channels: Callable[[], Channels]

    @property
    def channels(self) -> Channels:
        return self.read_channels()

    def usable(self, locations: Iterable[Location]) -> Iterator[Location]:
        """Yield the locations resolved, less those with an unset variable or an absent file."""
        for stated in locations:
            if not stated.unset_variables:
                location = stated.resolved(self.base)
                if not location.is_local or location.path.is_file():
                    yield location
