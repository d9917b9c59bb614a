"""A Jupyter kernel that activates its layer, so the server needs to know nothing of envbuild."""

import os
import re
from pathlib import Path

from envbuild.activation.environment import activated
from envbuild.errors import BadInput, InstallFailed
from envbuild.layers.directory import Layer
from envbuild.util.files import json_text, read_cached_json, write_file


def kernel_directory(name: str) -> Path:
    """Return the directory in which Jupyter looks for this user's kernel of that name."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.A):
        raise BadInput(
            f"'{name}' cannot be a kernel's name", hint="use letters, digits, '.', '_' and '-'"
        )
    shared = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    data = os.environ.get("JUPYTER_DATA_DIR") or f"{shared}/jupyter"
    return Path(data).absolute() / "kernels" / name.lower()


def check_kernel(name: str, layer: Layer) -> None:
    """Raise if the kernel could not be written. Call it first, since the kernel is written last."""
    folder = kernel_directory(name)
    owner = read_cached_json(folder / "kernel.json").get("metadata", {}).get("envbuild_layer")
    is_free = owner and (owner == str(layer.path) or Layer(Path(owner)).current is None)
    if (folder / "kernel.json").exists() and not is_free:
        raise BadInput(
            f"the kernel '{name}' exists, and belongs to {owner or 'another program'}",
            hint=f"choose another name, or remove {folder}",
        )
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InstallFailed(
            f"cannot write the kernel '{name}' in {nearest}",
            hint="set JUPYTER_DATA_DIR to a directory of your own",
        )


def write_kernel(name: str, layer: Layer) -> Path:
    """Write the kernel, and return its directory. It starts the layer's current generation."""
    start = ["python", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {
        "argv": activated(layer.deployment.link, start),
        "display_name": name,
        "language": "python",
        # The server's own would reach the kernel.
        "env": {"PYTHONPATH": ""},
        "metadata": {"debugger": True, "envbuild_layer": str(layer.path)},
    }
    folder = kernel_directory(name)
    write_file(folder / "kernel.json", json_text(spec))
    return folder
