"""Facts about the machine that envbuild runs on. None of them enters a solve."""

import os
import re
from pathlib import Path

_X86_LEVELS = {
    "x86-64-v2": {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    "x86-64-v3": {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


def arch() -> str:
    machine = os.uname().machine
    return "aarch64" if machine == "arm64" else machine


def glibc() -> str:
    """Return the C library's version, or "0" if it is not glibc."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "0").split()[-1]
    except (ValueError, OSError):
        return "0"


def cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def cpu_level(cpuinfo: str | None = None) -> str | None:
    """Return the CPU's level, such as `power9` or `x86-64-v3`, if it has a known one."""
    if cpuinfo is None:
        path = Path("/proc/cpuinfo")
        cpuinfo = path.read_text() if path.exists() else ""
    if power := re.search(r"^cpu\s*:\s*(POWER\d+)", cpuinfo, re.M | re.I):
        return power[1].lower()
    flags = re.search(r"^flags\s*:(.*)", cpuinfo, re.M)
    if not flags:
        return None
    level = "x86-64"
    for name, needed in _X86_LEVELS.items():
        if not needed <= set(flags[1].split()):
            break
        level = name
    return level


def cuda_driver() -> str | None:
    """Return the newest CUDA version that the NVIDIA driver supports, if there is a driver."""
    from envbuild.util.processes import run_program

    try:
        done = run_program(["nvidia-smi"], timeout=30)
    except OSError:
        return None
    found = re.search(r"CUDA Version\s*:\s*(\d+\.\d+)", done.stdout)
    return found[1] if found and done.succeeded else None
