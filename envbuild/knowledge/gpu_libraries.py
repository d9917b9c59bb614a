"""What the file names of libraries tell of their part in GPU software."""

import re

from envbuild.knowledge.accelerators import Vendor

# The GPU vendors' libraries, and others that frameworks' packages carry a copy of.
CARRIED_LIBRARY = re.compile(
    r"lib(cu|nv|nccl|npp|hip|roc|rccl|MIOpen|aotriton|magma|mkl|onemkl|sycl|dnnl)"
)
# What any program links that starts kernels, unless it holds a static copy.
GPU_RUNTIMES = {
    Vendor.NVIDIA: re.compile(r"libcudart\b"),
    Vendor.AMD: re.compile(r"libamdhip64\b"),
}
# The libraries with a framework's operators, where a GPU build has kernels beside them. JAX has no
# entry: one jaxlib serves every device, and a plugin compiles for the GPU at run time.
OPERATOR_LIBRARIES = {
    "torch": re.compile(r"libtorch(_cpu|_cuda|_hip)?\.so"),
    "tensorflow": re.compile(r"libtensorflow_(cc|framework)\.so|_pywrap_tensorflow_internal\b"),
}
