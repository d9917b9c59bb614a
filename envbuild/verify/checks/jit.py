"""The `jit` check: a lock file that a killed build left would hang PyTorch's next one."""

import os
import shlex
import time
from contextlib import suppress
from pathlib import Path

from envbuild.errors import counted
from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result, Status, or_passed


def check_jit(inspection: Inspection) -> list[Result]:
    default = "${XDG_CACHE_HOME:-$HOME/.cache}/torch_extensions"
    outcome = inspection.runner.run(
        ["bash", "-c", f'printf "\\0%s" "${{TORCH_EXTENSIONS_DIR:-{default}}}"']
    )
    if outcome.status != 0:
        return [outcome.failure("jit", "activation", inspection.how_to_restore)]
    cache = Path(outcome.output.rpartition("\0")[2])
    findings = []
    # PyTorch's own layout has one more level than a directory that is named to it.
    for lock in sorted([*cache.glob("*/lock"), *cache.glob("*/*/lock")]):
        with suppress(FileNotFoundError):
            if not _is_held(lock):
                minutes = counted(max(0, int(time.time() - lock.stat().st_mtime) // 60), "minute")
                message = f"{lock} is stale ({minutes} old): loading {lock.parent.name} will hang"
                remedy = f"unless another node is building it, run: rm {shlex.quote(str(lock))}"
                findings.append(Result("jit", Status.WARNING, message, remedy, str(lock)))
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


CHECK = Check(
    check_jit,
    lambda subject: {"torch", "deepspeed"} & {*subject.modules_to_import},
    is_runtime=True,
    rank=160,
)
