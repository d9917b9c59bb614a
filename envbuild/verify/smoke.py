"""The runtime checks of Python and the recipe: `imports`, `tensorrt`, `commands`, `gpus`, `jit`."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.errors import counted
from envbuild.util import host
from envbuild.util.versions import numbers
from envbuild.verify.child import NOTHING_TO_PROBE, PROBES, Outcome, Runner
from envbuild.verify.results import Result, or_passed
from envbuild.verify.subject import Subject

ON_A_NODE = "run `envbuild verify --slurm PARTITION`, or `envbuild verify` on a compute node"
_IMPORT = "import importlib, sys; importlib.import_module(sys.argv[1])"
_TENSORRT_WARNING = re.compile(r"TF-TRT Warning|not find TensorRT|TensorRT not found|libnvinfer")
_NUMPY_MISMATCH = re.compile(
    r"module 'numpy' has no attribute|compiled (using|against) (NumPy|API)"
    r"|numpy\.dtype size changed|numpy\.core\.\w+ failed to import"
)


def modules_to_import(subject: Subject) -> list[str]:
    modules = subject.framework_modules + horovod_bindings(subject)
    return list(dict.fromkeys([*modules, *subject.checks.imports]))


def horovod_bindings(subject: Subject) -> list[str]:
    """`import horovod` loads no compiled code. Its module for each framework does."""
    return [
        f"horovod.{framework}"
        for framework in ("torch", "tensorflow")
        if framework in subject.framework_modules
        and subject.in_site_packages(f"horovod/{framework}/mpi_lib*.so")
    ]


def check_imports(subject: Subject, runner: Runner) -> Iterator[Result]:
    for module in modules_to_import(subject):
        what = f"import {module}"
        if not runner.has_python:
            message = f"{what}: the environment has no Python"
            result = Result("imports", "failed", message, "add python to the recipe", module)
            yield result if module in subject.checks.imports else result._replace(status="skipped")
            continue
        outcome = runner.run([runner.python, "-c", _IMPORT, module])
        remedy = f"pin versions that work together, or add what {module} lacks, in the recipe"
        if _NUMPY_MISMATCH.search(outcome.output):
            remedy = f"pin the older numpy that {module} was built for, in the recipe"
        yield _judged(outcome, "imports", what, remedy, module)
        if module == "tensorflow" and _TENSORRT_WARNING.search(outcome.output):
            yield Result(
                "tensorrt",
                "passed",
                "note: TensorFlow warns that it cannot find TensorRT. Training does not use it",
                "add tensorrt to the recipe only if you convert models for inference",
                module,
            )


def check_commands(subject: Subject, runner: Runner) -> Iterator[Result]:
    for command in subject.checks.commands:
        outcome = runner.run(["bash", "-c", command])
        remedy = "add what the command needs to the recipe, or mend `checks.commands`"
        yield _judged(outcome, "commands", f"`{command}`", remedy, command)


def _judged(outcome: Outcome, check: str, what: str, remedy: str, path: str) -> Result:
    if outcome.status == 0:
        return Result(check, "passed", what, path=path)
    if outcome.wants_a_gpu and not host.gpus():
        message = f"{what} needs a GPU driver, and this host has none"
        return Result(check, "skipped", message, ON_A_NODE, path)
    return outcome.failure(check, what, remedy, path)


def gpu_frameworks(subject: Subject) -> list[str]:
    return [m for m in subject.framework_modules if subject.cuda and m in ("tensorflow", "torch")]


def check_gpus(subject: Subject, runner: Runner) -> Iterator[Result]:
    if obstacle := _gpu_obstacle(subject, runner):
        yield Result("gpus", "skipped", obstacle, ON_A_NODE)
        return
    remedy = f"compare `nvidia-smi` with the environment's CUDA {subject.cuda}"
    for module in gpu_frameworks(subject):
        outcome = runner.run([runner.python, str(PROBES / "count_gpus.py"), module])
        seen = re.search(r"^GPUs seen: (\d+)$", outcome.output, re.M)
        if outcome.status == NOTHING_TO_PROBE:
            yield Result("gpus", "skipped", f"{module} has no way to list GPUs", path=module)
        elif outcome.status != 0 or not seen:
            yield outcome.failure("gpus", f"asking {module} for its GPUs", remedy, module)
        elif int(seen[1]) == 0:
            yield Result(
                "gpus", "failed", f"{module} sees none of this host's GPUs", remedy, module
            )
        else:
            message = f"{module} sees {counted(int(seen[1]), 'GPU')}"
            yield Result("gpus", "passed", message, path=module)


def _gpu_obstacle(subject: Subject, runner: Runner) -> str | None:
    if not host.gpus():
        return "this host has no NVIDIA GPU"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return "CUDA_VISIBLE_DEVICES hides this host's GPUs"
    driver, cuda = host.cuda_driver(), subject.cuda
    if driver and cuda and numbers(driver)[0] < numbers(cuda)[0]:
        return f"this host's driver (CUDA {driver}) is too old for CUDA {cuda}"
    return None if runner.has_python else "the environment has no Python"


def check_jit(subject: Subject, runner: Runner) -> list[Result]:
    default = "${XDG_CACHE_HOME:-$HOME/.cache}/torch_extensions"
    outcome = runner.run(["bash", "-c", f'printf "\\0%s" "${{TORCH_EXTENSIONS_DIR:-{default}}}"'])
    if outcome.status != 0:
        return [outcome.failure("jit", "activation", "run `envbuild create` to write it again")]
    cache = Path(outcome.output.rpartition("\0")[2])
    findings = []
    # PyTorch's own layout has one more level than a directory that is named to it.
    for lock in sorted([*cache.glob("*/lock"), *cache.glob("*/*/lock")]):
        with suppress(FileNotFoundError):
            if not _is_held(lock):
                minutes = counted(max(0, int(time.time() - lock.stat().st_mtime) // 60), "minute")
                message = f"{lock} is stale ({minutes} old): loading {lock.parent.name} will hang"
                remedy = f"unless another node is building it, run: rm {shlex.quote(str(lock))}"
                findings.append(Result("jit", "warning", message, remedy, str(lock)))
    return or_passed("jit", findings, f"no stale lock file in {cache}")


def _is_held(lock: Path) -> bool:
    """PyTorch keeps the lock file open for as long as it builds."""
    wanted = os.path.realpath(lock)
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                with suppress(OSError):
                    if os.readlink(f"/proc/{process}/fd/{descriptor}") == wanted:
                        return True
    return False
