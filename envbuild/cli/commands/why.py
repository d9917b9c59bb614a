"""`envbuild why`."""

from envbuild.cli.arguments import value
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import LOCK, VARIANT


def _call(request: Request) -> list[list[str]]:
    return request.workspace.why(**request.options)


def _show(chains: list[list[str]]) -> None:
    print(*(" -> ".join(["recipe", *chain]) for chain in chains), sep="\n")


COMMAND = Command(
    summary="show what pulls a package into a lock",
    example="why quickstart numpy",
    arguments=[LOCK, value("package", "PKG", "a conda or pip package"), *VARIANT],
    call=_call,
    view=_show,
    key="chains",
    rank=60,
)
