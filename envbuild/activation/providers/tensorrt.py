"""TensorFlow opens TensorRT by name, and its wheels keep it where no loader looks."""

import re

from envbuild.activation.model import Step
from envbuild.activation.subject import Provider, Subject
from envbuild.util.versions import minor_version, numbers


def _steps(subject: Subject) -> list[Step]:
    lock = subject.stored.lock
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
    libraries = subject.inside(f"lib/python{python}/site-packages/{folder}")
    return [Step("prepend", "LD_LIBRARY_PATH", libraries)]


PROVIDER = Provider(90, _steps)
