"""`envbuild matrix`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from envbuild.config.selection import Selection, Variant, select
from envbuild.errors import DownloadFailed, Unsatisfiable
from envbuild.operations.context import Context
from envbuild.operations.relock import MAX_PARALLEL_SOLVES, expand_cuda_variants
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.solver import Request, solve_conda
from envbuild.util import host


class Cell(NamedTuple):
    """`status` is solves, fails or unreachable. Only the conda packages are solved."""

    target: str
    python: str | None
    cuda: str | None
    source: str | None
    status: str
    reason: str


def matrix(context: Context, name: str, selection: Selection, source: str | None) -> list[Cell]:
    recipe = context.files.recipes.load(name)
    indexes = Indexes(context.fetcher)
    sources: tuple[str | None, ...] = (
        ((source,) if source else recipe.sources) if recipe.opence else (None,)
    )
    outages: list[DownloadFailed] = []

    def attempt(variant: Variant, source: str | None) -> Cell:
        cell = Cell(variant.target.label, variant.python, variant.cuda, source, "solves", "")
        try:
            solve_conda(indexes, Request(variant.stack(), [source] if source else []))
        except Unsatisfiable as error:
            lines = [line.strip() for line in error.message.splitlines()]
            cause = lines[1:] if source and lines[0].startswith(source) and lines[1:] else lines
            return cell._replace(status="fails", reason="; ".join(cause).replace(":;", ":"))
        except DownloadFailed as error:
            outages.append(error)
            return cell._replace(status="unreachable", reason=" ".join(error.message.split()))
        finally:
            advance(1)
        return cell

    variants = []
    for variant in select(context.files, recipe, selection, every=True, reporter=context.reporter):
        try:
            variants += expand_cuda_variants(context, [variant])
        except Unsatisfiable:
            variants.append(variant)
    work = [(variant, source) for variant in variants for source in sources]
    with (
        closing(indexes),
        context.reporter.progress(f"Solving {len(work)} combinations", len(work)) as advance,
        ThreadPoolExecutor(min(host.cores(), MAX_PARALLEL_SOLVES)) as pool,
    ):
        cells = list(pool.map(lambda pair: attempt(*pair), work))
    if outages:
        outages[0].result = cells
        raise outages[0]
    return cells
