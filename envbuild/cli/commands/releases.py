"""`envbuild releases`."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.arguments import architectures, choice, value
from envbuild.cli.command import Command, PartialResult, Request, is_list_of
from envbuild.cli.views.table import print_table

if TYPE_CHECKING:
    from envbuild.operations.releases import Release

_FRAMEWORKS = ("TensorFlow", "PyTorch", "Horovod", "DeepSpeed")


def _call(request: Request) -> list[Release]:
    return request.workspace.releases(**request.options)


def _show(releases: list[Release]) -> None:
    """The Pythons that have the same frameworks share a row."""
    rows = []
    for each in releases:
        pythons: dict[tuple[str, ...], list[str]] = {}
        for build in each.builds:
            versions = (build.frameworks.get(name.lower(), "-") for name in _FRAMEWORKS)
            pythons.setdefault((build.cuda, *versions), []).append(build.python or "any")
        rows += [
            [each.release, each.source, each.arch, ", ".join(shared), *rest]
            for rest, shared in pythons.items()
        ]
    if rows:
        print_table(["Release", "Source", "Arch", "Python", "CUDA", *_FRAMEWORKS], rows)
    else:
        print("No release was found.")


def _are_releases(result: object) -> TypeGuard[list[Release]]:
    from envbuild.operations.releases import Release

    return is_list_of(Release, result)


COMMAND = Command(
    summary="ask OSU and MIT which Open-CE releases they hold",
    example="releases --arch ppc64le",
    arguments=[
        value("release", "RELEASE", "only this one, such as 1.9.1", nargs="?"),
        value("--arch", "ARCH", "default: all", action="append", complete=architectures),
        choice("--source", "osu mit", "ask this supplier only"),
    ],
    call=_call,
    view=_show,
    key="releases",
    partial_results=[PartialResult(_are_releases, _show)],
    rank=48,
)
