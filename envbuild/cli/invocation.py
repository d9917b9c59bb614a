"""What a command's `run_` function is given: its options, its workspace, and a way to answer."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from envbuild.cli.console import Console
from envbuild.errors import EnvbuildError

if TYPE_CHECKING:
    from envbuild.api import Workspace

T = TypeVar("T")


class Invocation:
    """One run of a command.

    `options` holds those of the command's own arguments that were given, under their keywords in
    the Python API. So the defaults are stated once, in `Workspace`.
    """

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.console = Console()
        self.options: dict[str, Any] = {}
        self.json_fields: dict[str, Any] = {}
        self._workspace_options: dict[str, Any] = {}

    def set_options(self, parsed: dict[str, Any]) -> None:
        """Apply the options that every command takes, and keep the rest in `options`."""
        self.options = dict(parsed)
        self.options.pop("json", None)
        self.console.quiet = self.options.pop("quiet", False)
        self.console.verbose = self.options.pop("verbose", False)
        for name in ("directory", "channels", "root", "offline"):
            if name in self.options:
                self._workspace_options[name] = self.options.pop(name)

    @cached_property
    def workspace(self) -> Workspace:
        from envbuild.api import Workspace

        return Workspace(reporter=self.console, **self._workspace_options)

    def show(
        self,
        result: T,
        view: Callable[[T], None],
        *,
        key: str | list[str] = "results",
        unless_quiet: bool = False,
    ) -> None:
        """Print a result with `view`, or with --json keep it for the one document.

        In that document a record's fields stand at the top level, and a list stands under `key`.
        """
        if self.as_json:
            self.json_fields = json_fields(result, key)
        elif not (unless_quiet and self.console.quiet):
            view(result)

    @contextmanager
    def showing_partial_result(
        self, view: Callable[[Any], None], *, key: str | list[str] = "results"
    ) -> Iterator[None]:
        """If the block fails, `show` what it did before that, and let the error pass."""
        try:
            yield
        except EnvbuildError as error:
            if error.result is not None:
                with suppress(OSError):  # A closed pipe must not replace the error's exit code.
                    self.show(error.result, view, key=key)
            raise


def json_fields(result: object, key: str | list[str] = "results") -> dict[str, Any]:
    """Return a result as JSON's keys and values: a record's own, or a list under each key."""
    plain = _plain(result)
    if isinstance(plain, list):
        return dict.fromkeys([key] if isinstance(key, str) else key, plain)
    return plain or {}


def _plain(value: Any) -> Any:
    """Turn named tuples, enums and paths into the types that JSON has."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return os.fspath(value) if isinstance(value, os.PathLike) else value
