"""`envbuild why`."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuild.cli.arguments import value
from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import LOCK, VARIANT


class _Why(NamedTuple):
    chains: list[list[str]]
    limits: Sequence[object]


def _call(request: Request) -> _Why:
    from envbuild.lock.why import Chains

    found = request.workspace.why(**request.options)
    return _Why(found, found.limits if isinstance(found, Chains) else [])


def _show(why: _Why) -> None:
    print(*(" -> ".join(["recipe", *chain]) for chain in why.chains), sep="\n")
    for limit in why.limits:
        print(f"held back by pip: {limit}")


COMMAND = Command(
    summary="show what pulls a package into a lock",
    example="why quickstart numpy",
    arguments=[LOCK, value("package", "PKG", "a conda or pip package"), *VARIANT],
    call=_call,
    view=_show,
    rank=60,
)
