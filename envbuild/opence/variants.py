"""The variants that `lock --all` stands for, where an Open-CE release's channel decides them."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from envbuild.errors import DownloadFailed
from envbuild.fetch.fetcher import Fetcher
from envbuild.knowledge import opence
from envbuild.knowledge.accelerators import Accelerator
from envbuild.model.fit import incompatibility
from envbuild.model.stack import Offered, Stack, VariantChoice
from envbuild.model.variant import Variant
from envbuild.util.versions import agree

if TYPE_CHECKING:
    from envbuild.solve.conda.pool import Indexes


def every_variant(
    fetcher: Fetcher,
    asked: list[Variant],
    locked: Sequence[Stack],
    *,
    source: str | None,
    may_ask: bool,
    must_ask: bool,
) -> list[Variant]:
    """Replace one recipe's open variants by all that its release has. `locked` are its locks.

    The locks record what the channels last offered. Unless `must_ask`, the channels are asked
    only if one of those variants has no lock.
    """
    locked = [stack for stack in locked if stack.opence == asked[0].recipe.opence]
    known = [each for variant in asked for each in _as_last_offered(variant, locked)]
    is_whole = known and all((v.python, v.cuda) in _locked_choices(v, locked) for v in known)
    if may_ask and (must_ask or not is_whole):
        return _as_offered_now(fetcher, asked, locked, source)
    return known


def _locked_choices(variant: Variant, locked: Sequence[Stack]) -> list[VariantChoice]:
    """Return the versions of each lock that the variant could stand for."""
    own = [
        VariantChoice(s.python, s.cuda) for s in locked if s.target.label == variant.target.label
    ]
    return [choice for choice in own if choice in variant.choices([choice])]


def _as_last_offered(variant: Variant, locked: Sequence[Stack]) -> list[Variant]:
    arch, label = variant.target.arch, variant.target.label
    records = [
        stack.offered[arch]
        for stack in locked
        if arch in stack.offered and (stack.target.label == label or not stack.offered[arch])
    ]
    own = _locked_choices(variant, locked)
    if records:
        choices = variant.choices(choice for record in records for choice in record)
    elif variant.is_optional and arch not in opence.arches(str(variant.recipe.opence)):
        choices = []
    elif not (choices := variant.table_choices()) and not own:
        return [variant]
    return _with_choices(variant, [*choices, *own])


def _as_offered_now(
    fetcher: Fetcher, variants: list[Variant], locked: Sequence[Stack], source: str | None
) -> list[Variant]:
    from envbuild.solve.conda.pool import Indexes

    with closing(Indexes(fetcher)) as indexes:
        offers = [(variant, _ask(indexes, variant, source)) for variant in variants]
    absent: Offered = {variant.target.arch: () for variant, offered in offers if not offered}
    expanded = []
    for variant, offered in offers:
        for cuda in dict.fromkeys(c.cuda for c in offered if agree(variant.cuda, c.cuda)):
            if reason := incompatibility(
                variant.recipe.opence, Accelerator.of_cuda(cuda), variant.target
            ):
                fetcher.reporter.notice(f"skipped: {reason}")
        # A lock of an unlisted release may leave its Python open, and stands for its CUDA version.
        own = _locked_choices(variant, locked)
        taken = {choice.cuda for choice in own if choice.python is None}
        choices = [choice for choice in variant.choices(offered) if choice.cuda not in taken]
        informed = variant._replace(offered=absent | {variant.target.arch: tuple(offered)})
        if choices or own:
            expanded += _with_choices(informed, [*choices, *own])
        elif not variant.is_optional:
            expanded.append(variant)  # Its solve says what is lacking.
    return expanded


def _ask(indexes: "Indexes", variant: Variant, only: str | None) -> list[VariantChoice]:
    """Ask one source after another, for as long as a variant that the table expects is lacking."""
    from envbuild.opence.choosing import offered_by

    offered: list[VariantChoice] = []
    expected = variant.table_choices()
    for source in [only] if only else variant.recipe.sources:
        try:
            offered += offered_by(indexes, variant, source)
        except DownloadFailed:
            if not expected:
                raise
            offered += expected  # Each of them that needs this source then reports the outage.
        if offered and set(expected) <= set(variant.choices(offered)):
            break
    return list(dict.fromkeys(offered))


def _with_choices(variant: Variant, choices: list[VariantChoice]) -> list[Variant]:
    return [variant.having(*choice) for choice in dict.fromkeys(choices)]
