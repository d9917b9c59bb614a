"""What each part of a stack needs in the environment.

A provider is a function from the stack to its steps. `stack_steps` lists them in order.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.hooks import (
    HOOK_SCRIPTS,
    HOOK_VARIABLES,
    declared_variables,
    read_variables_step,
    run_hooks_step,
)
from envbuild.activation.libraries import LIBRARY_LIST
from envbuild.activation.oneapi import steps_at_activation
from envbuild.activation.render import bash_command
from envbuild.activation.steps import (
    EXTERNALS,
    OUTSIDE_CONDA,
    Condition,
    Reference,
    Step,
    Value,
    capture_step,
    coming_from,
    exists,
    is_empty,
    only_when,
    replaces,
    value_of,
)
from envbuild.activation.values import variable_steps
from envbuild.knowledge.accelerators import Vendor
from envbuild.knowledge.gpu_builds import architecture_variables
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.lock.stored import StoredLock
from envbuild.model.externals import External, external_cuda
from envbuild.util.versions import minor_version, numbers

_COMPILERS = {"CC": "gcc", "CXX": "g++", "FC": "gfortran"}
_LIBAIO_FILES = ("include/libaio.h", "lib/libaio.so", "lib/libaio.so.1")
_NVCC = "bin/nvcc"
_STUBS = ("lib64/stubs", "lib/stubs", "targets/*/lib/stubs")
# These two are engine.sh's variables. A layer takes its base's steps, and has a list of its own.
_HAS_LIBRARY_LIST = exists((Reference("_envbuild_here"), f"/{LIBRARY_LIST}"))
_USER_HAS_LIBRARIES = is_empty("_envbuild_given").opposite()
_HAS_PYTHON_PATH = is_empty("PYTHONPATH").opposite()
_HAS_BASH = exists(("/bin/bash",))
_JIT_CACHES = {
    "TORCH_EXTENSIONS_DIR": "torch_extensions",
    "TORCHINDUCTOR_CACHE_DIR": "torchinductor",
    "TRITON_CACHE_DIR": "triton",
    "CUPY_CACHE_DIR": "cupy",
}


class StackAt(NamedTuple):
    """A locked stack at a prefix. `home` is that prefix, as activation will name it.

    `path` is where its files lie now, and is None for the scripts beside a lock. Until it
    `is_complete`, a post-link script may still add files. `oneapi` and `hooks` are the steps that
    `create` found by running other people's scripts; with None, activation has to look for them.
    """

    stored: StoredLock
    home: Value
    path: Path | None = None
    is_complete: bool = False
    oneapi: Sequence[Step] | None = None
    hooks: Sequence[Step] | None = None

    def inside(self, relative: str) -> Value:
        return value_of(*self.home, f"/{relative}")

    def if_it_has(self, files: Sequence[str], steps: Sequence[Step]) -> list[Step]:
        """Return the steps if the prefix has any of the files. Activation decides if we cannot."""
        if self.path and any(os.path.lexists(self.path / file) for file in files):
            return list(steps)
        return [] if self.is_complete else only_when(exists(*map(self.inside, files)), steps)


def stack_steps(stack: StackAt) -> list[Step]:
    """Return all the steps. A later one's entries and flags stand first, and its values win."""
    providers = {
        "The prefix": _identity,
        "Python": _python,
        EXTERNALS: _externals,
        "What could hide the lock": _lock_first,
        "oneAPI": _oneapi,
        "Programs": _programs,
        "Compilers": _compilers,
        "Packages' hooks": _hooks,
        "libaio": _libaio,
        "CUDA": _cuda,
        "GPUs": _gpus,
        "TensorRT": _tensorrt,
        "JIT caches": _jit_caches,
    }
    recipe = recipe_steps(stack)
    # A recipe's ${X:-value} yields to the user, so nothing else may set X before it.
    defaults = {step.name for step in recipe if step.action == "default"}
    steps = []
    for origin, provider in providers.items():
        own = [step for step in provider(stack) if not (step.name in defaults and replaces(step))]
        steps += coming_from(origin, own)
    steps += coming_from("The recipe", recipe)
    return steps + coming_from("The user's own libraries", _check_libraries(stack))


