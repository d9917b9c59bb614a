"""A target's `slurm` key: the defaults of its jobs."""

import re
from typing import NamedTuple

from envbuild.util.nodes import Node

_NAME = r"\w[\w.+@-]*"
_SIZE = (r"\d+(?i:[kmgt]b?)?", "60G")
_COUNT = (r"[1-9]\d*", "8")
# What each option looks like, and an example.
OPTION_FORMS = {
    "account": (_NAME, "ml"),
    "qos": (_NAME, "normal"),
    "partition": (rf"{_NAME}(,{_NAME})*", "gpu"),
    "gpu_type": (_NAME, "a100"),
    "time": (r"(\d+-)?\d+(:\d+){0,2}|(?i:unlimited|infinite)", "30, 2:00:00 or 1-12"),
    "array": (r"\d+(-\d+(:\d+)?)?(,\d+(-\d+(:\d+)?)?)*(%\d+)?", "0-9, 1,3,5 or 0-99%4"),
    "mpi": (r"\w+", "pmi2, pmix or none"),
    "mem": _SIZE,
    "mem_per_gpu": _SIZE,
    "cpus_per_task": _COUNT,
    "cpus_per_gpu": _COUNT,
}


class SlurmDefaults(NamedTuple):
    """The `_per_gpu` ones apply to a job that asks for GPUs."""

    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    time: str | None = None
    gpu_type: str | None = None
    cpus_per_task: str | None = None
    cpus_per_gpu: str | None = None
    mem: str | None = None
    mem_per_gpu: str | None = None
    sbatch: tuple[str, ...] = ()


def split_option(text: str) -> tuple[str, str | None] | None:
    """One option of sbatch as its name and value, or None if `text` is not one."""
    found = re.fullmatch(r"(--\w[\w-]*)(?:[= ](.+))?|(-\w) ?(.+)?", text.strip(), re.A)
    if not found or not text.isprintable():
        return None
    return found[1] or found[3], found[2] or found[4]


def read_slurm(node: Node) -> SlurmDefaults:
    stated = node.fields(SlurmDefaults._fields)
    options = stated.pop("sbatch").items() if "sbatch" in stated else []
    for option in options:
        if split_option(option.text()) is None:
            raise option.error("expected one option of sbatch", "write it like --constraint=nvlink")
    for name, value in stated.items():
        form, example = OPTION_FORMS[name]
        if not re.fullmatch(form, value.text().strip(), re.A):
            raise value.error(f"'{value.text()}' is not valid here", f"write it like {example}")
    values = {name: value.text().strip() for name, value in stated.items()}
    return SlurmDefaults(sbatch=tuple(option.text() for option in options), **values)
