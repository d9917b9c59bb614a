"""`envbuild search`."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.arguments import architectures, recipe_names, target_names, value
from envbuild.cli.command import Command, PartialResult, Request, is_list_of
from envbuild.cli.console import size
from envbuild.cli.views.table import print_table

if TYPE_CHECKING:
    from envbuild.operations.search import FoundPackage


def _call(request: Request) -> list[FoundPackage]:
    return request.workspace.search(**request.options)


def _show(packages: list[FoundPackage]) -> None:
    rows = [(p.channel, p.arch, p.name, p.version, p.build, size(p.size or 0)) for p in packages]
    if rows:
        print_table(["Channel", "Arch", "Name", "Version", "Build", "Size"], rows)


def _are_packages(result: object) -> TypeGuard[list[FoundPackage]]:
    from envbuild.operations.search import FoundPackage

    return is_list_of(FoundPackage, result)


COMMAND = Command(
    summary="list the conda builds that match a spec",
    example="search 'pytorch >=2' --recipe opence-1.9.1",
    arguments=[
        value("spec", "SPEC", "a conda spec; its name may hold *"),
        value(
            "--recipe",
            "RECIPE",
            "search its channels (default: conda-forge)",
            complete=recipe_names,
        ),
        value("--in", "CHANNEL", "search this channel instead", action="append", dest="channel"),
        value(
            "--arch",
            "ARCH",
            "default: the recipe's, else this host's",
            action="append",
            complete=architectures,
        ),
        value("--target", "NAME", "use its architecture", action="append", complete=target_names),
    ],
    call=_call,
    view=_show,
    key="packages",
    partial_results=[PartialResult(_are_packages, _show)],
    rank=49,
)