def recipe_steps(stack: StackAt) -> list[Step]:
    """Return the steps for the recipe's `activation.env`."""
    return variable_steps(stack.stored.stack.activation.env, stack.home)


def _identity(stack: StackAt) -> list[Step]:
    """Say which stack is active."""
    # An active conda takes CONDA_PREFIX for its own, and would take the stack off PATH by it.
    steps = [Step("set", "CONDA_PREFIX", stack.home, (OUTSIDE_CONDA,))]
    return [*steps, Step("set", "ENVBUILD_PREFIX", stack.home)] if stack.path else steps


def _python(stack: StackAt) -> list[Step]:
    """Keep other Pythons' packages out."""
    steps = [Step("set", "PYTHONNOUSERSITE", ("1",))]
    if "python" in stack.stored.lock.conda:
        steps.append(Step("unset", "PYTHONHOME"))
    return steps


def _externals(stack: StackAt) -> list[Step]:
    """Add the software that the cluster supplies."""
    externals = stack.stored.stack.target.externals
    steps = []
    for external in externals:
        if external.module:
            steps.append(Step("module", "optional" if external.prefix else "", (external.module,)))
    for external in reversed(externals):  # The first that the recipe uses stands first.
        steps += _search_paths(external)
        steps += variable_steps(external.env, stack.home)
    cuda = external_cuda(externals)
    if cuda and cuda.prefix and "CUDA_HOME" not in dict(cuda.env):  # Packages' hooks look there.
        steps.append(
            Step("set", "CUDA_HOME", (cuda.prefix,), (exists((f"{cuda.prefix}/{_NVCC}",)),))
        )
    if cuda or any(external.module for external in externals):
        toolkits = [cuda.prefix] if cuda and cuda.prefix else []
        steps.append(capture_step(bash_command("link_stubs", *toolkits)))
    return steps


def _lock_first(stack: StackAt) -> list[Step]:
    """Put what the lock holds before the externals' copies, and check the user's PYTHONPATH.

    The first needs files that only envbuild's own installs have.
    """
    steps = []
    if stack.path and (sources := external_sources(stack, "LD_LIBRARY_PATH")):
        first = capture_step(bash_command("put_libraries_first", *sources))
        steps.append(first._replace(when=(_HAS_LIBRARY_LIST,)))
    if "python" in stack.stored.lock.conda:
        if stack.path and (sources := external_sources(stack, "PYTHONPATH")):
            first = capture_step(bash_command("put_packages_first", *sources))
            steps.append(first._replace(when=(_HAS_PYTHON_PATH,)))
        check = capture_step(bash_command("check_python_path", stack.home))
        steps.append(check._replace(when=(_HAS_PYTHON_PATH, _HAS_BASH)))
    return steps


def external_sources(stack: StackAt, name: str) -> list[Value]:
    """Return the entries that externals put on a list, as one value, and then their modules.

    Return nothing if no external can add to it.
    """
    steps = _externals(stack)
    entries = [part for step in steps if step.name == name for part in (":", *step.value)]
    modules = [step.value for step in steps if step.action == "module"]
    return [value_of(*entries[1:]), *modules] if entries or modules else []


def _check_libraries(stack: StackAt) -> list[Step]:
    """Check the user's LD_LIBRARY_PATH. It comes last, since any step may put the lock's first."""
    when = (_USER_HAS_LIBRARIES, _HAS_LIBRARY_LIST, _HAS_BASH)
    return [capture_step("check_library_path")._replace(when=when)] if stack.path else []


