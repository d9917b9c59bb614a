"""The commands that ask what the channels hold: `releases`, `search` and `matrix`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli import arguments
from envbuild.cli.arguments import Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import print_table
from envbuild.knowledge.accelerators import Accelerator
from envbuild.util.text import format_size

if TYPE_CHECKING:
    from envbuild.opence.releases import Release
    from envbuild.operations.matrix import Cell
    from envbuild.operations.search import FoundPackage

_FRAMEWORKS = ("TensorFlow", "PyTorch", "Horovod", "DeepSpeed")


def setup_releases(parser: Parser) -> None:
    parser.set_examples("releases --arch ppc64le")
    add = parser.add_argument
    add("release", metavar="RELEASE", nargs="?", help="only this one, such as 1.9.1")
    add("--arch", metavar="ARCH", action="append", help="default: all")
    arguments.add_source(parser, help="ask this supplier only")


def run_releases(invocation: Invocation) -> None:
    with invocation.showing_partial_result(_show_releases, key="releases"):
        releases = invocation.workspace.releases(**invocation.options)
    invocation.show(releases, _show_releases, key="releases")


def _show_releases(releases: list[Release]) -> None:
    """Print a table in which the Pythons that have the same CUDA and frameworks share a row."""
    rows = []
    for each in releases:
        pythons_by_versions: dict[tuple[str, ...], list[str]] = {}
        for build in each.builds:
            frameworks = (build.frameworks.get(name.lower(), "-") for name in _FRAMEWORKS)
            versions = (build.cuda, *frameworks)
            pythons_by_versions.setdefault(versions, []).append(build.python or "any")
        for versions, pythons in pythons_by_versions.items():
            rows.append([each.release, each.source, each.arch, ", ".join(pythons), *versions])
    if rows:
        print_table(["Release", "Source", "Arch", "Python", "CUDA", *_FRAMEWORKS], rows)
    else:
        print("No release was found.")


def setup_search(parser: Parser) -> None:
    parser.set_examples("search 'pytorch >=2' --recipe opence-1.9.1")
    add = parser.add_argument
    add("spec", metavar="SPEC", help="a conda spec; its name may hold *")
    add("--recipe", metavar="RECIPE", help="search its channels (default: conda-forge)")
    add(
        "--in",
        metavar="CHANNEL",
        action="append",
        dest="channel",
        help="search this channel instead",
    )
    add("--arch", metavar="ARCH", action="append", help="default: the recipe's, else this host's")
    add("--target", metavar="NAME", action="append", help="use its architecture")


def run_search(invocation: Invocation) -> None:
    with invocation.showing_partial_result(_show_packages, key="packages"):
        packages = invocation.workspace.search(**invocation.options)
    invocation.show(packages, _show_packages, key="packages")


def _show_packages(packages: list[FoundPackage]) -> None:
    rows = [
        (each.channel, each.arch, each.name, each.version, each.build, format_size(each.size or 0))
        for each in packages
    ]
    if rows:
        print_table(["Channel", "Arch", "Name", "Version", "Build", "Size"], rows)


def setup_matrix(parser: Parser) -> None:
    parser.set_examples("matrix opence-1.2.2 --arch ppc64le")
    parser.add_argument("recipe", metavar="RECIPE", help="the recipe to try")
    arguments.add_variant_options(parser)
    arguments.add_source(parser)


def run_matrix(invocation: Invocation) -> None:
    with invocation.showing_partial_result(_show_matrix, key="cells"):
        cells = invocation.workspace.matrix(**invocation.options)
    invocation.show(cells, _show_matrix, key="cells")


def _show_matrix(cells: list[Cell]) -> None:
    """Print a grid for each target and source, and then the reasons for failures as footnotes."""
    grids: dict[str, list[Cell]] = {}
    for cell in cells:
        title = f"{cell.target} from {cell.source}" if cell.source else cell.target
        grids.setdefault(title, []).append(cell)
    footnotes: dict[str, int] = {}
    for title, grid in grids.items():
        print(title)
        _print_grid(grid, footnotes)
        print()
    for reason, number in footnotes.items():
        print(f"[{number}] {reason}")


def _print_grid(cells: list[Cell], footnotes: dict[str, int]) -> None:
    """Print Python against the accelerator. A new reason gets the next number in `footnotes`."""
    by_python: dict[str | None, dict[str | None, str]] = {}
    for cell in cells:
        text = str(cell.status)
        if cell.reason:
            text += f" [{footnotes.setdefault(cell.reason, len(footnotes) + 1)}]"
        by_python.setdefault(cell.python, {})[cell.accelerator] = text
    names = list(dict.fromkeys(cell.accelerator for cell in cells))
    headers = [str(Accelerator.parse(name)) if name else "CUDA any" for name in names]
    rows = [[python or "any", *map(texts.get, names)] for python, texts in by_python.items()]
    print_table(["Python", *headers], rows)
