"""Running other people's scripts at create time, to learn the steps that they take.

They run with a made-up home and user, which come back as references to the real ones.
"""

import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, cast

from envbuild.activation.render import NEWLINE_MARK, bash_library, template
from envbuild.activation.steps import Action, Reference, Step, Value, expand, names_in, value_of
from envbuild.errors import InstallFailed, last_lines
from envbuild.model.variables import is_settable
from envbuild.report import Reporter

if TYPE_CHECKING:
    from envbuild.util.processes import Finished

# Starts a program as `run_program` does.
RunProgram = Callable[..., "Finished"]
_USER = "envbuild-any-user"
_SECONDS = 300
# With a made-up value in one of these, a script would fail, or take itself to be somewhere else.
_NEVER_MADE_UP = re.compile(r"PATH|HOME|USER|LOGNAME|OLDPWD|CONDA_.*|(BA|Z|K)SH.*|LC_.*|LANG")


def find_bash() -> str | None:
    return shutil.which("/bin/bash") or shutil.which("bash")


def capture(
    command: str,
    what: str,
    reporter: Reporter,
    run: RunProgram | None = None,
    made_up: Iterable[str] = (),
) -> list[Step]:
    """Run a command of capture.bash in an empty environment, and return the steps that it prints.

    Each variable in `made_up` is given a value, which comes back as a reference to it.
    """
    import tempfile

    from envbuild.util.processes import run_program

    bash = find_bash()
    if bash is None:
        raise InstallFailed(f"bash is needed to run {what}", hint="install bash")
    with tempfile.TemporaryDirectory(prefix="envbuild-home-") as home:
        variables = {name: f"{home}/@{name}@" for name in made_up} | {"HOME": home, "USER": _USER}
        status, output, said = (run or run_program)(
            [bash, "--norc", "-p", "-c", bash_library() + template("trial.bash") + command],
            env=variables | {"LOGNAME": _USER},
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
    return _read_steps(output, variables)


def _read_steps(output: str, variables: dict[str, str]) -> list[Step]:
    references = {text: Reference(name) for name, text in variables.items()}
    made_up = re.compile(f"({'|'.join(map(re.escape, references))})")
    steps, lines = [], output.split("\n")
    for text, instruction in zip(lines[::2], lines[1::2], strict=False):
        action, name = instruction.split()
        if is_settable(name):
            pieces = made_up.split(text[1:].replace(NEWLINE_MARK, "\n"))
            value = value_of(*(references.get(piece, piece) for piece in pieces))
            steps.append(Step(cast(Action, action), name, value))
    return steps


def for_any_user(
    steps: list[Step], command: str, run: RunProgram | None = None, inputs: Iterable[str] = ()
) -> list[Step]:
    """Return the steps that `command` gave in an empty environment, fitted to one that is not.

    The command runs again, with a made-up value in each variable that it set and in `inputs`. That
    shows where it adds to the user's value, yields to it, or builds on it.
    """
    changed = {step.name for step in steps}
    names = [n for n in changed.union(inputs) if is_settable(n) and not _NEVER_MADE_UP.fullmatch(n)]
    if not steps or not names:
        return steps
    with suppress(InstallFailed):
        again = capture(command, "", Reporter(), run, names)
        fitted = []
        for name, group in groupby(steps, lambda step: step.name):
            first, second = list(group), [step for step in again if step.name == name]
            fitted += _fitted(first, second, changed - {name}) if name in names else first
        return fitted
    return steps


def _fitted(first: list[Step], second: list[Step], unusable: set[str]) -> list[Step]:
    """Return one variable's steps, given those for an empty and for a made-up environment.

    The variables in `unusable` may have changed by then, so no step can refer to them.
    """
    if first[0].action == "unset":
        return first
    # In an empty environment, a whole list looks like entries that were put first.
    entries = [part for step in reversed(first) for part in (":", *step.value)]
    whole = Step("set", first[0].name, value_of(*entries[1:]))
    if not second:
        return [whole._replace(action="default")]
    used = {name for step in second for name in names_in(step.value)} - {"HOME", "USER"}
    if not used:
        only_adds = all(step.action in ("prepend", "append", "flags") for step in second)
        return second if only_adds or second == [whole] else first
    if used & unusable or [step.action for step in first] != [step.action for step in second]:
        return first
    return [
        plain._replace(value=_with_reference(plain.value, other.value))
        for plain, other in zip(first, second, strict=True)
    ]


def _with_reference(plain: Value, other: Value) -> Value:
    """Return `other` with what `plain` has in place of its one made-up variable as the fallback."""
    given = [p for p in other if isinstance(p, Reference) and p.name not in ("HOME", "USER")]
    if len(given) != 1:
        return plain
    at = other.index(given[0])
    # Each reference becomes its name between two NULs, which no value holds.
    text, before, after = (
        expand(value, "\0{}\0".format) for value in (plain, other[:at], other[at + 1 :])
    )
    found = re.fullmatch(f"{re.escape(before)}(.*){re.escape(after)}", text, re.S)
    if found is None:
        return plain
    pieces = enumerate(found[1].split("\0"))
    fallback = value_of(*(Reference(piece) if index % 2 else piece for index, piece in pieces))
    return (*other[:at], Reference(given[0].name, fallback), *other[at + 1 :])
