"""The context of one command: its workspace, its root, its cache and its reporter."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envbuild.config.workspace import WorkspaceFiles
from envbuild.fetch.cache import Cache
from envbuild.fetch.fetcher import Fetcher
from envbuild.report import Reporter


@dataclass(frozen=True, kw_only=True)
class Context:
    """What every operation is given. The layers below get only the parts that they need.

    `root` is where environments live. With no `cache_directory`, the usual one is used.
    """

    files: WorkspaceFiles
    root: Path
    reporter: Reporter
    cache_directory: Path | None = None
    offline: bool = False

    @cached_property
    def fetcher(self) -> Fetcher:
        return Fetcher(
            cache=Cache(self.cache_directory),
            base=self.files.directory,
            offline=self.offline,
            reporter=self.reporter,
            read_channels=lambda: self.files.channels,
        )
