"""Choosing the source of an Open-CE release, and the best variant that it really has."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from envbuild.knowledge import opence
from envbuild.knowledge.accelerators import CPU_ONLY, Accelerator
from envbuild.knowledge.gpus import CPU
from envbuild.model.fit import incompatibility
from envbuild.model.names import VariantName
from envbuild.model.stack import Stack, VariantChoice
from envbuild.model.variant import Variant
from envbuild.opence.lacks import NotSupplied, headline, not_supplied
from envbuild.opence.supply import open_supply
from envbuild.solve.conda.causes import Cause
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Solved


class _Offer(NamedTuple):
    source: str
    twin: str
    choice: VariantChoice


class Chooser:
    """Calls `solve` with each stack and source, best first, until one is supplied.

    A later source is asked only if the earlier ones have nothing, or nothing but a CPU build that
    nobody asked for. The `locked` variant comes first at a source that still has it.
    """

    def __init__(
        self,
        indexes: Indexes,
        variant: Variant,
        solve: Callable[[Stack, str], Solved],
        locked: VariantChoice | None = None,
    ) -> None:
        self._indexes, self._variant, self._solve = indexes, variant, solve
        self._locked = locked
        self._offers: list[_Offer] = []
        self._lacks: list[Cause] = []
        self._details: list[str] = []
        self._has_tried = False
        # Set if the solution is a CPU build that nobody asked for.
        self.cpu_warning = ""

    def choose(self, sources: Sequence[str]) -> Solved:
        """Return the first solution, with notices of what was passed over on the way."""
        guess = self._variant.stack()
        last_resorts: list[_Offer] = []
        for source, asked in _stacks_to_ask_for(self._indexes, guess, sources):
            offers = self._ask(source, asked)
            last_resorts += filter(self._is_last_resort, offers)
            for offer in offers:
                if not self._is_last_resort(offer) and (solved := self._try(offer)):
                    return solved
        # A CUDA variant that is there and does not solve is a fault to mend, not one to hide.
        for offer in () if self._has_tried else last_resorts:
            if solved := self._try(offer):
                why = "; ".join(self._misfits()) or f"Open-CE {guess.opence} has no such CUDA build"
                self.cpu_warning = f"{solved.lock.stack.variant} uses no GPU: {why}"
                return solved
        refusal = not_supplied(guess, sources, self._lacks, "\n".join(self._details))
        refusal.hint = "; ".join(filter(None, [*self._misfits(), refusal.hint]))
        raise refusal

    def _misfits(self) -> list[str]:
        """Return why the target rules out CUDA versions that the channels have."""
        release, target = self._variant.recipe.opence, self._variant.target
        cudas = dict.fromkeys(offer.choice.cuda for offer in self._offers)
        reasons = (incompatibility(release, Accelerator.of_cuda(cuda), target) for cuda in cudas)
        return list(filter(None, reasons))

    def _ask(self, source: str, asked: Stack) -> list[_Offer]:
        """Return the offers of one source that are worth a solve, best first."""
        variant, supply = self._variant, open_supply(self._indexes, asked, source)
        if asked.twin and not supply.pool.has_platform:
            return []
        offered = supply.offers(asked)
        self._offers += [_Offer(source, asked.twin, choice) for choice in offered]
        choices = sorted(variant.choices(offered), key=lambda choice: choice != self._locked)
        found = [_Offer(source, asked.twin, choice) for choice in choices]
        if all(map(self._is_last_resort, found)) and supply.pool.has_platform:
            # If what the recipe states of a framework rules the others out, a solve says so best.
            unstated = dict.fromkeys(asked.frameworks, "")
            loose = replace(asked, frameworks=unstated, named_frameworks=())
            guessed = [] if asked.frameworks else [VariantChoice(asked.python, asked.cuda)]
            for choice in variant.choices(supply.offers(loose) + guessed)[:1]:
                offer = _Offer(source, asked.twin, choice)
                if not (found and self._is_last_resort(offer)):
                    found.insert(0, offer)
        if not found:
            self._lacks.append(supply.lack(asked, _name_as_stated(variant)))
        return found

    def _try(self, offer: _Offer) -> Solved | None:
        """Solve one offer. If it is not supplied after all, withdraw it and return None."""
        variant = self._variant
        ranked = sorted(self._offers, key=self._comes_last)
        offered = {variant.target.arch: tuple(dict.fromkeys(each.choice for each in ranked))}
        closed = variant.having(*offer.choice)._replace(offered=variant.offered or offered)
        self._has_tried = True
        try:
            solved = self._solve(replace(closed.stack(), twin=offer.twin), offer.source)
        except NotSupplied as lack:
            self._lacks += lack.causes
            self._details.append(lack.details)
            self._offers = [
                each
                for each in self._offers
                if (each.source, each.twin) != (offer.source, offer.twin)
                or offer.choice not in variant.choices([each.choice])
            ]
            return None
        return solved._replace(notices=[*map(headline, self._lacks), *solved.notices])

    def _comes_last(self, offer: _Offer) -> bool:
        return _is_plain_cpu_build(self._variant, offer)

    def _is_last_resort(self, offer: _Offer) -> bool:
        variant = self._variant
        is_wanted = variant.cuda or variant.target.gpus == () or offer.choice == self._locked
        return self._comes_last(offer) and not is_wanted


def offered_by(indexes: Indexes, variant: Variant, source: str) -> list[VariantChoice]:
    """Return all that one source has of the release for the target, with its twin's variants."""
    offers = []
    for _, asked in _stacks_to_ask_for(indexes, variant.stack(), [source]):
        for choice in open_supply(indexes, asked, source).offers(asked):
            offers.append(_Offer(source, asked.twin, choice))
    offers.sort(key=lambda offer: _is_plain_cpu_build(variant, offer))
    return list(dict.fromkeys(offer.choice for offer in offers))


def _stacks_to_ask_for(
    indexes: Indexes, stack: Stack, sources: Sequence[str]
) -> list[tuple[str, Stack]]:
    """Pair each source with the stack. A twin release for the target's CPU comes first."""
    release = str(stack.opence)
    twin = opence.twin_for(release, stack.target.cpu) if stack.target.arch == "ppc64le" else ""
    pairs = []
    for source in sources:
        has_directories = indexes.fetcher.channels.for_release(source, release) != source
        if twin and has_directories:
            pairs.append((source, replace(stack, twin=twin)))
        pairs.append((source, replace(stack, twin="")))
    return pairs


def _is_plain_cpu_build(variant: Variant, offer: _Offer) -> bool:
    """Return whether an offer has no CUDA, and is not the twin made for this target's CPU."""
    is_meant_for_cpus = offer.twin == opence.CPU_ONLY_TWIN and not variant.target.gpus
    return offer.choice.cuda == CPU and not is_meant_for_cpus


def _name_as_stated(variant: Variant) -> str:
    name = VariantName(variant.target.label, variant.python, variant.accelerator or CPU_ONLY).text
    return name if variant.cuda else name.removesuffix("-cpu")
