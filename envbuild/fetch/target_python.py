"""What Python packaging needs to know of a lock's Python, which cannot be asked itself."""

import re

from envbuild.lock.model import Lock
from envbuild.util.versions import minor_version


def is_free_threaded(lock: Lock) -> bool:
    """Return whether the lock's Python is a build without the GIL."""
    python = lock.conda.get("python")
    return python is not None and bool(re.search(r"cp\d+t$", python.build))


def target_markers(python: str, arch: str) -> dict[str, str]:
    """Return the values of the environment markers (PEP 508) for this Python on Linux."""
    return {
        "implementation_name": "cpython",
        "implementation_version": python,
        "os_name": "posix",
        "platform_machine": arch,
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": python,
        "python_version": minor_version(python),
        "sys_platform": "linux",
    }
