"""Paths as a person reads them."""

import os


def short_path(path: str | os.PathLike[str] | None) -> str:
    """Relative, if it lies under the current directory."""
    relative = os.path.relpath(path or ".")
    return str(path) if relative.startswith("..") else relative
