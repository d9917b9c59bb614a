"""Finding the modules of a package, such as the checks, so that no list has to name them."""

import os
from importlib import import_module
from typing import Any

_ROOT = os.path.dirname(os.path.dirname(__file__))


def module_names(package: str) -> list[str]:
    """Return the public modules of one of envbuild's packages, without importing it."""
    # pkgutil would do this too, but it imports `inspect`, which slows every start.
    files = os.listdir(os.path.join(_ROOT, *package.split(".")[1:]))
    return sorted(file[:-3] for file in files if file.endswith(".py") and file[0].isalpha())


def declarations(package: str, name: str) -> list[Any]:
    """Import each module of a package, and return what each declares under `name`."""
    return [getattr(import_module(f"{package}.{stem}"), name) for stem in module_names(package)]
