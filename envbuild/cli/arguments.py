"""How an argument is declared. Its `dest` is its keyword in the Python API."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path


class CompletionContext(NamedTuple):
    """What a completer may use. `words` are those before the one that is being completed."""

    words: list[str]
    directory: "Path"
    recipes: Callable[[], Iterable[str]]
    targets: Callable[[], Iterable[str]]
    architectures: Callable[[], Iterable[str]]


Completer = Callable[[CompletionContext], Iterable[str]]


class Argument(NamedTuple):
    """`settings` go to argparse's `add_argument`. `complete` lists the values to offer."""

    flags: tuple[str, ...]
    settings: dict[str, Any]
    complete: Completer | None = None

    @property
    def is_positional(self) -> bool:
        return not self.flags[0].startswith("-")

    @property
    def takes_value(self) -> bool:
        return "metavar" in self.settings or "choices" in self.settings


def value(
    flags: str, metavar: str, help: str, *, complete: Completer | None = None, **settings: Any
) -> Argument:
    return Argument(tuple(flags.split()), {"metavar": metavar, "help": help, **settings}, complete)


def choice(flag: str, choices: str, help: str, **settings: Any) -> Argument:
    words = choices.split()
    settings = {"choices": words, "type": str.lower, "help": help, **settings}
    return Argument((flag,), settings, lambda context: words)


def switch(flags: str, help: str, **settings: Any) -> Argument:
    return Argument(tuple(flags.split()), {"action": "store_true", "help": help, **settings})


def recipe_names(context: CompletionContext) -> Iterable[str]:
    return context.recipes()


def target_names(context: CompletionContext) -> Iterable[str]:
    return context.targets()


def architectures(context: CompletionContext) -> Iterable[str]:
    return context.architectures()
