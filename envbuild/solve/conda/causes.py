"""Why a solve failed, as facts. Each cause makes its own words, and nothing reads them back."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from envbuild.errors import Place, Unsatisfiable, abridge
from envbuild.knowledge.gpus import CPU
from envbuild.model.specs import CondaSpec


class Cause(Protocol):
    def lines(self) -> list[str]:
        """Return the cause, and below it what leads there."""


class Demand(NamedTuple):
    """Every way to meet the need that is labelled `root` needs `name` to match one of `specs`."""

    root: str
    chain: tuple[str, ...]
    name: str
    specs: tuple[CondaSpec, ...]
    is_constraint: bool

    def __str__(self) -> str:
        return " -> ".join(self.chain)


class Missing(NamedTuple):
    """No channel has what the stack asks for. `versions` are those that the channels do have."""

    label: str
    place: Place | None
    searched: tuple[str, ...]
    subdir: str
    versions: tuple[str, ...]
    elsewhere: tuple[str, ...]
    similar: str | None

    def lines(self) -> list[str]:
        line = self.label + (f" ({self.place})" if self.place else "")
        line += f" is not in {', '.join(self.searched)} for {self.subdir}"
        line += f", which has {abridge(self.versions, 8)}" if self.versions else ""
        line += f"; did you mean '{self.similar}'?" if self.similar else ""
        return [line + _exists_for(self.elsewhere)]


class MissingDependency(NamedTuple):
    """No channel has what a package needs. The platforms in `elsewhere` do have it."""

    demand: Demand
    subdir: str
    elsewhere: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        lack = f"no channel has {any_of(self.demand.specs)} for {self.subdir}"
        return [lack + _exists_for(self.elsewhere), f"  {self.demand}"]


class Clash(NamedTuple):
    """Two demands on one package that no build meets together."""

    first: Demand
    second: Demand

    def lines(self) -> list[str]:
        return [f"two requirements clash on {self.first.name}:", *(f"  {each}" for each in self)]


class TargetLacks(NamedTuple):
    """The target does not meet a demand on a virtual package. `has` is its value, if any."""

    demand: Demand
    has: str | None
    is_cpu_variant: bool

    def lines(self) -> list[str]:
        what = self.demand.name.lstrip("_")
        if self.has:
            fact = f"the target has {what} {self.has}"
        elif what in ("cuda", "cuda_arch"):
            fact = "this is a CPU variant" if self.is_cpu_variant else "the target names no `gpus`"
        else:
            fact = f"the target is not {what}"
        return [f"{any_of(self.demand.specs)} is needed, and {fact}:", f"  {self.demand}"]


class Incompatible(NamedTuple):
    """No single clash explains why these needs fail."""

    labels: tuple[str, ...]

    def lines(self) -> list[str]:
        if len(self.labels) == 1:
            return [f"no build of {self.labels[0]} can have all its dependencies (-v shows each)"]
        return [f"these cannot be installed together: {'; '.join(self.labels)}"]


class Unreadable(NamedTuple):
    """A package was passed over for a dependency that the solver cannot read."""

    package: str
    spec: str

    def lines(self) -> list[str]:
        fault = f"the solver cannot read its dependency `{self.spec}`"
        return [f"{self.package} was passed over: {fault}"]


class Given(NamedTuple):
    """Needs that take part in a failure, and are in none of its chains."""

    labels: tuple[str, ...]

    def lines(self) -> list[str]:
        return [f"  given {' and '.join(self.labels)}"]


class TooNew(NamedTuple):
    """Needs that would solve without `exclude_newer`. Exempting `names` is enough."""

    labels: tuple[str, ...]
    names: tuple[str, ...]
    cutoff: datetime
    exempt: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        return [
            f"{' with '.join(self.labels)} needs {abridge(self.names)} to be newer "
            f"than exclude_newer ({self.cutoff:%Y-%m-%d})",
            f"  to allow it, write {exemption(self.cutoff, self.exempt + self.names)}",
        ]


class SecondMpi(NamedTuple):
    """The solve needs an MPI of conda's, and the recipe uses the cluster's."""

    packages: tuple[str, ...]
    needed_by: tuple[str, ...]
    external: str
    implementation: str | None

    def lines(self) -> list[str]:
        names = " and ".join(self.packages)
        why = (
            f"no `external_*` build in the channels suits them and {self.implementation}"
            if self.implementation
            else "its `kind` does not say which MPI it is"
        )
        return [
            f"{abridge(self.needed_by) or 'the stack'} would bring {names}, a second MPI beside "
            f"the external '{self.external}': {why}",
            f"  build them from source under `pip`, or list {names} in `dependencies` to have both",
        ]


class Unsolvable(Unsatisfiable):
    """The conda packages have no solution."""

    causes: tuple[Cause, ...] = ()

    @classmethod
    def of(cls, causes: Sequence[Cause], *, details: str = "", hint: str = "") -> "Unsolvable":
        error = cls("\n".join(lines_of(causes)), details=details, hint=hint)
        error.causes = tuple(causes)
        return error


def lines_of(causes: Iterable[Cause]) -> list[str]:
    return [line for cause in causes for line in cause.lines()]


def describe_kind(cuda: str) -> str:
    return "CPU" if cuda == CPU else f"CUDA {cuda}"


def any_of(specs: tuple[CondaSpec, ...]) -> str:
    return specs[0].text if len(specs) == 1 else f"one of {abridge((f'`{s}`' for s in specs), 3)}"


def exemption(cutoff: datetime, names: Iterable[str]) -> str:
    """Return the recipe's line that lets these packages be newer than the cutoff."""
    return f"exclude_newer: {{date: {cutoff:%Y-%m-%d}, except: [{', '.join(names)}]}}"


def _exists_for(subdirs: tuple[str, ...]) -> str:
    return f"; it exists for {' and '.join(subdirs)}" if subdirs else ""
