"""The frameworks that envbuild knows, and the packages that mark a CUDA build."""

from typing import NamedTuple


class Framework(NamedTuple):
    module: str
    base: str | None = None  # The package that holds the code, where the name is a metapackage.
    cpu_name: str | None = None  # What Open-CE calls the CPU metapackage.


FRAMEWORKS = {
    "tensorflow": Framework("tensorflow", "tensorflow-base", "tensorflow-cpu"),
    "pytorch": Framework("torch", "pytorch-base", "pytorch-cpu"),
    "jax": Framework("jax", "jaxlib"),
    "horovod": Framework("horovod"),
    "deepspeed": Framework("deepspeed"),
}
OPENCE_FRAMEWORKS = ("tensorflow", "pytorch", "horovod")
CUDA_VERSION_PACKAGES = ("cudatoolkit", "cuda-version")

_BY_BASE = {framework.base: name for name, framework in FRAMEWORKS.items()}
_CUDA_PACKAGES = {"__cuda", "cudatoolkit", "cudnn", "nccl", "libcublas", "pytorch-cuda"}


def framework_of(package: str) -> str | None:
    name = package.removesuffix("-base").removesuffix("-cpu").removesuffix("-gpu")
    return name if name in FRAMEWORKS else _BY_BASE.get(name)


def is_cuda_package(name: str) -> bool:
    return name in _CUDA_PACKAGES or name.startswith("cuda-")
