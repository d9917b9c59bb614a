"""A SIF file that envbuild made, where a command takes an ENV or a LOCK."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.config.selection import Selection
from envbuild.errors import BadInput
from envbuild.operations.context import Context
from envbuild.operations.lock_selection import is_selected

if TYPE_CHECKING:
    from envbuild.image.sif import Sif


def find_sif(context: Context, reference: str | Path, selection: Selection) -> Sif | None:
    """Open the SIF file that an argument names. Return None if it names anything else."""
    if isinstance(reference, str) and context.files.recipes.has(reference):
        return None
    path = context.files.path(reference)
    if path.suffix == ".sif" and not os.path.exists(path):
        raise BadInput(f"there is no image {path}")
    if not path.is_file():
        return None
    from envbuild.image.sif import is_sif, open_sif  # Only a file is worth this import.

    if not is_sif(path):
        return None
    sif = open_sif(path)
    if not is_selected(sif.stored_lock, selection):
        variant = sif.stored_lock.variant
        raise BadInput(f"{path} holds {variant}, which the variant options contradict")
    return sif
