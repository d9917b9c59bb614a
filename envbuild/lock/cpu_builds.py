"""When a GPU variant may rightly hold a framework's CPU build."""

import os
import re
from collections.abc import Collection, Mapping
from urllib.parse import unquote

from envbuild.knowledge.accelerators import CPU_ONLY
from envbuild.knowledge.frameworks import framework_of
from envbuild.knowledge.gpu_wheels import JAX, WheelFramework, framework_in, named_for, tagged_for
from envbuild.lock.model import Lock
from envbuild.model.requirements import canonical_name
from envbuild.model.stack import Stack


def may_be_for_cpus(lock: Lock, framework: WheelFramework) -> bool:
    """Return whether the recipe asks for a CPU build, or other wheels gave the variant its name.

    So may a jaxlib from conda that need not suit the variant.
    """
    if framework is JAX and JAX.core in lock.conda:
        return not must_suit_variant(lock.stack, JAX.core, conda_needs(lock))
    if asks_for_cpu_build(lock.stack, framework):
        return True
    parts = [wheel for name, wheel in lock.pip.items() if framework_in(name) is framework]
    own = lock.pip.keys() & {name for wheel in parts for name in (wheel.name, *wheel.dependencies)}
    shown = (named_for(name, lock.pip[name].version) or CPU_ONLY for name in own)
    return lock.stack.is_named_by_wheels and not any(each.is_gpu for each in shown)


def must_suit_variant(stack: Stack, package: str, needs: Mapping[str, Collection[str]]) -> bool:
    """Return whether a conda package must be a CUDA build in a CUDA variant, and else a CPU build.

    That holds for the frameworks. JAX, whose code is all in jaxlib, is free where the recipe asks
    for its CPU build, or where only other frameworks need it. `needs` has each package's needs.
    """
    framework = framework_of(package)
    if framework != "jax":
        return framework is not None
    if package != JAX.core or asks_for_cpu_build(stack, JAX):
        return False
    named = map(framework_of, [*stack.frameworks, *(spec.name for spec in stack.dependencies)])
    users = {framework_of(name) for name in needs if "jax" in map(framework_of, needs[name])}
    return "jax" in named or None in users or users <= {"jax"}


def conda_needs(lock: Lock) -> dict[str, Collection[str]]:
    """Return the names that each of a lock's conda packages depends on."""
    return {name: package.dependencies for name, package in lock.conda.items()}


def asks_for_cpu_build(stack: Stack, framework: WheelFramework) -> bool:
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
