"""Running the bash library at create time, and reading the steps that it prints."""

import re
import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from envbuild.activation.model import Action, Reference, Step, Value, value_of
from envbuild.activation.templates import NEWLINE_MARK, bash_library
from envbuild.errors import InstallFailed, last_lines
from envbuild.model.variables import is_settable
from envbuild.report import Reporter

if TYPE_CHECKING:
    from envbuild.util.processes import Finished

# Starts a program as `run_program` does.
Run = Callable[..., "Finished"]
_USER = "envbuild-any-user"
_SECONDS = 300


def find_bash() -> str | None:
    return shutil.which("/bin/bash") or shutil.which("bash")


def capture(command: str, what: str, reporter: Reporter, run: Run | None = None) -> list[Step]:
    """The scripts see a made-up home and user, which come back as references to the real ones."""
    import tempfile

    from envbuild.util.processes import run_program

    bash = find_bash()
    if bash is None:
        raise InstallFailed(f"bash is needed to read {what}", hint="install bash")
    with tempfile.TemporaryDirectory(prefix="envbuild-home-") as home:
        status, output, said = (run or run_program)(
            [bash, "--norc", "-p", "-c", bash_library() + command],
            env={"HOME": home, "USER": _USER, "LOGNAME": _USER},
            cwd="/",
            timeout=_SECONDS,
            errors="surrogateescape",
        )
    if status is None:
        raise InstallFailed(f"{what} did not finish in {_SECONDS} seconds")
    if status:
        raise InstallFailed(f"{what} failed:\n{last_lines(said)}", details=said)
    for line in said.splitlines():
        if line.startswith("envbuild: "):
            reporter.warning(line.removeprefix("envbuild: "))
        else:
            reporter.detail(line)
    steps, lines = [], output.split("\n")
    for text, instruction in zip(lines[::2], lines[1::2], strict=False):
        action, name = instruction.split()
        if is_settable(name):
            value = _for_any_user(text[1:].replace(NEWLINE_MARK, "\n"), home)
            steps.append(Step(cast(Action, action), name, value))
    return steps


def _for_any_user(text: str, home: str) -> Value:
    references = {home: Reference("HOME"), _USER: Reference("USER")}
    pieces = re.split(f"({re.escape(home)}|{_USER})", text)
    return value_of(*(references.get(piece, piece) for piece in pieces))
