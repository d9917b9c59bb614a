"""What each part of a stack needs in the environment."""

import re

from envbuild.activation.model import (
    PREFIX,
    Reference,
    Step,
    in_prefix,
    only_where,
    parse,
    value_of,
)
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.lock.model import Lock
from envbuild.lock.stored import StoredLock
from envbuild.model.target import Target
from envbuild.util.versions import minor_version, numbers

_JIT_CACHES = {
    "TORCH_EXTENSIONS_DIR": "torch_extensions",
    "TORCHINDUCTOR_CACHE_DIR": "torchinductor",
    "TRITON_CACHE_DIR": "triton",
    "CUPY_CACHE_DIR": "cupy",
}
# LD_RUN_PATH lets what users build find the prefix's libraries. LD_LIBRARY_PATH would also
# hand the prefix's libcrypto to the host's ssh.
_COMPILE_PATHS = [
    Step("prepend", "CPATH", in_prefix("include")),
    Step("prepend", "LIBRARY_PATH", in_prefix("lib")),
    Step("prepend", "LD_RUN_PATH", in_prefix("lib")),
]


def stack_steps(stored: StoredLock, *, oneapi: list[Step], hooks: list[Step]) -> list[Step]:
    """All but the recipe's own variables. A later entry or flag stands before an earlier one."""
    lock = stored.lock
    return [
        *oneapi,
        *_conda_oneapi(lock),
        Step("prepend", "PATH", in_prefix("bin")),
        # Before the hooks, so that the target's CPU flag follows and overrides theirs.
        *_toolchain(lock.stack.target),
        *hooks,
        *_libaio(lock),
        *_cuda(lock),
        *_tensorrt(lock),
        *_isolation(stored),
    ]


def recipe_steps(stored: StoredLock) -> list[Step]:
    variables = stored.stack.activation.env
    return [step for name, text in variables for step in _assignment(name, text)]


def _assignment(name: str, text: str) -> list[Step]:
    """A list that includes its own variable, as in /x:${PATH}, only adds entries."""
    entries = [parse(entry) for entry in text.split(":") if entry]
    itself = (Reference(name),)
    if len(entries) < 2 or entries.count(itself) != 1:
        return [Step("set", name, parse(text))]
    at = entries.index(itself)
    return [
        *(Step("prepend", name, entry) for entry in reversed(entries[:at])),
        *(Step("append", name, entry) for entry in entries[at + 1 :]),
    ]


def _conda_oneapi(lock: Lock) -> list[Step]:
    wanted = lock.stack.activation.oneapi
    if wanted is None or wanted.root != "conda":
        return []
    return [
        *(Step("set", ONEAPI_COMPONENTS[name].variable, (PREFIX,)) for name in wanted.components),
        *_COMPILE_PATHS,
        Step("prepend", "PKG_CONFIG_PATH", in_prefix("lib/pkgconfig")),
        Step("prepend", "CMAKE_PREFIX_PATH", (PREFIX,)),
    ]


def _toolchain(target: Target) -> list[Step]:
    machine = "powerpc64le" if target.arch == "ppc64le" else target.arch
    steps = []
    for name, program in (("CC", "gcc"), ("CXX", "g++"), ("FC", "gfortran")):
        compiler = in_prefix(f"bin/{machine}-conda-linux-gnu-{program}")
        steps.append(Step("set", name, compiler, where=(compiler,)))
    if target.cpu:
        takes_march = target.arch == "x86_64" or target.cpu.startswith("armv")
        flag = f"-march={target.cpu}" if takes_march else f"-mcpu={target.cpu}"
        steps += [Step("flags", name, (flag,)) for name in ("CFLAGS", "CXXFLAGS")]
    return steps


def _libaio(lock: Lock) -> list[Step]:
    """DeepSpeed's check reads the flags, and its JIT build reads only the paths."""
    steps = [
        Step("flags", "CFLAGS", ("-I", *in_prefix("include"))),
        Step("flags", "LDFLAGS", ("-L", PREFIX, "/lib -Wl,-rpath,", PREFIX, "/lib")),
        *_COMPILE_PATHS,
    ]
    if "libaio" in lock.conda:
        return steps
    files = ("include/libaio.h", "lib/libaio.so", "lib/libaio.so.1")
    return only_where(map(in_prefix, files), steps)


def _cuda(lock: Lock) -> list[Step]:
    steps = [Step("set", "CUDA_HOME", (PREFIX,), where=(in_prefix("bin/nvcc"),))]
    if lock.conda.keys() & {"cudatoolkit", "cuda-cudart"}:
        # These hold no compiler, so a toolkit that the user has loaded is the better home.
        steps.append(Step("default", "CUDA_HOME", (PREFIX,)))
    if lock.stack.cuda != CPU and (gpus := lock.stack.target.gpus):
        steps.append(Step("set", "TORCH_CUDA_ARCH_LIST", (";".join(gpus),)))
    return steps


def _tensorrt(lock: Lock) -> list[Step]:
    """TensorFlow opens TensorRT by name, and its wheels keep it where no loader looks."""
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
    libraries = in_prefix(f"lib/python{python}/site-packages/{folder}")
    return [Step("prepend", "LD_LIBRARY_PATH", libraries)]


def _isolation(stored: StoredLock) -> list[Step]:
    target = stored.stack.target
    key = "-".join(filter(None, [target.arch, target.cpu, stored.sha256[:16]]))
    cache = (Reference("HOME"), "/.cache/envbuild-jit/", Reference("USER"), f"/{key}/")
    return [
        *(Step("set", name, value_of(*cache, folder)) for name, folder in _JIT_CACHES.items()),
        Step("set", "PYTHONNOUSERSITE", ("1",)),
    ]
