"""What a job asks of Slurm, as `#SBATCH` lines."""

import re
from dataclasses import dataclass

from envbuild.errors import BadInput
from envbuild.model.target import SLURM_OPTION_FORMS, SlurmDefaults, split_sbatch_option


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a job asks for. `sbatch` holds any other options, which win over the rest."""

    nodes: int = 1
    tasks_per_node: int | None = None
    gpus_per_node: int | None = None
    gpu_type: str | None = None
    cpus_per_task: int | None = None
    mem: str | None = None
    name: str | None = None
    account: str | None = None
    qos: str | None = None
    partition: str | None = None
    time: str | None = None
    array: str | None = None
    mpi: str | None = None
    sbatch: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        floors = {"nodes": 1, "gpus_per_node": 0, "tasks_per_node": 1, "cpus_per_task": 1}
        for name, least in floors.items():
            if (count := getattr(self, name)) is not None and count < least:
                raise BadInput(f"--{name.replace('_', '-')} must be {least} or more, not {count}")
        for name, (form, example) in SLURM_OPTION_FORMS.items():
            text = getattr(self, name, None)
            if isinstance(text, str) and not re.fullmatch(form, text, re.A):
                raise BadInput(f"{text!r} is not valid for --{name}", hint=f"for example {example}")
        if self.name is not None and not (self.name and self.name.isprintable()):
            raise BadInput(f"{self.name!r} is not valid for --name", hint="give one line of text")
        for option in self.sbatch:
            if split_sbatch_option(option) is None:
                hint = "write one option, as in --sbatch=--constraint=nvlink"
                raise BadInput(f"{option!r} is not valid for --sbatch", hint=hint)


def read_gpus(stated: int | str | None) -> tuple[str | None, int | None]:
    """Return the type and the count in `4` or `a100:4`."""
    if stated is None:
        return None, None
    if not (found := re.fullmatch(r"(?:(\w[\w.+-]*):)?(-?\d+)", str(stated).strip(), re.A)):
        raise BadInput(
            f"{stated!r} is not valid for --gpus-per-node", hint="for example 4 or a100:4"
        )
    return found[1], int(found[2])


def directives(resources: Resources, defaults: SlurmDefaults) -> list[str]:
    """Return the `#SBATCH` lines. A default yields to any option for the same resource."""
    free = [parts for text in resources.sbatch if (parts := split_sbatch_option(text))]
    gpus = resources.gpus_per_node
    gres = ["gpu", resources.gpu_type or defaults.gpu_type, str(gpus)]
    options: dict[str, object] = {
        "job-name": resources.name,
        "account": resources.account or defaults.account,
        "qos": resources.qos or defaults.qos,
        "partition": resources.partition or defaults.partition,
        "nodes": resources.nodes,
        "ntasks-per-node": resources.tasks_per_node,
        # Unlike --gpus-per-node, this needs no particular select plugin.
        "gres": gpus and ":".join(filter(None, gres)),
        "time": resources.time or defaults.time,
        "array": resources.array,
    }
    if not any(name.startswith(("--cpus-per-", "-c")) for name, _ in free):
        options["cpus-per-task"] = resources.cpus_per_task or defaults.cpus_per_task
        if gpus and defaults.cpus_per_gpu and not resources.cpus_per_task:
            options |= {"cpus-per-task": None, "cpus-per-gpu": defaults.cpus_per_gpu}
    if not any(name.startswith("--mem-per-") or name == "--mem" for name, _ in free):
        options["mem"] = resources.mem or defaults.mem
        if gpus and defaults.mem_per_gpu and not resources.mem:
            options |= {"mem": None, "mem-per-gpu": defaults.mem_per_gpu}
    stated = [(f"--{name}", str(value)) for name, value in options.items() if value]
    site_options = [parts for text in defaults.sbatch if (parts := split_sbatch_option(text))]
    return [_directive(*option) for option in (*site_options, *stated, *free)]


def _directive(name: str, value: str | None) -> str:
    if value is None:
        return f"#SBATCH {name}"
    if not re.fullmatch(r"[\w.,:%+/@=-]+", value):
        value = '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
    return f"#SBATCH {name}{'=' if name.startswith('--') else ' '}{value}"
