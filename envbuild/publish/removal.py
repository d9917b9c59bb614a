"""Removing a generation, and none of the files that people have put in it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.util.files import discard, remove, walk

# What envbuild, Python and Numba add after the install. A killed Python leaves a numbered file.
_DERIVED = re.compile(
    rf"{re.escape(STATE_DIRECTORY)}/.*|(.*/)?__pycache__/[^/]+\.[^/]+\.(pyc(\.\d+)?|nb[ic])", re.S
)


def added_files(generation: Path) -> list[str]:
    """The files that the install did not make. One that never ended has none."""
    prefix = Prefix(generation)
    try:
        installed = set(os.fsdecode((prefix.state / "files").read_bytes()).split("\0"))
    except FileNotFoundError:
        return []
    return sorted(
        path
        for path, entry in walk(generation)
        if not entry.is_dir(follow_symlinks=False)
        and path not in installed
        and not _DERIVED.fullmatch(path)
        and not (path.endswith(".pyc") and os.path.exists(generation / path[:-1]))
        and not (prefix.is_finished and prefix.was_changed_by_finishing(path))
    )


def remove_generation(generation: Path, kept: list[str]) -> None:
    """What is `kept` stays at its path. Nothing here needs a free block or inode."""
    if not kept:
        discard(generation)
        return
    folders = {str(folder) for path in kept for folder in Path(path).parents}
    staying, state = {*kept, *folders, STATE_DIRECTORY}, Prefix(generation).state
    for folder in (*(generation / name for name in sorted(folders)), state):
        if not os.access(folder, os.W_OK):
            folder.chmod(folder.stat().st_mode | 0o700)
    # Unsealed, it is never published again, and the next `gc` finishes what a kill interrupts.
    with suppress(FileNotFoundError):
        (state / "seal.json").unlink()
    for name in folders:
        for path in (generation / name).iterdir():
            if str(path.relative_to(generation)) not in staying:
                remove(path)
    discard(state)
