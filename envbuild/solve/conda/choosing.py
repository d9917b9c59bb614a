"""Choosing the supplier of an Open-CE release, and the best variant that it really has."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import CPU_ONLY_TWIN
from envbuild.model.fit import incompatibility
from envbuild.model.stack import Stack, VariantChoice, variant_name
from envbuild.model.variant import Variant
from envbuild.solve.conda.explain.causes import NotSupplied, Unsolvable, headline
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import lack_at, not_supplied
from envbuild.solve.conda.suppliers import open_supply, suppliers

T = TypeVar("T")


class _Offer(NamedTuple):
    source: str
    twin: str
    choice: VariantChoice


class Chooser(Generic[T]):
    """Calls `attempt` with each candidate, best first, until one does not raise `NotSupplied`.

    A later source is asked only if the earlier ones have nothing, or nothing but a CPU build that
    nobody asked for. The `locked` variant comes first at a source that still has it.
    """

    def __init__(
        self,
        indexes: Indexes,
        variant: Variant,
        attempt: Callable[[Stack, str], T],
        locked: VariantChoice | None = None,
    ) -> None:
        self._indexes, self._variant, self._attempt = indexes, variant, attempt
        self._locked = locked
        self._offers: list[_Offer] = []
        self._lacks: list[Unsolvable] = []
        self._has_tried = False
        self.is_cpu_fallback = False

    @property
    def notices(self) -> list[str]:
        """What was passed over on the way."""
        return [headline(cause) for lack in self._lacks for cause in lack.causes]

    def choose(self, sources: Sequence[str]) -> T:
        guess = self._variant.stack()
        last_resorts: list[_Offer] = []
        for source, asked in suppliers(self._indexes, guess, sources):
            candidates = self._ask(source, asked)
            last_resorts += filter(self._is_last_resort, candidates)
            for offer in (each for each in candidates if not self._is_last_resort(each)):
                if (result := self._try(offer)) is not None:
                    return result
        # A CUDA variant that is there and does not solve is a fault to mend, not one to hide.
        self.is_cpu_fallback = not self._has_tried
        for offer in last_resorts if self.is_cpu_fallback else ():
            if (result := self._try(offer)) is not None:
                return result
        refusal = not_supplied(guess, sources, self._lacks)
        refusal.hint = "; ".join(filter(None, [*self.misfits(), refusal.hint]))
        raise refusal

    def misfits(self) -> list[str]:
        """Why the target rules out CUDA versions that the channels have."""
        release, target = self._variant.recipe.opence, self._variant.target
        cudas = dict.fromkeys(offer.choice.cuda for offer in self._offers)
        return [reason for cuda in cudas if (reason := incompatibility(release, cuda, target))]

    def _ask(self, source: str, asked: Stack) -> list[_Offer]:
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
            lack = lack_at(self._indexes, asked, source, _describe(variant))
            self._lacks.append(NotSupplied.of([lack]))
        return found

    def _try(self, offer: _Offer) -> T | None:
        variant = self._variant
        ranked = sorted(self._offers, key=self._comes_last)
        offered = {variant.target.arch: tuple(dict.fromkeys(each.choice for each in ranked))}
        python, cuda = offer.choice
        closed = variant._replace(python=python, cuda=cuda, offered=variant.offered or offered)
        self._has_tried = True
        try:
            return self._attempt(replace(closed.stack(), twin=offer.twin), offer.source)
        except NotSupplied as lack:
            self._lacks.append(lack)
            self._offers = [
                each
                for each in self._offers
                if each[:2] != offer[:2] or offer.choice not in variant.choices([each.choice])
            ]
            return None

    def _comes_last(self, offer: _Offer) -> bool:
        is_meant_for_cpus = offer.twin == CPU_ONLY_TWIN and not self._variant.target.gpus
        return offer.choice.cuda == CPU and not is_meant_for_cpus

    def _is_last_resort(self, offer: _Offer) -> bool:
        variant = self._variant
        is_wanted = variant.cuda or variant.target.gpus == () or offer.choice == self._locked
        return self._comes_last(offer) and not is_wanted


def offered_by(indexes: Indexes, variant: Variant, source: str) -> list[VariantChoice]:
    """All that one source has of the release for the target, its twin's variants included."""
    twins = suppliers(indexes, variant.stack(), [source])
    offers = [(s.twin, c) for _, s in twins for c in open_supply(indexes, s, source).offers(s)]
    cpu_first = CPU_ONLY_TWIN if not variant.target.gpus else None
    offers.sort(key=lambda offer: offer[1].cuda == CPU and offer[0] != cpu_first)
    return list(dict.fromkeys(choice for _, choice in offers))


def _describe(variant: Variant) -> str:
    """The variant's name, as far as it is stated."""
    name = variant_name(variant.target, variant.python, variant.cuda or CPU)
    return name if variant.cuda else name.removesuffix("-cpu")
