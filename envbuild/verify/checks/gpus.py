"""The `gpus` check: the frameworks of a CUDA variant must see this host's GPUs."""

import os
import re
from collections.abc import Iterator

from envbuild.errors import counted
from envbuild.util import host
from envbuild.util.versions import numbers
from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import NOTHING_TO_PROBE, ON_A_NODE, PROBES, Runner
from envbuild.verify.results import Result, Status
from envbuild.verify.subject import Subject


def gpu_frameworks(subject: Subject) -> list[str]:
    return [m for m in subject.framework_modules if subject.cuda and m in ("tensorflow", "torch")]


def check_gpus(inspection: Inspection) -> Iterator[Result]:
    subject, runner = inspection.subject, inspection.runner
    if obstacle := _gpu_obstacle(subject, runner):
        yield Result("gpus", Status.SKIPPED, obstacle, ON_A_NODE)
        return
    remedy = f"compare `nvidia-smi` with the environment's CUDA {subject.cuda}"
    for module in gpu_frameworks(subject):
        outcome = runner.run([runner.python, str(PROBES / "count_gpus.py"), module])
        seen = re.search(r"^GPUs seen: (\d+)$", outcome.output, re.M)
        if outcome.status == NOTHING_TO_PROBE:
            yield Result("gpus", Status.SKIPPED, f"{module} has no way to list GPUs", path=module)
        elif outcome.status != 0 or not seen:
            yield outcome.failure("gpus", f"asking {module} for its GPUs", remedy, module)
        elif int(seen[1]) == 0:
            yield Result(
                "gpus", Status.FAILED, f"{module} sees none of this host's GPUs", remedy, module
            )
        else:
            message = f"{module} sees {counted(int(seen[1]), 'GPU')}"
            yield Result("gpus", Status.PASSED, message, path=module)


def _gpu_obstacle(subject: Subject, runner: Runner) -> str | None:
    if not host.gpus():
        return "this host has no NVIDIA GPU"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return "CUDA_VISIBLE_DEVICES hides this host's GPUs"
    driver, cuda = host.cuda_driver(), subject.cuda
    if driver and cuda and numbers(driver)[0] < numbers(cuda)[0]:
        return f"this host's driver (CUDA {driver}) is too old for CUDA {cuda}"
    return None if runner.has_python else "the environment has no Python"


CHECK = Check(check_gpus, gpu_frameworks, is_runtime=True, rank=140)
