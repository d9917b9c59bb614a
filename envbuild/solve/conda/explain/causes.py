"""Why a solve failed, as facts. Each cause makes its own words, and nothing reads them back."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from envbuild.errors import Place, Unsatisfiable, abridge
from envbuild.knowledge.gpus import CPU
from envbuild.model.stack import VariantChoice
from envbuild.util.versions import numbers


class Cause(Protocol):
    def lines(self) -> list[str]:
        """The cause, and below it what leads there."""


class Demand(NamedTuple):
    """Every way to meet the need that is labelled `root` needs `name` to match one of `specs`."""

    root: str
    chain: tuple[str, ...]
    name: str
    specs: tuple[str, ...]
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
    demand: Demand
    subdir: str
    elsewhere: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        lack = f"no channel has {any_of(self.demand.specs)} for {self.subdir}"
        return [lack + _exists_for(self.elsewhere), f"  {self.demand}"]


class Clash(NamedTuple):
    first: Demand
    second: Demand

    def lines(self) -> list[str]:
        return [f"two requirements clash on {self.first.name}:", *(f"  {each}" for each in self)]


class TargetLacks(NamedTuple):
    """`has` is the target's value for the virtual package, if it has one."""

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
    """It would solve without `exclude_newer`. Exempting `names` is enough."""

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


class NoRelease(NamedTuple):
    source: str
    release: str
    subdir: str
    served: tuple[str, ...]

    def lines(self) -> list[str]:
        serves = f" (it serves {' and '.join(self.served)})" if self.served else ""
        return [f"{self.source} has no Open-CE {self.release} for {self.subdir}{serves}"]


class NoFramework(NamedTuple):
    """`python` is set where the channel has such a build for another Python."""

    name: str
    channel: str
    kind: str
    python: str | None

    @property
    def reason(self) -> str:
        python = f" for Python {self.python}" if self.python else ""
        return f"{self.channel} has no {self.kind} build of it{python}"

    def lines(self) -> list[str]:
        return [f"the recipe names {self.name}, and {self.reason}"]


class NoVariant(NamedTuple):
    """The source has the release, but not this variant. `causes` say why it does not solve."""

    source: str
    release: str
    variant: str
    offered: tuple[VariantChoice, ...] = ()
    causes: tuple[Cause, ...] = ()

    def lines(self) -> list[str]:
        has = f"it has {describe_choices(self.offered) or 'none of the frameworks asked for'}"
        reasons = lines_of(self.causes) or [has]
        return [f"{self.headline}:", *(f"  {line}" for line in reasons)]

    @property
    def headline(self) -> str:
        return f"{self.source} cannot supply Open-CE {self.release} as {self.variant}"


class Unsolvable(Unsatisfiable):
    """The conda packages have no solution."""

    causes: tuple[Cause, ...] = ()

    @classmethod
    def of(cls, causes: Sequence[Cause], *, details: str = "", hint: str = "") -> "Unsolvable":
        error = cls("\n".join(lines_of(causes)), details=details, hint=hint)
        error.causes = tuple(causes)
        return error


class NotSupplied(Unsolvable):
    """The release or the variant is not at a source, so another may be asked."""


def lines_of(causes: Iterable[Cause]) -> list[str]:
    return [line for cause in causes for line in cause.lines()]


def headline(cause: Cause) -> str:
    return cause.headline if isinstance(cause, NoVariant) else cause.lines()[0]


def summary(causes: Iterable[Cause]) -> str:
    """One line that does not name the variant, so that variants which fail alike can share it."""
    parts = []
    for cause in causes:
        if isinstance(cause, NoVariant):
            parts.append(summary(cause.causes) or f"{cause.source} has no such build")
        else:
            first, *rest = (line.strip() for line in cause.lines())
            parts.append(f"{first} {'; '.join(rest)}".rstrip())
    return "; ".join(dict.fromkeys(parts))


def describe_kind(cuda: str) -> str:
    return "CPU" if cuda == CPU else f"CUDA {cuda}"


def describe_choices(choices: Iterable[VariantChoice]) -> str:
    pythons: dict[str, list[str]] = {}
    for python, cuda in choices:
        pythons.setdefault(cuda, []).append(python or "")
    return "; ".join(
        f"--cuda {cuda} with --python {', '.join(sorted(each, key=numbers, reverse=True))}"
        if any(each)
        else f"--cuda {cuda}"
        for cuda, each in pythons.items()
    )


def any_of(specs: tuple[str, ...]) -> str:
    return specs[0] if len(specs) == 1 else f"one of {abridge((f'`{s}`' for s in specs), 3)}"


def exemption(cutoff: datetime, names: Iterable[str]) -> str:
    return f"exclude_newer: {{date: {cutoff:%Y-%m-%d}, except: [{', '.join(names)}]}}"


def _exists_for(subdirs: tuple[str, ...]) -> str:
    return f"; it exists for {' and '.join(subdirs)}" if subdirs else ""
