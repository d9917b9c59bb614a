"""Describing nodes, and writing jobs for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from envbuild.api.arguments import Where, as_path, as_tuple, as_words, optional_path
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option

if TYPE_CHECKING:
    from envbuild.operations.job import Job
    from envbuild.operations.probe import Probed


class ClusterMethods(WorkspaceBase):
    @api_method
    def probe(self, *, name: str | None = None) -> Probed:
        from envbuild.operations.probe import probe

        return probe(self._context.reporter, name)

    @api_method
    def job(
        self,
        env: Where,
        argv: Sequence[str],
        *,
        nodes: int = 1,
        gpus_per_node: int | None = None,
        tasks_per_node: int | None = None,
        partition: str | None = None,
        time: str | None = None,
        array: str | None = None,
        mpi: str | None = None,
        stage: Sequence[Where] = (),
        output: Where | None = None,
        submit: bool = False,
        **variant: Option,
    ) -> Job:
        from envbuild.operations.job import job

        return job(
            self._context,
            self._prefix(env, variant),
            as_words(argv),
            nodes=nodes,
            gpus_per_node=gpus_per_node,
            tasks_per_node=tasks_per_node,
            partition=partition,
            time=time,
            array=array,
            mpi=mpi,
            stage=[as_path(folder) for folder in as_tuple(stage)],
            output=optional_path(output),
            submit=submit,
        )
