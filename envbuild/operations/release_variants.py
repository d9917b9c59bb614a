"""What `--all` stands for, where an Open-CE release's channel decides the variants."""

from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import groupby
from typing import TYPE_CHECKING

from envbuild.config.selection import require_few
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, DownloadFailed
from envbuild.knowledge import opence
from envbuild.lock.stored import StoredLock
from envbuild.model.fit import incompatibility
from envbuild.model.stack import Offered, Stack, VariantChoice
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_tasks import LockOptions
from envbuild.util.versions import agree

if TYPE_CHECKING:
    from envbuild.solve.conda.pool import Indexes


def every_variant(context: Context, variants: list[Variant], options: LockOptions) -> list[Variant]:
    """The channels are asked only to update, or if a variant that they last offered has no lock."""
    expanded = []
    for _, group in groupby(variants, key=lambda variant: variant.recipe.name):
        asked = list(group)
        if not asked[0].is_open:
            expanded += asked
            continue
        locked = _locked_stacks(context.files, asked[0])
        known = [each for variant in asked for each in _as_last_offered(variant, locked)]
        is_whole = all(_has_lock(each, locked) for each in known)
        if not options.check and (options.update is not None or not known or not is_whole):
            known = _as_offered_now(context, asked, locked, options.source)
        require_few(asked[0].recipe, len(known))
        expanded += known or asked
    return expanded


def _locked_stacks(files: WorkspaceFiles, variant: Variant) -> list[Stack]:
    stacks = []
    for directory in all_lock_directories(files, variant.recipe.name):
        with suppress(BadInput):  # Whoever uses the lock reports or mends it.
            stacks.append(StoredLock.read(directory).stack)
    return [stack for stack in stacks if stack.opence == variant.recipe.opence]


def _of(variant: Variant, locked: Sequence[Stack]) -> list[VariantChoice]:
    own = [
        VariantChoice(s.python, s.cuda) for s in locked if s.target.label == variant.target.label
    ]
    return [choice for choice in own if choice in variant.choices([choice])]


def _has_lock(variant: Variant, locked: Sequence[Stack]) -> bool:
    return (variant.python, variant.cuda) in _of(variant, locked)


def _as_last_offered(variant: Variant, locked: Sequence[Stack]) -> list[Variant]:
    arch, label = variant.target.arch, variant.target.label
    records = [
        stack.offered[arch]
        for stack in locked
        if arch in stack.offered and (stack.target.label == label or not stack.offered[arch])
    ]
    own = _of(variant, locked)
    if records:
        choices = variant.choices(choice for record in records for choice in record)
    elif variant.is_optional and arch not in opence.arches(str(variant.recipe.opence)):
        choices = []
    elif not (choices := variant.table_choices()) and not own:
        return [variant]
    return _closed(variant, [*choices, *own])


def _as_offered_now(
    context: Context, variants: list[Variant], locked: Sequence[Stack], source: str | None
) -> list[Variant]:
    from envbuild.solve.conda.pool import Indexes

    with closing(Indexes(context.fetcher)) as indexes:
        offers = [_ask(indexes, variant, source) for variant in variants]
    absent: Offered = {
        v.target.arch: () for v, has in zip(variants, offers, strict=True) if not has
    }
    expanded = []
    for variant, offered in zip(variants, offers, strict=True):
        for cuda in dict.fromkeys(c.cuda for c in offered if agree(variant.cuda, c.cuda)):
            if reason := incompatibility(variant.recipe.opence, cuda, variant.target):
                context.reporter.notice(f"skipped: {reason}")
        # A lock of an unlisted release may leave its Python open, and stands for its CUDA version.
        own = _of(variant, locked)
        taken = {choice.cuda for choice in own if choice.python is None}
        choices = [choice for choice in variant.choices(offered) if choice.cuda not in taken]
        informed = variant._replace(offered=absent | {variant.target.arch: tuple(offered)})
        expanded += _closed(informed, [*choices, *own]) or (
            [] if variant.is_optional else [variant]
        )
    return expanded


def _ask(indexes: "Indexes", variant: Variant, only: str | None) -> list[VariantChoice]:
    """The next source is asked for as long as a variant that the table expects is lacking."""
    from envbuild.solve.conda.choosing import offered_by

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


def _closed(variant: Variant, choices: list[VariantChoice]) -> list[Variant]:
    return [variant._replace(python=python, cuda=cuda) for python, cuda in dict.fromkeys(choices)]
