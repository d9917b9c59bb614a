"""The errors that envbuild reports, and helpers for wording their messages."""

import errno
from collections.abc import Collection, Iterable
from typing import NamedTuple


class Place(NamedTuple):
    """A user's file, and maybe a line in it."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class EnvbuildError(Exception):
    """An error with a message, and maybe a place and a `hint` at what to do.

    `details` are shown only with -v. `result` is what the command did before it failed.
    """

    exit_code = 5

    def __init__(
        self,
        message: str,
        *,
        place: Place | None = None,
        hint: str = "",
        details: str = "",
        result: object = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.hint = hint
        self.details = details
        self.result = result

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class CheckFailed(EnvbuildError):
    """A check failed, or a lock is stale."""

    exit_code = 1


class BadInput(EnvbuildError):
    """Bad arguments, or a bad input file."""

    exit_code = 2


class NewerFormat(BadInput):
    """A later release wrote the file, so it must not be replaced as a damaged one would be."""

    def __init__(self, message: str, place: Place) -> None:
        super().__init__(message, place=place, hint="upgrade envbuild")


class Unsatisfiable(EnvbuildError):
    """The request cannot be met on these channels or on this target."""

    exit_code = 3


class NoFittingBuild(Unsatisfiable):
    """No index has a build of a wheel for the variant's accelerator and its target's GPUs."""

    # Set where the package's builds for this Python are too new, so that older releases may do.
    too_new: str | None = None


class DownloadFailed(EnvbuildError):
    """A download failed, or did not match its hash."""

    exit_code = 4


class InstallFailed(EnvbuildError):
    """Installing or writing failed."""

    exit_code = 5


def joined(errors: Collection[EnvbuildError], message: str, result: object) -> EnvbuildError:
    """Return one error for several, with the exit code and the hint of the worst."""
    worst = max(errors, key=lambda error: error.exit_code)
    # The public class of that exit code, since a subclass may take other arguments.
    kind = next(kind for kind in type(worst).__mro__ if kind.__base__ in (EnvbuildError, Exception))
    details = "\n".join(error.details for error in errors if error.details)
    error: EnvbuildError = kind(message, hint=worst.hint, details=details, result=result)
    return error


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that a mistyped word most likely means, if any is close."""
    import difflib

    by_folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a hint for a mistyped name: the nearest choice, or else a list of the choices."""
    names = sorted(choices)
    if match := nearest(word, names):
        return f"did you mean '{match}'?"
    return f"choose from: {abridge(names, 30)}" if names else ""


def abridge(items: Iterable[str], most: int = 6) -> str:
    """Join the first few items with commas, and say how many more there are."""
    listed = list(items)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 stack" and "2 stacks"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def last_lines(output: str, count: int = 15) -> str:
    """Return the end of a program's output, indented to stand under a message."""
    return "\n".join(f"  {line}" for line in output.strip().splitlines()[-count:])


NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SPACE_HINT = "free some space (`envbuild gc`), or move ENVBUILD_CACHE_DIR or ENVBUILD_ROOT"


def from_os_error(error: OSError) -> InstallFailed:
    """Turn what the system refused into one of envbuild's errors."""
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in NO_SPACE:
        return InstallFailed(f"out of disk space: {error.strerror}{where}", hint=SPACE_HINT)
    return InstallFailed(f"{error.strerror or error}{where}")
