"""A target's `slurm` key: the defaults of its jobs."""

from typing import NamedTuple

from envbuild.util.nodes import Node


class SlurmDefaults(NamedTuple):
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    cpus_per_gpu: str | None = None
    mem_per_gpu: str | None = None


def read_slurm(node: Node) -> SlurmDefaults:
    stated = node.fields(SlurmDefaults._fields)
    return SlurmDefaults(**{name: value.text().strip() for name, value in stated.items()})
