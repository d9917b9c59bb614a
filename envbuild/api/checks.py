"""Checking an environment, here or on a cluster's nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.api.arguments import Where
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection
from envbuild.errors import BadInput, CheckFailed, abridge

if TYPE_CHECKING:
    from envbuild.operations.verify import Verified
    from envbuild.operations.verify_slurm import NodeResult


class CheckMethods(WorkspaceBase):
    @api_method
    def verify(
        self, env: Where, *, static: bool = False, runtime: bool = False, **variant: Option
    ) -> Verified:
        from envbuild.operations.sif_references import find_sif
        from envbuild.operations.verify import Verified, check

        if static and runtime:
            raise BadInput("give at most one of static and runtime; with neither, all checks run")
        context, selection = self._context, Selection(**variant)
        named = selection.values("target")
        target = context.files.target(named[0]) if named else None
        if sif := find_sif(context, env, selection._replace(target=None)):
            from envbuild.operations.verify_sif import verify_sif

            return verify_sif(context, sif, static=not runtime, runtime=not static, target=target)
        prefix = self._prefix(env, variant)
        return Verified(
            str(prefix.path),
            check(context.reporter, prefix, static=not runtime, runtime=not static, target=target),
        )

    @api_method
    def verify_slurm(self, env: Where, partition: str, **variant: Option) -> list[NodeResult]:
        from envbuild.operations.sif_references import find_sif
        from envbuild.operations.verify_slurm import verify_slurm
        from envbuild.verify.results import Status

        subject = find_sif(self._context, env, Selection(**variant)) or self._prefix(env, variant)
        nodes = verify_slurm(self._context.reporter, subject, partition)
        if failed := [node.node for node in nodes if node.status is Status.FAILED]:
            raise CheckFailed(f"checks failed on {abridge(failed)}", result=nodes)
        if all(node.status is Status.SKIPPED for node in nodes):
            raise CheckFailed(f"no node of {partition} could be checked", result=nodes)
        return nodes
