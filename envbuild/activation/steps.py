"""The changes that activation makes to the environment, in no shell's syntax."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple


class Reference(NamedTuple):
    """A variable's value at activation. An unset or empty one reads as `fallback`."""

    name: str
    fallback: "Value" = ()


Value = tuple[str | Reference, ...]
Action = Literal[
    "set",
    "default",  # Sets a variable that is unset or empty.
    "unset",
    "prepend",  # These two add one entry to a colon list.
    "append",
    "flags",  # Goes before the user's words.
    "capture",  # Runs a command of capture.bash, which prints more steps.
    "module",  # Needs a module of the site's. A step named `optional` can do without it.
    "say",  # Prints a notice.
    "note",  # Leaves a usage record, whose path lacks only the host's name.
]
Test = Literal["exists", "empty", "zero", "program"]


class Condition(NamedTuple):
    """A test that holds if any of the values passes it. `zero` takes an empty value for 0."""

    test: Test
    values: tuple[Value, ...]
    negated: bool = False

    def opposite(self) -> "Condition":
        return self._replace(negated=not self.negated)


class Step(NamedTuple):
    """One action, which is taken if every condition of `when` holds.

    `origin` names the part of the stack that needs it, for a comment in the script.
    """

    action: Action
    name: str
    value: Value = ()
    when: tuple[Condition, ...] = ()
    origin: str = ""


# The active stack's prefix. CONDA_PREFIX cannot serve, since the user's conda may own it.
STACK = Reference("_ENVBUILD_STACK")
# The origin of the steps for the software that the cluster supplies.
EXTERNALS = "Externals"
OUTSIDE_CONDA = Condition("zero", ((Reference("CONDA_SHLVL"),),))


def value_of(*parts: str | Reference) -> Value:
    """Return the value made of these parts, with neighbouring texts joined and empty ones gone."""
    joined: list[str | Reference] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += part
        elif part:
            joined.append(part)
    return tuple(joined)


def expand(value: Value, lookup: Callable[[str], str]) -> str:
    """Return the text of a value, given each variable's text."""
    return "".join(
        part if isinstance(part, str) else lookup(part.name) or expand(part.fallback, lookup)
        for part in value
    )


def literal(value: Value) -> str | None:
    """Return the text of a value, or None if it refers to a variable."""
    texts = [part for part in value if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(value) else None


def names_in(value: Value) -> Iterator[str]:
    """Yield each variable that a value refers to, in its fallbacks too."""
    for part in value:
        if isinstance(part, Reference):
            yield part.name
            yield from names_in(part.fallback)


def exists(*paths: Value) -> Condition:
    """Return the condition that any of these paths exists."""
    return Condition("exists", paths)


def is_empty(*names: str) -> Condition:
    """Return the condition that all these variables are unset or empty."""
    return Condition("empty", (tuple(map(Reference, names)),))


def only_when(condition: Condition, steps: Iterable[Step]) -> list[Step]:
    """Return the steps, each with one more condition."""
    return [step._replace(when=(condition, *step.when)) for step in steps]


def coming_from(origin: str, steps: Iterable[Step]) -> list[Step]:
    """Return the steps, each marked with its origin."""
    return [step._replace(origin=origin) for step in steps]


def capture_step(command: str) -> Step:
    """Return the step that runs a command in a child bash, and takes the steps that it prints."""
    return Step("capture", "", (command,))


def replaces(step: Step) -> bool:
    """Tell whether a step gives its variable a value that owes nothing to the steps before it."""
    return step.action in ("set", "default") and step.name not in names_in(step.value)
