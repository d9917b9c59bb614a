"""All that one activation script or modulefile does."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from envbuild.activation.model import (
    Condition,
    Reference,
    Step,
    Value,
    capture_step,
    only_when,
    without_fallbacks,
)

# Where a script beside a lock keeps the prefix that it has found, and its own path.
FOUND_PREFIX = Reference("_envbuild_prefix")
FOUND_SCRIPT = Reference("_envbuild_script")


class Need(NamedTuple):
    """A directory without which activation prints `message`, changes nothing, and fails."""

    path: str
    message: str


class Program(NamedTuple):
    """`library` is bash text that defines the commands of the `capture` steps."""

    steps: list[Step]
    library: str = ""
    needs: tuple[Need, ...] = ()

    def has(self, action: str) -> bool:
        return any(step.action == action for step in self.steps)

    @property
    def finds_prefix(self) -> bool:
        return any(FOUND_PREFIX in step.value for step in self.steps)

    def groups(self) -> Iterator[tuple[tuple[Condition, ...], list[Step]]]:
        """Runs of steps that share their conditions."""
        for when, steps in groupby(without_fallbacks(self.steps), lambda step: step.when):
            yield when, list(steps)

    def for_a_shell(self) -> "Program":
        """A script first unloads a stack's module, and loads the site's modules through bash."""
        steps = only_when(
            _any_set("_ENVBUILD_MODULE", "LMOD_FAMILY_ENVBUILD"), [capture_step("leave_module")]
        )
        for step in self.steps:
            if step.action != "module":
                steps.append(step)
                continue
            load = _in_bash(f"load_module {step.name or 'required'}", step)
            steps += only_when(_any_set("LMOD_CMD", "MODULES_CMD"), [load]) if step.name else [load]
        return self._replace(steps=steps)

    def noting_in_bash(self) -> "Program":
        """Only sh can try to write a file with no process and no noise."""
        steps = [_in_bash("_envbuild_note", s) if s.action == "note" else s for s in self.steps]
        return self._replace(steps=steps)


def sh_word(value: Value) -> str:
    # Apptainer's interpreter misreads a backslash before a quote.
    parts = [
        "'" + part.replace("'", "'\"'\"'") + "'"
        if isinstance(part, str)
        else f'"${{{part.name}-}}"'
        for part in value
    ]
    return "".join(parts) or "''"


def bash_command(function: str, *arguments: Value | str) -> str:
    words: Iterable[Value] = ((a,) if isinstance(a, str) else a for a in arguments)
    return " ".join([function, *map(sh_word, words)])


def _in_bash(function: str, step: Step) -> Step:
    return capture_step(bash_command(function, step.value))._replace(when=step.when)


def _any_set(*names: str) -> Condition:
    return Condition("empty", (tuple(map(Reference, names)),), negated=True)
