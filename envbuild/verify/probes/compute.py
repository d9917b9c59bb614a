"""Compute on each device that a framework sees. It runs on the environment's Python, 3.6 or later.

Arguments: the framework's module, and the kind of device: cuda, rocm or xpu. With cpu, the same
calls can be tested on a host that has no GPU.
"""

import importlib
import importlib.util
import os
import sys
from typing import Any, Callable, List, Tuple  # noqa: UP035

NOTHING_TO_PROBE = 77
# The product runs in the vendor's BLAS, and the sum in a kernel of the framework's own.
# Numbers this small are exact at any precision.
MATRIX = [[1.0, 2.0], [3.0, 4.0]]
SQUARE_PLUS_ITSELF = [[8.0, 12.0], [18.0, 26.0]]

# The devices, and a function that returns the result on one, and whether it was computed there.
Devices = Tuple[List[Any], Callable[[Any], Tuple[Any, bool]]]  # noqa: UP006


def torch_devices(torch: Any, kind: str) -> Devices:
    if kind == "xpu" and importlib.util.find_spec("intel_extension_for_pytorch"):
        importlib.import_module("intel_extension_for_pytorch")  # Before 2.5, it brings the XPU.
    if not hasattr(torch, "cuda") and not hasattr(torch, "xpu"):
        sys.exit(NOTHING_TO_PROBE)
    kind = "cuda" if kind == "rocm" else kind
    backend = getattr(torch, kind, None)
    count = backend.device_count() if backend and backend.is_available() else 0

    def compute(device: str) -> "tuple[Any, bool]":
        matrix = torch.tensor(MATRIX, device=device)
        result = matrix @ matrix + matrix
        return result.tolist(), result.device.type == kind

    return ["cpu"] if kind == "cpu" else [f"{kind}:{index}" for index in range(count)], compute


def tensorflow_devices(tf: Any, kind: str) -> Devices:
    if not hasattr(tf, "config"):
        sys.exit(NOTHING_TO_PROBE)
    kind = "GPU" if kind in ("cuda", "rocm") else kind.upper()
    # TensorFlow 1.15 and 2.0 have this name only, and later releases kept it.
    count = len(tf.config.experimental.list_physical_devices(kind))

    def compute(device: str) -> "tuple[Any, bool]":
        if not tf.executing_eagerly():
            tf.compat.v1.enable_eager_execution()
        tf.config.set_soft_device_placement(False)
        with tf.device(f"/device:{device}"):
            matrix = tf.constant(MATRIX)
            result = tf.matmul(matrix, matrix) + matrix
        return result.numpy().tolist(), result.device.endswith(device)

    return [f"{kind}:{index}" for index in range(count)], compute


def jax_devices(jax: Any, kind: str) -> Devices:
    if not hasattr(jax, "local_devices"):
        sys.exit(NOTHING_TO_PROBE)
    # These are the default backend's, which is the CPU's if no plugin could start.
    devices = [each for each in jax.local_devices() if (each.platform == "cpu") == (kind == "cpu")]

    def compute(device: Any) -> "tuple[Any, bool]":
        matrix = jax.device_put(importlib.import_module("jax.numpy").asarray(MATRIX), device)
        result = matrix @ matrix + matrix
        places = result.devices() if hasattr(result, "devices") else [result.device_buffer.device()]
        return result.tolist(), device in places

    return devices, compute


def main(module: str, kind: str) -> None:
    # Both would otherwise take most of each GPU's memory at once, which others may be using.
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    find = {"torch": torch_devices, "tensorflow": tensorflow_devices, "jax": jax_devices}[module]
    devices, compute = find(importlib.import_module(module), kind)
    print(f"\nDevices seen: {len(devices)}", flush=True)
    for device in devices:
        print(f"Computing on {device}", flush=True)
        result, is_there = compute(device)
        if not is_there:
            sys.exit(f"The computation fell back from {device} to another device.")
        if result != SQUARE_PLUS_ITSELF:
            sys.exit(f"The result is {result}, and should be {SQUARE_PLUS_ITSELF}.")


main(*sys.argv[1:])
