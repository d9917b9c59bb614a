"""What a module of `cli/commands/` declares, and what its functions are given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeGuard, TypeVar

if TYPE_CHECKING:
    from envbuild.api import Workspace
    from envbuild.cli.arguments import Argument
    from envbuild.cli.console import Console

T = TypeVar("T")


class Request:
    """A parsed command line. `options` has the command's own arguments that were given."""

    def __init__(self, parsed: dict[str, Any], console: Console) -> None:
        self.options = dict(parsed)
        self.console = console
        self.as_json: bool = self.options.pop("json", False)
        self.quiet: bool = self.options.pop("quiet", False)
        self.verbose: bool = self.options.pop("verbose", False)
        self._workspace_options = {
            key: self.options.pop(key)
            for key in ("directory", "channels", "root", "offline")
            if key in parsed
        }

    @cached_property
    def workspace(self) -> Workspace:
        from envbuild.api import Workspace

        return Workspace(reporter=self.console, **self._workspace_options)

    def options_except(self, *names: str) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key not in names}


class Action(Generic[T]):
    """A call, and how its result is shown.

    `view` prints the result as text. In JSON, a record's fields stand at the top level, and a list
    stands under `key`. Failures are raised; `exit_code` is for passing on another program's code.
    """

    def __init__(
        self,
        call: Callable[[Request], T],
        view: Callable[[T], None],
        key: str,
        exit_code: Callable[[T], int] | None = None,
    ) -> None:
        self.call = call
        self.view = view
        self.key = key
        self.exit_code = exit_code


class Mode(Generic[T]):
    """What a command does instead of its usual action, where `when` holds for the request."""

    def __init__(
        self,
        *,
        when: Callable[[Request], bool],
        call: Callable[[Request], T],
        view: Callable[[T], None],
        key: str = "results",
    ) -> None:
        self.when = when
        self.action = Action(call, view, key)


class PartialResult(Generic[T]):
    """How to show one type of result that an error carries. A list stands under each of `keys`."""

    def __init__(
        self,
        matches: Callable[[object], TypeGuard[T]],
        view: Callable[[T], None],
        keys: Sequence[str] = (),
    ) -> None:
        self.matches = matches
        self.view = view
        self.keys = keys


class Command(Generic[T]):
    """One command. `call`, `view`, `key` and `exit_code` are its usual `Action`.

    `rank` is its place in `envbuild --help`, lowest first. The first of `modes` that applies
    replaces the usual action. An error's result is shown by the first of `partial_results` that
    matches its type, or else in JSON only. With `takes_command`, the words after `--` are the
    option `argv`. With `quiet_hides_result`, `--quiet` skips the view.
    """

    def __init__(
        self,
        summary: str,
        example: str,
        arguments: Sequence[Argument],
        call: Callable[[Request], T],
        view: Callable[[T], None],
        *,
        rank: int,
        key: str = "results",
        exit_code: Callable[[T], int] | None = None,
        modes: Sequence[Mode[Any]] = (),
        partial_results: Sequence[PartialResult[Any]] = (),
        takes_command: bool = False,
        quiet_hides_result: bool = False,
    ) -> None:
        self.summary = summary
        self.example = example
        self.arguments = arguments
        self.rank = rank
        self.partial_results = partial_results
        self.takes_command = takes_command
        self.quiet_hides_result = quiet_hides_result
        self._usual = Action(call, view, key, exit_code)
        self._modes = modes

    def action_for(self, request: Request) -> Action[Any]:
        return next((mode.action for mode in self._modes if mode.when(request)), self._usual)


def is_list_of(kind: type[T], result: object) -> TypeGuard[list[T]]:
    return isinstance(result, list) and all(isinstance(item, kind) for item in result)
