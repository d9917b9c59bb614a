"""What to try next, once a variant has failed to solve."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from envbuild.errors import EnvbuildError
from envbuild.model.fit import incompatibility
from envbuild.model.stack import Stack, VariantChoice
from envbuild.model.variant import Variant
from envbuild.solve.conda.choosing import offered_by
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request, solve_conda

_MOST_TRIED = 24


def solves(indexes: Indexes, stack: Stack, sources: Sequence[str]) -> bool:
    """Only the conda half is tried."""
    try:
        solve_conda(indexes, Request(stack, sources, quick=True))
    except EnvbuildError:
        return False
    return True


def is_down_to_python(indexes: Indexes, stack: Stack) -> bool:
    return not solves(indexes, stack, ()) and solves(indexes, replace(stack, python=None), ())


def solving_variants(
    indexes: Indexes, variant: Variant, failed: Stack, sources: Sequence[str]
) -> list[VariantChoice]:
    recipe, target = variant.recipe, variant.target
    if recipe.opence:
        others, sources = _offered(indexes, variant._replace(python=None, cuda=None), sources)
    else:
        pairs = product(recipe.python or [failed.python], recipe.cuda or [failed.cuda])
        others = [VariantChoice(p, c) for p, c in pairs if not incompatibility(None, c, target)]

    def works(python: str | None, cuda: str) -> bool:
        return solves(indexes, replace(failed, python=python, cuda=cuda), sources)

    return [
        choice
        for choice in others[:_MOST_TRIED]
        if choice != (failed.python, failed.cuda) and works(*choice)
    ]


def _offered(
    indexes: Indexes, variant: Variant, sources: Sequence[str]
) -> tuple[list[VariantChoice], list[str]]:
    """The variants that the recipe allows at the first source that has any, and that source."""
    recipe = variant.recipe
    with suppress(EnvbuildError):
        for source in sources:
            if offered := variant.choices(offered_by(indexes, variant, source)):
                return [
                    choice
                    for choice in offered
                    if choice.python in (recipe.python or [choice.python])
                    and choice.cuda in (recipe.cuda or [choice.cuda])
                ], [source]
    return [], []
