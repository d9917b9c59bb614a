"""When a GPU variant may rightly hold a framework's CPU build."""

import os
import re
from urllib.parse import unquote

from envbuild.knowledge.accelerators import CPU_ONLY
from envbuild.knowledge.gpu_wheels import JAX, WheelFramework, framework_in, named_for, tagged_for
from envbuild.lock.model import Lock
from envbuild.model.requirements import canonical_name
from envbuild.model.stack import Stack


def may_be_for_cpus(lock: Lock, framework: WheelFramework) -> bool:
    """Return whether the recipe asks for a CPU build, or other wheels gave the variant its name.

    So may a jaxlib from conda whose build says so, since the solve has let that pass.
    """
    if framework is JAX and "jaxlib" in lock.conda and "cpu" in lock.conda["jaxlib"].build:
        return True
    if asks_for_cpu_build(lock.stack, framework):
        return True
    parts = [wheel for name, wheel in lock.pip.items() if framework_in(name) is framework]
    own = lock.pip.keys() & {name for wheel in parts for name in (wheel.name, *wheel.dependencies)}
    shown = (named_for(name, lock.pip[name].version) or CPU_ONLY for name in own)
    return lock.stack.is_named_by_wheels and not any(each.is_gpu for each in shown)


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
