"""What every method of a workspace starts from."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from envbuild.api.arguments import Where, as_path, optional_path
from envbuild.config.selection import Option, Purpose, Selection
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, from_os_error
from envbuild.operations.context import Context
from envbuild.report import Reporter
from envbuild.util.credentials import note_files

if TYPE_CHECKING:
    from envbuild.lock.stored import StoredLock
    from envbuild.prefix import Prefix

P = ParamSpec("P")
T = TypeVar("T")


def api_method(method: Callable[P, T]) -> Callable[P, T]:
    """Whatever the system refuses reaches the caller as one of envbuild's errors."""

    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            from envbuild.fetch.cache import Cache

            cache = Cache(getattr(args[0], "_cache", None))
            raise cache.explain(error) or from_os_error(error) from error

    return guarded


class WorkspaceBase:
    def __init__(
        self,
        directory: Where = ".",
        *,
        channels: Where | None = None,
        root: Where | None = None,
        cache: Where | None = None,
        offline: bool = False,
        reporter: Reporter | None = None,
    ) -> None:
        self.directory = as_path(directory)
        if not self.directory.is_dir():
            raise BadInput(f"there is no directory {self.directory}")
        root = os.environ.get("ENVBUILD_ROOT") or None if root is None else root
        self._root = optional_path(root) or self.directory / "envs"
        self._cache = optional_path(cache)
        self._channels = optional_path(channels)
        self._offline = offline
        self._reporter = reporter or Reporter()
        if self._channels and not self._channels.is_file():
            raise BadInput(f"there is no channels file {self._channels}")

    @property
    def _context(self) -> Context:
        """A new one for each command, so that edits between two calls are seen."""
        own = (*self.directory.glob("channels.y*ml"), *self.directory.glob("recipes/*.y*ml"))
        note_files(filter(None, [self._channels, *own]))
        return Context(
            files=WorkspaceFiles(directory=self.directory, channels_file=self._channels),
            root=self._root,
            reporter=self._reporter,
            cache_directory=self._cache,
            offline=self._offline,
        )

    def _lock(self, lock: Where, variant: dict[str, Option], purpose: Purpose) -> StoredLock:
        from envbuild.operations.lock_references import resolve_lock

        return resolve_lock(self._context, lock, Selection(**variant), purpose)

    def _prefix(self, env: Where, variant: dict[str, Option]) -> Prefix:
        from envbuild.operations.env_references import resolve_prefix

        return resolve_prefix(self._context, env, Selection(**variant))