def _search_paths(external: External) -> list[Step]:
    if not external.lib_dirs:
        return []
    absent = f"the cluster's {external.name} is not at {external.prefix} on this host"
    steps = [Step("say", "", (absent,), (exists((external.prefix or "",)).opposite(),))]
    steps += [Step("prepend", "PATH", (folder,)) for folder in external.bin_dirs]
    steps += [Step("prepend", "CPATH", (folder,)) for folder in external.include_dirs]
    for folder in reversed(external.lib_dirs):
        entries = [Step("prepend", name, (folder,)) for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH")]
        steps += only_when(exists((folder,)), entries)
        described = (f"{folder}/pkgconfig",)
        steps.append(Step("prepend", "PKG_CONFIG_PATH", described, (exists(described),)))
    return steps


def _oneapi(stack: StackAt) -> list[Step]:
    """Add Intel oneAPI, whether it is installed apart or comes from conda's packages."""
    wanted = stack.stored.stack.activation.oneapi
    if wanted is None or wanted.root != "conda":
        return steps_at_activation(stack.stored.stack) if stack.oneapi is None else [*stack.oneapi]
    return [
        *(Step("set", ONEAPI_COMPONENTS[name].variable, stack.home) for name in wanted.components),
        *_compile_paths(stack),
        Step("prepend", "PKG_CONFIG_PATH", stack.inside("lib/pkgconfig")),
        Step("prepend", "CMAKE_PREFIX_PATH", stack.home),
    ]


def _compile_paths(stack: StackAt) -> list[Step]:
    # LD_RUN_PATH lets what users build find the prefix's libraries. LD_LIBRARY_PATH would
    # also hand the prefix's libcrypto to the host's ssh.
    return [
        Step("prepend", "CPATH", stack.inside("include")),
        Step("prepend", "LIBRARY_PATH", stack.inside("lib")),
        Step("prepend", "LD_RUN_PATH", stack.inside("lib")),
    ]


def _programs(stack: StackAt) -> list[Step]:
    return [Step("prepend", "PATH", stack.inside("bin"))]


def _compilers(stack: StackAt) -> list[Step]:
    """Name conda's compilers, and the target's CPU. Its flag ends up after the hooks', and wins."""
    target = stack.stored.stack.target
    machine = "powerpc64le" if target.arch == "ppc64le" else target.arch
    steps = []
    for name, program in _COMPILERS.items():
        compiler = f"bin/{machine}-conda-linux-gnu-{program}"
        steps += stack.if_it_has([compiler], [Step("set", name, stack.inside(compiler))])
    if target.cpu:
        takes_march = target.arch == "x86_64" or target.cpu.startswith("armv")
        flag = f"-march={target.cpu}" if takes_march else f"-mcpu={target.cpu}"
        steps += [Step("flags", name, (flag,)) for name in ("CFLAGS", "CXXFLAGS")]
    return steps


def _hooks(stack: StackAt) -> list[Step]:
    """Set what packages declare, and run their scripts."""
    if stack.hooks is not None:
        return list(stack.hooks)
    recipe = recipe_steps(stack)
    if stack.path:
        declared = declared_variables(stack.path)
    else:
        declared = stack.if_it_has([HOOK_VARIABLES], [read_variables_step(stack.home, recipe)])
    return declared + stack.if_it_has([HOOK_SCRIPTS], [run_hooks_step(stack.home, recipe)])


def _libaio(stack: StackAt) -> list[Step]:
    """Show libaio to DeepSpeed, whose check reads the flags, and whose JIT build the paths."""
    libraries = stack.inside("lib")
    steps = [
        Step("flags", "CFLAGS", value_of("-I", *stack.inside("include"))),
        Step("flags", "LDFLAGS", value_of("-L", *libraries, " -Wl,-rpath,", *libraries)),
        *_compile_paths(stack),
    ]
    return steps if "libaio" in stack.stored.lock.conda else stack.if_it_has(_LIBAIO_FILES, steps)


def _cuda(stack: StackAt) -> list[Step]:
    """Name the prefix's CUDA, and its stand-in for the driver."""
    lock = stack.stored.lock
    if stack.path is None:
        own_home = [capture_step(bash_command("offer_cuda_home", stack.home))]
    else:
        own_home = [] if _is_wrapper(stack.path / _NVCC) else [Step("set", "CUDA_HOME", stack.home)]
    steps = stack.if_it_has([_NVCC], own_home)
    if lock.conda.keys() & {"cudatoolkit", "cuda-cudart"}:
        # These hold no compiler, so any toolkit that has one is the better home.
        no_nvcc = Condition("program", (("nvcc",),), negated=True)
        steps.append(Step("default", "CUDA_HOME", stack.home, (no_nvcc,)))
    if stack.path:
        steps += stub_steps(stack.path, stack.home)
    elif lock.stack.accelerator.vendor is Vendor.NVIDIA:
        steps.append(capture_step(bash_command("link_stubs", stack.home)))
    return steps


def _gpus(stack: StackAt) -> list[Step]:
    """Name the target's GPUs to whatever is built, since the host that builds may have none."""
    locked = stack.stored.stack
    variables = architecture_variables(locked.accelerator.vendor, locked.target.gpus)
    return [Step("set", name, (value,)) for name, value in variables.items()]


def stub_steps(path: Path, home: Value) -> list[Step]:
    """Return the step that lets the linker find the prefix's stand-in for the driver, if any."""
    found = [file.parent for each in _STUBS for file in sorted(path.glob(f"{each}/libcuda.so"))]
    folders = (value_of(*home, f"/{folder.relative_to(path)}") for folder in found[:1])
    return [Step("append", "LIBRARY_PATH", folder) for folder in folders]


def _is_wrapper(nvcc: Path) -> bool:
    """Tell whether nvcc is a script around $CUDA_HOME's. With the prefix there, it calls itself."""
    with suppress(OSError), nvcc.open("rb") as file:
        start = file.read(4096)
        return start.startswith(b"#!") and b"CUDA_HOME" in start
    return False


def _tensorrt(stack: StackAt) -> list[Step]:
    """Put TensorRT's wheels on the library path. TensorFlow opens their libraries by name."""
    lock = stack.stored.lock
    if "python" not in lock.conda:
        return []
    if any(re.fullmatch(r"tensorrt(-cu\d+)?-libs", name) for name in lock.pip):
        folder = "tensorrt_libs"
    elif "nvidia-tensorrt" in lock.pip or (
        "tensorrt" in lock.pip and numbers(lock.pip["tensorrt"].version) < (8, 6, 1)
    ):
        folder = "tensorrt"
    else:
        return []
    python = minor_version(lock.conda["python"].version)
    libraries = stack.inside(f"lib/python{python}/site-packages/{folder}")
    return [Step("prepend", "LD_LIBRARY_PATH", libraries)]


def _jit_caches(stack: StackAt) -> list[Step]:
    """Give each stack and CPU its own caches of compiled code. Frameworks key them by neither."""
    target = stack.stored.stack.target
    machine = "-".join(filter(None, [target.arch, target.cpu]))
    contents: str | Reference = stack.stored.sha256[:16]
    steps = []
    if stack.path is None:  # With the lock's hash in them, these scripts would conflict in git.
        steps.append(capture_step(bash_command("name_contents", stack.home)))
        contents = Reference("_ENVBUILD_CONTENTS")
    cache = Reference("XDG_CACHE_HOME", (Reference("HOME"), "/.cache"))
    parent = (cache, "/envbuild-jit/", Reference("USER"), f"/{machine}-", contents)
    defaults = [
        Step("default", name, value_of(*parent, f"/{folder}"))
        for name, folder in _JIT_CACHES.items()
    ]
    return steps + only_when(is_empty("XDG_CACHE_HOME", "HOME").opposite(), defaults)
