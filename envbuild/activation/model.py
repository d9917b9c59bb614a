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
    "capture",  # Runs a command of the bash library, which prints more steps.
    "module",  # Needs a module of the site's. A step named `optional` can do without it.
    "say",  # Prints a notice.
    "note",  # Leaves a usage record, whose path lacks only the host's name.
]
Test = Literal["exists", "empty", "zero", "program"]


class Condition(NamedTuple):
    """Whether any of the values passes the test. `zero` takes an empty value for 0."""

    test: Test
    values: tuple[Value, ...]
    negated: bool = False

    def opposite(self) -> "Condition":
        return self._replace(negated=not self.negated)


class Step(NamedTuple):
    """It is taken only if every condition of `when` holds."""

    action: Action
    name: str
    value: Value = ()
    when: tuple[Condition, ...] = ()


# The active stack's prefix. CONDA_PREFIX cannot serve, since the user's conda may own it.
STACK = Reference("_ENVBUILD_STACK")
OUTSIDE_CONDA = Condition("zero", ((Reference("CONDA_SHLVL"),),))


def value_of(*parts: str | Reference) -> Value:
    """Join neighbouring texts, and drop empty ones."""
    joined: list[str | Reference] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += part
        elif part:
            joined.append(part)
    return tuple(joined)


def expand(value: Value, lookup: Callable[[str], str]) -> str:
    return "".join(
        part if isinstance(part, str) else lookup(part.name) or expand(part.fallback, lookup)
        for part in value
    )


def literal(value: Value) -> str | None:
    """The text of a value that refers to no variable."""
    texts = [part for part in value if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(value) else None


def names_in(value: Value) -> Iterator[str]:
    for part in value:
        if isinstance(part, Reference):
            yield part.name
            yield from names_in(part.fallback)


def exists(*paths: Value) -> Condition:
    return Condition("exists", paths)


def is_empty(name: str) -> Condition:
    return Condition("empty", ((Reference(name),),))


def only_when(condition: Condition, steps: Iterable[Step]) -> list[Step]:
    return [step._replace(when=(condition, *step.when)) for step in steps]


def capture_step(command: str) -> Step:
    return Step("capture", "", (command,))


def without_fallbacks(steps: Iterable[Step]) -> list[Step]:
    """Gives each fallback a variable of its own, so that no renderer needs a syntax for them."""
    result: list[Step] = []

    def plain(part: str | Reference, when: tuple[Condition, ...]) -> str | Reference:
        if isinstance(part, str) or not part.fallback:
            return part
        fallback = tuple(plain(inner, when) for inner in part.fallback)
        name = f"_ENVBUILD_VALUE{len(result)}"
        result.append(Step("set", name, (Reference(part.name),), when))
        result.append(Step("default", name, fallback, when))
        return Reference(name)

    for step in steps:
        value = tuple(plain(part, step.when) for part in step.value)
        result.append(step._replace(value=value))
    return result
