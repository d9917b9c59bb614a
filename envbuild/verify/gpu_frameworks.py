"""An environment's frameworks: which packages hold their code, and which must use a GPU."""

import os
import re
from urllib.parse import unquote

from envbuild.knowledge.accelerators import CPU_ONLY, Vendor
from envbuild.knowledge.gpu_wheels import (
    WHEEL_FRAMEWORKS,
    WheelFramework,
    bundled_cuda,
    named_for,
    tagged_for,
)
from envbuild.lock.model import Lock
from envbuild.model.requirements import canonical_name
from envbuild.model.stack import Stack
from envbuild.verify.subject import Subject

# The conda packages of each framework, whether they hold its code or only ask for it.
_CONDA_PACKAGES = {
    "torch": r"(py|lib)torch(-base|-cpu|-gpu)?",
    "jax": r"jax(lib)?",
    "tensorflow": r"(lib)?tensorflow(-base|-cpu|-gpu|_cc|_framework)?",
}


def framework_in(package: str) -> WheelFramework | None:
    """Return the framework that a wheel or a conda package is part of."""
    for each in WHEEL_FRAMEWORKS:
        if re.fullmatch(f"{each.core}|{each.plugins}|{_CONDA_PACKAGES[each.module]}", package):
            return each
    return None


def may_be_for_cpus(subject: Subject, framework: WheelFramework) -> bool:
    """Return whether a GPU variant may rightly hold a CPU build of a framework.

    It may if the recipe asks for one, or if the variant has its name from other wheels.
    """
    lock = subject.lock
    if lock is None:
        return False
    return _asks_for_cpu_build(lock.stack, framework) or _is_named_by_others(lock, framework)


def _asks_for_cpu_build(stack: Stack, framework: WheelFramework) -> bool:
    """Return whether a recipe says so, as in `jax[cpu]`, `torch==2.8.0+cpu` or `pytorch-cpu`."""
    for line in stack.pip:
        text = unquote(line.value.partition(";")[0])
        # A constraint or a wheel's bare address has no `name`.
        name = line.name or canonical_name(re.split(r"-\d|[^\w.-]", os.path.basename(text))[0])
        extras = line.requirement.extras if line.requirement else ()
        says_cpu = name.endswith("-cpu") or "cpu" in extras or tagged_for(text) == CPU_ONLY
        if says_cpu and framework_in(name) is framework:
            return True
    specs = (spec for spec in stack.dependencies if framework_in(spec.name) is framework)
    return any("cpu" in spec.without_channel for spec in specs)


def _is_named_by_others(lock: Lock, framework: WheelFramework) -> bool:
    """Return whether wheels show the variant's GPU, and none of them belongs to the framework."""
    named = lock.stack.wheel_accelerator
    if named is None:
        return False
    showing = set()
    for name, wheel in lock.pip.items():
        version, arch = wheel.version, lock.stack.target.arch
        shown = named_for(name, version) or bundled_cuda(name, version, arch)
        if shown and shown.vendor is named.vendor:
            showing.add(name)
    parts = [wheel for name, wheel in lock.pip.items() if framework_in(name) is framework]
    own = {name for wheel in parts for name in (wheel.name, *wheel.dependencies)}
    # A recipe that states CUDA has it in `cuda`. One that states ROCm or XPU leaves no such mark.
    return own.isdisjoint(showing) and (bool(showing) or named.vendor is Vendor.NVIDIA)
