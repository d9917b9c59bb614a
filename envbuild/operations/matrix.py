"""`envbuild matrix`: which of a recipe's variants each source can solve."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import product
from typing import NamedTuple

from envbuild.config.selection import Selection, require_few, select
from envbuild.errors import DownloadFailed, Unsatisfiable
from envbuild.knowledge.accelerators import CPU_ONLY, Accelerator
from envbuild.knowledge.gpus import CPU
from envbuild.model.fit import incompatibility
from envbuild.model.stack import Stack, VariantChoice
from envbuild.model.variant import Variant
from envbuild.opence.choosing import Chooser, offered_by
from envbuild.opence.lacks import summary
from envbuild.opence.supply import open_supply
from envbuild.operations.context import Context
from envbuild.operations.relock import MAX_PARALLEL_SOLVES
from envbuild.report import Reporter
from envbuild.solve.conda.causes import Unsolvable
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import CondaRequest, Solved, solve_conda
from envbuild.util import host
from envbuild.util.enums import StrEnum
from envbuild.util.versions import agree, numbers


class CellStatus(StrEnum):
    SOLVES = "solves"
    FAILS = "fails"
    UNREACHABLE = "unreachable"


class Cell(NamedTuple):
    """One variant at one source. The `reason` of one that solves is what it leaves out."""

    target: str
    python: str | None
    cuda: str | None
    source: str | None
    status: CellStatus
    reason: str
    accelerator: str | None = None  # As a variant's name ends.


def matrix(context: Context, name: str, selection: Selection, source: str | None) -> list[Cell]:
    """Solve the conda half of every variant at every source, and write nothing."""
    recipe = context.files.recipes.load(name)
    sources = ([source] if source else recipe.sources) if recipe.opence else ()
    asked = select(context.files, recipe, selection, every=True, reporter=context.reporter)
    with closing(Indexes(context.fetcher)) as indexes:
        variants = [each for v in asked for each in _grid(indexes, v, sources, context.reporter)]
        require_few(recipe, len(variants))
        suppliers: Sequence[str | None] = sources or (None,)
        work = [(variant, each) for variant in variants or asked for each in suppliers]
        with (
            context.reporter.progress(f"Solving {len(work)} combinations", len(work)) as advance,
            ThreadPoolExecutor(min(host.cores(), MAX_PARALLEL_SOLVES)) as pool,
        ):
            outcomes = []
            for outcome in pool.map(lambda pair: _attempt(indexes, *pair), work):
                outcomes.append(outcome)
                advance(1)
    cells = [cell for cell, _ in outcomes]
    if outage := next((outage for _, outage in outcomes if outage), None):
        outage.result = cells
        raise outage
    return cells


def _grid(
    indexes: Indexes, variant: Variant, sources: Sequence[str], reporter: Reporter
) -> list[Variant]:
    """Return each Python that any source has, against each CUDA version that any has."""
    if not variant.is_open:
        return [variant]
    offered: list[VariantChoice] = []
    answered = 0
    for source in sources:
        with suppress(DownloadFailed):  # Its cells say so.
            offered += offered_by(indexes, variant, source)
            answered += 1
    if not offered and variant.is_optional and answered == len(sources):
        return []
    offered = offered or variant.table_choices()
    pythons = {variant.python or choice.python for choice in offered}
    cudas = {variant.cuda or choice.cuda for choice in offered if agree(variant.cuda, choice.cuda)}
    for cuda in sorted(cudas):
        if reason := incompatibility(
            variant.recipe.opence, Accelerator.of_cuda(cuda), variant.target
        ):
            reporter.notice(f"skipped: {reason}")
            cudas.remove(cuda)
    pairs = product(
        sorted(pythons, key=lambda python: numbers(python or ""), reverse=True),
        sorted(cudas or filter(None, [variant.cuda]), key=lambda c: (c == CPU, numbers(c))),
    )
    return [variant.having(*pair) for pair in pairs] or [variant]


def _attempt(
    indexes: Indexes, variant: Variant, source: str | None
) -> tuple[Cell, DownloadFailed | None]:
    if variant.recipe.follows_wheels:  # Only conda's half is solved.
        variant = variant._replace(accelerator=CPU_ONLY)

    def cell(status: CellStatus, reason: str) -> Cell:
        label, name = variant.target.label, variant.accelerator and variant.accelerator.name
        return Cell(label, variant.python, variant.cuda, source, status, reason, name or None)

    def solve(stack: Stack, source: str | None) -> Solved:
        supply = open_supply(indexes, stack, source) if source else None
        return solve_conda(indexes, CondaRequest(stack, supply))

    try:
        chooser = Chooser(indexes, variant, solve)
        lock = (chooser.choose([source]) if source else solve(variant.stack(), None)).lock
    except Unsatisfiable as error:
        causes = error.causes if isinstance(error, Unsolvable) else ()
        return cell(CellStatus.FAILS, summary(causes) or error.message), None
    except DownloadFailed as error:
        return cell(CellStatus.UNREACHABLE, " ".join(error.message.split())), error
    left_out = sorted(lock.stack.frameworks.keys() - set(lock.frameworks))
    return cell(CellStatus.SOLVES, f"without {' and '.join(left_out)}" if left_out else ""), None
