"""How a wheel's name and version show the CUDA release that it is built for."""

import re
from typing import NamedTuple

# As in nvidia-cudnn-cu12, cupy-cuda12x, cupy-cuda102 and jax-cuda12-plugin.
_IN_NAME = re.compile(r"-cu(?:da)?(1\d)[\dx]?(?:-|$)")
# As in torch 2.5.1+cu124 and jaxlib 0.4.7+cuda11.cudnn86.
_IN_LOCAL_VERSION = re.compile(r"\+(?:.*\.)?(?:\w*?)cu(?:da)?(1\d)")
# From CUDA 13 on, NVIDIA's wheels have no suffix. These are numbered as the toolkit is.
_NUMBERED_AS_TOOLKIT = re.compile(
    r"nvidia-(cuda-[a-z-]+|cublas|npp|nvfatbin|nvjitlink|nvjpeg|nvml-dev|nvptxcompiler|nvtx|nvvm)"
    r"|cuda-(toolkit|bindings|python)"
)


class CudaUse(NamedTuple):
    """`otherwise` is the constraint that rules the release out, and its like with it."""

    major: int
    otherwise: str


def cuda_use(name: str, version: str) -> CudaUse | None:
    if found := _IN_NAME.search(name):
        return CudaUse(int(found[1]), f"{name}<0")
    if found := _IN_LOCAL_VERSION.search(version):
        return CudaUse(int(found[1]), f"{name}!={version}")
    if _NUMBERED_AS_TOOLKIT.fullmatch(name) and (found := re.match(r"(1\d)\.", version)):
        return CudaUse(int(found[1]), f"{name}<{found[1]}")
    return None
