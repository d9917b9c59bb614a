"""Describing nodes, and writing jobs for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from envbuild.api.arguments import Where, as_path, as_tuple, as_words, optional_path
from envbuild.api.base import WorkspaceBase, api_method
from envbuild.config.selection import Option, Selection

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
        gpus_per_node: int | str | None = None,
        tasks_per_node: int | None = None,
        partition: str | None = None,
        time: str | None = None,
        array: str | None = None,
        mpi: str | None = None,
        stage: Sequence[Where] = (),
        output: Where | None = None,
        submit: bool = False,
        account: str | None = None,
        qos: str | None = None,
        mem: str | None = None,
        cpus_per_task: int | None = None,
        name: str | None = None,
        sbatch: Sequence[str] = (),
        stage_out: Where | None = None,
        **variant: Option,
    ) -> Job:
        from envbuild.operations.job import JobOptions, job
        from envbuild.operations.sif_references import find_sif
        from envbuild.slurm.resources import Resources, read_gpus

        gpu_type, gpus = read_gpus(gpus_per_node)
        resources = Resources(
            nodes=nodes,
            tasks_per_node=tasks_per_node,
            gpus_per_node=gpus,
            gpu_type=gpu_type,
            cpus_per_task=cpus_per_task,
            mem=mem,
            name=name,
            account=account,
            qos=qos,
            partition=partition,
            time=time,
            array=array,
            mpi=mpi,
            sbatch=as_tuple(sbatch),
        )
        staged = [as_path(folder) for folder in as_tuple(stage)]
        options = JobOptions(staged, optional_path(stage_out), optional_path(output), submit)
        context = self._context
        where = find_sif(context, env, Selection(**variant)) or self._prefix(env, variant)
        return job(context, where, as_words(argv), resources, options)
