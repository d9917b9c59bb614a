"""What a source lacks of an Open-CE release, as causes of a failed solve."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envbuild.model.stack import Stack, VariantChoice
from envbuild.solve.conda.causes import Cause, Unsolvable, lines_of
from envbuild.util.versions import numbers


class NoRelease(NamedTuple):
    """The source has nothing of the release for this platform. It has for those in `served`."""

    source: str
    release: str
    subdir: str
    served: tuple[str, ...]

    def lines(self) -> list[str]:
        serves = f" (it serves {' and '.join(self.served)})" if self.served else ""
        return [f"{self.source} has no Open-CE {self.release} for {self.subdir}{serves}"]


class NoFramework(NamedTuple):
    """A channel has no such build of a framework. `python` is set if it has for another Python."""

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


class NotSupplied(Unsolvable):
    """The release or the variant is not at a source, so another may be asked."""


def not_supplied(
    stack: Stack, tried: Sequence[str], lacks: Sequence[Cause], details: str = ""
) -> Unsolvable:
    """Return the error for a stack that none of the sources in `tried` can supply."""
    untried = [source for source in stack.sources if source not in tried]
    hints = [f"try --source {untried[0]}"] if untried else []
    causes = [cause for lack in lacks if isinstance(lack, NoVariant) for cause in lack.causes]
    if absent := sorted({cause.name for cause in causes if isinstance(cause, NoFramework)}):
        hints.append(
            f"take {' and '.join(absent)} out of `frameworks`, or do without this variant "
            "and remove its lock if it has one"
        )
    return NotSupplied.of(lacks, details=details, hint="; ".join(hints))


def headline(cause: Cause) -> str:
    return cause.headline if isinstance(cause, NoVariant) else cause.lines()[0]


def summary(causes: Iterable[Cause]) -> str:
    """Return one line that names no variant, so that variants which fail alike share it."""
    parts = []
    for cause in causes:
        if isinstance(cause, NoVariant):
            parts.append(summary(cause.causes) or f"{cause.source} has no such build")
        else:
            first, *rest = (line.strip() for line in cause.lines())
            parts.append(f"{first} {'; '.join(rest)}".rstrip())
    return "; ".join(dict.fromkeys(parts))


def describe_choices(choices: Iterable[VariantChoice]) -> str:
    """Return variants as the options that choose them."""
    pythons: dict[str, list[str]] = {}
    for python, cuda in choices:
        pythons.setdefault(cuda, []).append(python or "")
    return "; ".join(
        f"--cuda {cuda} with --python {', '.join(sorted(each, key=numbers, reverse=True))}"
        if any(each)
        else f"--cuda {cuda}"
        for cuda, each in pythons.items()
    )
