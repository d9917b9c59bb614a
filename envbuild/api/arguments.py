"""Callers' arguments as the values that operations take."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

from envbuild.errors import BadInput

T = TypeVar("T")
Where = str | Path


def as_path(path: Where) -> Path:
    if path == "":  # Most likely an unset variable, which must not mean "the default".
        raise BadInput("an option that takes a path is empty")
    return Path(os.path.normpath(os.path.join(_start_of(path), os.path.expanduser(path))))


def _start_of(path: Where) -> str:
    """The current directory as the shell names it, links and all, since environments keep it."""
    logical = os.environ.get("PWD", "")
    with suppress(OSError):
        # From inside a link, `..` leads to the real parent.
        if (
            os.path.isabs(logical)
            and ".." not in Path(path).parts
            and os.path.samefile(logical, ".")
        ):
            return logical
    return "/" if os.path.isabs(path) else os.getcwd()


def optional_path(path: Where | None) -> Path | None:
    return None if path is None else as_path(path)


def as_tuple(values: Sequence[T]) -> tuple[T, ...]:
    return cast("tuple[T, ...]", (values,)) if isinstance(values, str | Path) else tuple(values)


def as_words(argv: Sequence[str]) -> list[str]:
    if isinstance(argv, str):
        raise BadInput("the command must be a list of words", hint="use shlex.split")
    return list(argv)
