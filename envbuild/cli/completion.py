"""The candidates that `envbuild __complete` gives a shell."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from envbuild.cli import commands
from envbuild.cli.arguments import Argument, CompletionContext
from envbuild.cli.shared_arguments import SHARED
from envbuild.errors import EnvbuildError


def candidates(words: list[str]) -> list[str]:
    """What could stand in place of the last word."""
    *before, partial = words or [""]
    with suppress(EnvbuildError, OSError):
        return [word for word in _options(before, partial) if word.startswith(partial)]
    return []


def _options(before: list[str], partial: str) -> Iterable[str]:
    names = commands.names()
    name = next((word for word in before if word in names), None)
    arguments = [*(commands.load(name).arguments if name else []), *SHARED]
    options = {flag: each for each in arguments if not each.is_positional for flag in each.flags}
    valued = {flag for flag, option in options.items() if option.takes_value}
    if before and before[-1] in valued:
        return _values(options[before[-1]], before)
    if partial.startswith("-"):
        return options
    if name is None:
        return commands.load_all()
    positionals = [argument for argument in arguments if argument.is_positional]
    if not positionals or "--" in before:
        return []
    given = sum(
        not word.startswith("-") and previous not in valued
        for previous, word in pairwise(before[before.index(name) :])
    )
    return _values(positionals[min(given, len(positionals) - 1)], before)


def _values(argument: Argument, before: list[str]) -> Iterable[str]:
    return argument.complete(_context(before)) if argument.complete else []


def _context(before: list[str]) -> CompletionContext:
    from envbuild.config.workspace import WorkspaceFiles
    from envbuild.knowledge.platforms import SUBDIRS

    directory = Path(before[before.index("-C") + 1] if "-C" in before[:-1] else ".").absolute()
    files = WorkspaceFiles(directory=directory)
    return CompletionContext(
        before, directory, lambda: files.recipes.names(), lambda: files.targets, lambda: SUBDIRS
    )
