"""Imitations of a node with GPUs, and of the frameworks' calls that compute on them."""

from tests.support.channel import script


class Node:
    """The parts of /sys and /dev that show GPUs, and an `nvidia-smi`."""

    def __init__(self, root):
        self.root, self._minor = root, 127
        self._nvidia_smi("exit 9")

    def add(self, kind):
        {"cuda": self.add_nvidia, "rocm": self.add_amd, "xpu": self.add_intel}[kind]()

    def add_nvidia(self, driver="12.2", capability="7.0"):
        gpus = f"{capability}\\n" * 2
        self._nvidia_smi(f'[ $# = 0 ] && echo "CUDA Version: {driver}" || printf "{gpus}"')

    def add_amd(self, version=90010, units=440):
        """With no `units`, it is the entry that the compute driver has for a CPU."""
        minor = self._add_render_node("0x1002", "0x740c")
        self._write("dev/kfd", "")
        self._write(
            f"sys/class/kfd/kfd/topology/nodes/{minor - 128}/properties",
            f"simd_count {units}\ngfx_target_version {version}\ndrm_render_minor {minor}\n",
        )

    def add_intel(self, device="0x0bd5", vendor="0x8086"):
        self._add_render_node(vendor, device)

    def _add_render_node(self, vendor, device):
        self._minor += 1
        self._write(f"dev/dri/renderD{self._minor}", "")
        for name, value in {"vendor": vendor, "device": device}.items():
            self._write(f"sys/class/drm/renderD{self._minor}/device/{name}", f"{value}\n")
        return self._minor

    def _nvidia_smi(self, text):
        self._write("bin/nvidia-smi", script(text).content).chmod(0o755)

    def _write(self, name, text):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file


_ARRAY = """
import os, sys
from types import SimpleNamespace as Names

def compute(rows, index, device):
    if index == COUNT - 1 and FAULT == "wrong":
        rows = [[0.0, 0.0], [0.0, 0.0]]
    elif index == COUNT - 1 and FAULT == "fallback":
        device = CPU
    elif index == COUNT - 1 and FAULT:
        raise RuntimeError(FAULT)
    return Array(rows, index, device)

class Array:
    def __init__(self, rows, index=None, device=None):
        self.rows, self.index, self.device = rows, index, device
    def __matmul__(self, other):
        columns = list(zip(*other.rows))
        rows = [[sum(a * b for a, b in zip(row, each)) for each in columns] for row in self.rows]
        return compute(rows, self.index, self.device)
    def __add__(self, other):
        rows = [[a + b for a, b in zip(*pair)] for pair in zip(self.rows, other.rows)]
        return Array(rows, self.index, self.device)
    def tolist(self): return self.rows
    def numpy(self): return self
    def devices(self): return [self.device]
"""
_MODULES = {
    "torch": """
CPU = Names(type="cpu")
cuda = xpu = Names(is_available=lambda: False, device_count=lambda: 0)
globals()["xpu" if KIND == "xpu" else "cuda"] = Names(
    is_available=lambda: COUNT > 0, device_count=lambda: COUNT
)
def tensor(rows, device):
    kind, index = device.split(":")
    return Array(rows, int(index), Names(type=kind))
""",
    "tensorflow": """
import contextlib
CPU, now = "/job:localhost/device:CPU:0", Names()
def list_physical_devices(kind):
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    return [0] * COUNT * (kind == ("XPU" if KIND == "xpu" else "GPU"))
config = Names(
    experimental=Names(list_physical_devices=list_physical_devices),
    set_soft_device_placement=lambda _: None,
)
executing_eagerly, matmul = lambda: True, Array.__matmul__
def device(name):
    now.name = name
    return contextlib.nullcontext()
def constant(rows): return Array(rows, int(now.name[-1]), "/job:localhost" + now.name)
""",
    "jax": """
CPU = Names(platform="cpu", id=0)
sys.modules["jax.numpy"] = Names(asarray=Array)
def local_devices():
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    count = 0 if os.environ.get("JAX_PLATFORMS") == "cpu" else COUNT
    return [Names(platform="gpu", id=index) for index in range(count)] or [CPU]
def device_put(array, device): return Array(array.rows, device.id, device)
""",
}


def framework(module, count=2, kind="cuda", fault=""):
    """A module's text. `fault` strikes its last device: `wrong`, `fallback` or an error's words."""
    return f"COUNT, KIND, FAULT = {count}, {kind!r}, {fault!r}\n{_ARRAY}{_MODULES[module]}"
