"""`envbuild verify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.arguments import switch, value
from envbuild.cli.command import Command, Mode, PartialResult, Request, is_list_of
from envbuild.cli.shared_arguments import ENV, VARIANT
from envbuild.cli.views.checks import ALL_CHECKS, show_checks
from envbuild.cli.views.table import print_table
from envbuild.errors import BadInput

if TYPE_CHECKING:
    from envbuild.operations.verify import Verified
    from envbuild.operations.verify_slurm import NodeResult


def _call(request: Request) -> Verified:
    _refuse_several_scopes(request)
    return request.workspace.verify(**request.options)


def _call_on_nodes(request: Request) -> list[NodeResult]:
    _refuse_several_scopes(request)
    return request.workspace.verify_slurm(
        partition=request.options["slurm"], **request.options_except("slurm")
    )


def _refuse_several_scopes(request: Request) -> None:
    if len(request.options.keys() & {"static", "runtime", "slurm"}) > 1:
        raise BadInput("give at most one of --static, --runtime and --slurm")


def _show_nodes(nodes: list[NodeResult]) -> None:
    print_table(
        ["Node", "Result", "Details"], ([node.node, node.status, node.message] for node in nodes)
    )


def _are_nodes(result: object) -> TypeGuard[list[NodeResult]]:
    from envbuild.operations.verify_slurm import NodeResult

    return is_list_of(NodeResult, result)


_ON_NODES = Mode(
    when=lambda request: "slurm" in request.options,
    call=_call_on_nodes,
    view=_show_nodes,
    key="nodes",
)

COMMAND = Command(
    summary="check an environment against its lock and target",
    example="verify opence-1.2.2 --target power9-v100 --slurm gpu",
    arguments=[
        ENV,
        *VARIANT,
        switch("--static", "only the checks that run nothing"),
        switch("--runtime", "only the checks that run the environment"),
        value("--slurm", "PARTITION", "run the runtime checks on each of its nodes"),
    ],
    call=_call,
    view=lambda verified: show_checks(verified.results),
    modes=[_ON_NODES],
    partial_results=[ALL_CHECKS, PartialResult(_are_nodes, _show_nodes)],
    rank=100,
)
