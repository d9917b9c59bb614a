"""Keeps an external's package from hiding a locked namespace package of its name.

Python prefers a directory with an `__init__.py` wherever it stands on the path. This text goes
into a .pth file, so it is for Python 3.6 or later.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class LockedNamespaces:
    """An import finder that makes such a package one more portion of the namespace, the last."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: object = None
    ) -> "ModuleSpec | None":
        entries = filter(None, os.environ.get("_ENVBUILD_SITE_PYTHONPATH", "").split(":"))
        theirs = tuple(os.path.abspath(entry) + "/" for entry in entries)
        usual = PathFinder.find_spec(name, path)
        if not (usual and usual.origin and usual.origin.startswith(theirs)):
            return None
        last = name.rpartition(".")[2]
        folders = (os.path.join(entry, last) for entry in path or sys.path)
        portions = [folder for folder in folders if os.path.isdir(folder)]
        if not any("/site-packages/" in each and not each.startswith(theirs) for each in portions):
            return None
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = portions
        return spec


if __name__ == "__main__":
    sys.meta_path.insert(sys.meta_path.index(PathFinder), LockedNamespaces)
